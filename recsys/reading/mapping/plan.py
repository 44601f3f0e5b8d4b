"""Deciding how to read one table of events: a column for each role, and the cells' forms."""

from collections.abc import Callable

import numpy as np

from recsys.data.tally import Tally
from recsys.errors import InputError
from recsys.reading.formats.derived import Joined, Unfolded
from recsys.reading.formats.texts import matching
from recsys.reading.mapping import doubts, times
from recsys.reading.mapping.ids import are_floats
from recsys.reading.mapping.marks import ask_of_unknown_words, marks_of
from recsys.reading.mapping.names import column_named, fits, key
from recsys.reading.mapping.numbers import AmbiguousError, as_numbers, decimal_mark
from recsys.reading.mapping.roles import roles_of
from recsys.reading.mapping.rows import ID_ROLES, RowPlan
from recsys.reading.mapping.scales import doubt_of_scale
from recsys.reading.mapping.survey import MOST_COLUMNS, Survey
from recsys.reading.presets import EventsLayout

DateOrder = Callable[[str], str]


def plan_table(
    survey: Survey,
    layout: EventsLayout,
    date_order: DateOrder,
    *,
    one_user: str | None = None,
    fold_variants: bool = True,
    has_scale: bool = True,
) -> RowPlan:
    """It can be used only if the survey is left with no questions.

    `date_order` decides for a column, by the whole source.
    """
    table, required = survey.table, ("item",) if one_user else ("user", "item")
    ignored = {column_named(name, table.columns) or "" for name in layout.ignore or ()}
    found = roles_of(survey, layout, ignored, required)
    if layout.refunds:
        found["refunds"] = survey.column(layout.refunds, "refunds")
    if not fold_variants:
        found.pop("parent", None)
    free = [one for one in table.columns if one not in {*ignored, *found.values()}]
    if missing := [role for role in required if role not in found]:
        doubts.ask_for_ids(survey, found, missing, free[:MOST_COLUMNS])
    if not found.keys() >= set(required):
        survey.stop_if_asked()
    if (layout.since or layout.until) and "timestamp" not in found:
        raise InputError(f"{table.name} has no times, so `since` and `until` cannot apply.")

    ids = [found[role] for role in ID_ROLES if role in found]
    floats = {one: are_floats(survey.values(one, anywhere=True)) for one in ids}
    marks = marks_of(survey, layout, found, free, floats)
    marked = {mark.column for mark in marks}
    if layout.line_prefix and "order" in found:  # an order's own cells may be on one line only
        own = sorted(
            one for one in marked - {*ids} if not fits(one, f"{key(layout.line_prefix)}.*")
        )
        if own:
            survey.table = Joined.of(table, found["order"], survey.whole([found["order"], *own]))
    ask_of_unknown_words(survey, layout, marks, found["item"])
    if table.has_names and not layout.complete:
        unused = [one for one in free[:MOST_COLUMNS] if one not in {*found.values(), *marked}]
        has_returns = layout.returned is not None or any(one.tells_returns for one in marks)
        doubts.ask_of_unused(survey, layout, found, unused, has_returns)
    if not one_user and not layout.complete:
        doubts.ask_of_items(survey, layout, found)
    decimal, form = _forms(survey, layout, found, date_order)
    # The scale is judged once all rows are read, but a run that stops before should ask of it too.
    if survey.questions and "rating" in found and not has_scale:
        ratings = as_numbers(survey.values(found["rating"]), layout.decimal).astype(np.float32)
        ratings = ratings[np.isfinite(ratings) & ~np.isin(ratings, layout.not_rated or [])]
        survey.questions += doubt_of_scale(Tally.of(ratings), table.name, found, survey.section)
    money = doubts.money_columns(layout, found, free[:MOST_COLUMNS])
    if survey.questions and not marks:  # likewise
        doubts.ask_of_money(survey, money, found)
    table = survey.table
    if layout.item_separator:
        table = Unfolded.split(table, found["item"], layout.item_separator)
    emails = "user" in found and bool(matching(survey.values(found["user"])[:1000], "@").any())
    return RowPlan(
        table, layout, found, marks, decimal, form, floats, survey.section, one_user, money, emails
    )


def _forms(
    survey: Survey, layout: EventsLayout, found: dict[str, str], date_order: DateOrder
) -> tuple[str | None, times.TimeForm]:
    """The decimal mark, and the form of the times."""
    decimal: str | None = layout.decimal
    form = times.TimeForm()
    try:
        if "count" in found and decimal is None:
            numbers = [survey.values(found[role]) for role in ("count", "rating") if role in found]
            decimal = decimal_mark(numbers, points_are_likely="semicolons" not in survey.table.form)
    except AmbiguousError as error:
        survey.ask(str(error), *error.answers)
    try:
        if name := found.get("timestamp"):
            sample = survey.values(name, anywhere=True)
            form = times.time_form(sample, layout, lambda: date_order(name))
            if form == times.TimeForm() and (formats := times.short_formats(sample)):
                text = f"{name!r} has numbers such as {sample[0]}, which may be dates."
                others = {"time_unit": "seconds"}, {"timestamp": ""}
                survey.ask(text, *({"date_format": one} for one in formats), *others)
    except AmbiguousError as error:
        survey.ask(str(error), *error.answers)
    return decimal, form
