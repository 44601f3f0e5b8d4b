"""Which column of a table of events plays which role."""

import numpy as np
import pyarrow as pa

from recsys.reading.formats.texts import matching, mostly
from recsys.reading.mapping import times
from recsys.reading.mapping.headerless import roles_by_position
from recsys.reading.mapping.names import fits, is_called, key, usual_for, word
from recsys.reading.mapping.numbers import as_numbers
from recsys.reading.mapping.survey import Survey
from recsys.reading.presets import EventsLayout

_EARLY_1973 = 1e8


def roles_of(
    survey: Survey, layout: EventsLayout, ignored: set[str], required: tuple[str, ...]
) -> dict[str, str]:
    """Where several columns fit, the first is taken and the survey gets a question."""
    fitting = survey.find("events", layout, ignored)
    for role, some in fitting.items():
        if role in ("user", "item"):
            some = [one for one in some if not any(_names(survey, one, ids) for ids in some)]
        elif role == "timestamp" and layout.timestamp is None:
            some = _times_among(survey, layout, some)
        elif role in ("order", "session", "title", "price"):  # any will do; an id is best
            some = [max(some, key=lambda one: fits(one, ".*id") + fits(one, ".*{id}"))]
        fitting[role] = some
    found = survey.one_each(fitting)
    if not survey.table.has_names:
        return roles_by_position(survey, layout, found, required)
    for role in "anonymous_user", "item_name":
        if name := getattr(layout, role):
            found[role] = survey.column(name, role)
    if layout.session is None and usual_for("session", "events", [found.get("order", "")]):
        found["session"] = found["order"]
    for role, other in ("user", "anonymous_user"), ("user", "session"), ("item", "parent"):
        if role in required and role not in found and other in found:
            found[role] = found[other] if other == "session" else found.pop(other)
    if layout.event is None and layout.returned is None:
        known = {word(one) for some in (layout.events or {}).values() for one in some}
        for one in survey.table.columns:
            is_free = is_called(one, "maybe_event") and one not in {*ignored, *found.values()}
            if is_free and known >= survey.words(one).keys() > set():
                found.setdefault("event", one)
    if {"title", "item"} <= found.keys() and not (layout.title or _are_titles(survey, found)):
        del found["title"]
    return found


def _names(survey: Survey, column: str, ids: str) -> bool:
    """`product` is no rival to `product_id`, nor to a `sku` whose names it holds."""
    if not is_called(column, "bare_word") or is_called(ids, "bare_word"):
        return False
    are_codes = mostly(matching(survey.values(column), r"^\S*\d\S*$"))
    is_alike = key(ids).startswith(key(column)) or (is_called(column, "thing") and not are_codes)
    return is_alike and _follows(survey, column, ids)


def _are_titles(survey: Survey, found: dict[str, str]) -> bool:
    """An item keeps its title from row to row, and has it to itself; a review's is otherwise."""
    items, titles = survey.values(found["item"]), survey.values(found["title"])
    can_tell = len(items) > len(items.unique()) or "rating" not in found
    is_own = 2 * len(titles.unique()) > len(items.unique())
    return can_tell and is_own and _follows(survey, found["title"], found["item"])


def _follows(survey: Survey, column: str, ids: str) -> bool:
    """Whether rows with the same id mostly have the same cell in this column."""
    rows = pa.table({"id": survey.cells(ids), "cell": survey.cells(column)}).drop_null()
    n_pairs = len(rows.group_by(["id", "cell"], use_threads=False).aggregate([]))
    return len(rows) - n_pairs >= 0.7 * (len(rows) - len(rows["id"].unique()))


def _times_among(survey: Survey, layout: EventsLayout, columns: list[str]) -> list[str]:
    """Those that hold times; of two that agree on the day, the finer one."""
    cells = {one: survey.values(one, anywhere=survey.thorough) for one in columns}
    dated = [one for one in columns if len(columns) > 1 and times.look_like_times(cells[one])]
    first, *others = sorted(dated, key=lambda one: -len(cells[one].unique())) or columns
    is_small = mostly(np.abs(as_numbers(cells[first][:200], None)) < _EARLY_1973)
    is_doubtful = is_small and not (is_called(first, "epoch") or times.short_formats(cells[first]))
    if is_doubtful and times.time_form(cells[first], layout, lambda: "") == times.TimeForm():
        survey.ask(
            f"{first!r} has small numbers, which as times would be in 1970.",
            {"timestamp": "", "ignore": [first]},
            {"timestamp": "", "count": first},
            {"timestamp": first},
        )
    own = survey.cells(first)
    return [first, *(one for one in others if not times.same_days(own, survey.cells(one)))]
