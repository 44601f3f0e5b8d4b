"""From sources to plans: each is opened, unfolded or joined as need be, and all questions asked."""

import glob
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.attributes import Attributes
from recsys.errors import InputError, SettingsError
from recsys.reading.batches import with_all_columns
from recsys.reading.formats.derived import Joined, Unfolded, WithDate
from recsys.reading.formats.opening import (
    Source,
    folder_columns,
    names_of,
    open_table,
    with_constants,
)
from recsys.reading.formats.table import SourceTable
from recsys.reading.formats.texts import JOINER, as_text, matching, single
from recsys.reading.mapping import times
from recsys.reading.mapping.names import USUAL, column_named, key, usual_for
from recsys.reading.mapping.plan import plan_table
from recsys.reading.mapping.rows import RowPlan, Surprise
from recsys.reading.mapping.survey import MOST_COLUMNS, Survey, sought
from recsys.reading.presets import EventsLayout, Preset, chosen
from recsys.reading.questions import Questions
from recsys.reading.settings import InputSettings, SourceSettings, matches
from recsys.reading.summary import listed

_ROLES = tuple(USUAL["roles"]["events"])
Result = TypeVar("Result")


@dataclass
class Opened:
    survey: Survey
    settings: SourceSettings
    presets: Mapping[str, Preset]

    @classmethod
    def of(
        cls,
        source: Source,
        name: str,
        own: SourceSettings,
        presets: Mapping[str, Preset],
        one_user: bool = False,
        thorough: bool = False,
    ) -> "Opened":
        hoped = sought("events", ["item"] if one_user else ["user", "item"], dict(own), "input")
        table = open_table(source, name, own, hoped)
        table = with_all_columns(table) if thorough else table
        held = [role for role in _ROLES if usual_for(role, "events", table.columns)]
        folders = {
            name: value
            for name, value in folder_columns(table).items()
            if not column_named(name, table.columns)
            and not any(usual_for(role, "events", [name]) for role in held)
        }
        table = _with_date(with_constants(table, folders))
        opened = cls(Survey(table, thorough=thorough), own, presets)
        opened._unfold()
        return opened

    def layout(self) -> EventsLayout:
        return self.survey.layout(EventsLayout, "events", self.settings, self.presets)

    def where_present(self) -> "Opened":
        """For settings that were written for another file: without the names that this lacks."""
        columns = self.survey.table.columns
        named = {
            role: name for role in (*_ROLES, "refunds") if (name := getattr(self.settings, role))
        }
        absent = [role for role, name in named.items() if not column_named(name, columns)]
        return replace(self, settings=self.settings.model_copy(update=dict.fromkeys(absent)))

    def roles(self) -> dict[str, str]:
        """What the names alone suggest."""
        layout = self.where_present().layout()
        found = {role: some[0] for role, some in self.survey.find("events", layout).items()}
        found |= {"item": found["parent"]} if "parent" in found and "item" not in found else {}
        return found | ({"user": layout.anonymous_user} if layout.anonymous_user else {})

    def _unfold(self) -> None:
        """A row for each entry of the list that holds the items."""
        survey, item = self.survey, self.roles().get("item")
        fallback = survey  # any list of records, so that its fields can be asked about
        columns = [item] if item else survey.table.columns[:MOST_COLUMNS]
        for column in columns if survey.table.has_names else ():
            cells = survey.values(column)
            is_flat = item and len(cells) and not key(column).endswith("s")
            if is_flat and not matching(cells, rf"{JOINER}|^\[").any():
                continue
            if (item or len(cells)) and (table := Unfolded.of(survey.table, column)):
                self.survey = replace(survey, table=table)
                if item or "item" in self.roles():
                    return
                fallback = self.survey if column not in table.columns else fallback
        self.survey = fallback


def _with_date(table: SourceTable) -> SourceTable:
    """`order_year`, `order_month` and `order_day` give `order_date`, which is judged by that name.

    With no day it gets a name that is no usual one, so that it raises a question.
    """
    by_start: dict[str, dict[str, str]] = {}
    for column in table.columns[:MOST_COLUMNS]:
        for part, names in USUAL["date_parts"].items():
            if named := re.fullmatch(f"(.*?)({names})", key(column)):
                by_start.setdefault(named[1], {}).setdefault(part, column)
    for start, parts in by_start.items():
        others = (one for one in table.columns if one not in parts.values())
        if {"year", "month"} <= parts.keys() and not usual_for("timestamp", "events", others):
            year, *rest = (parts[one] for one in USUAL["date_parts"] if one in parts)
            name = f"{start}_{'date' if 'day' in parts else 'period'}".lstrip("_")
            remark = f", with {name!r} made of {listed([year, *rest])}"
            if name not in table.columns:
                table = WithDate.over(table, [name], remark, key=year, others=tuple(rest))
    return table


def planned(
    sources: Sequence[Source],
    settings: InputSettings,
    read: Callable[[list[RowPlan]], Result],
    catalogue: Attributes | None = None,
    one_user: str | None = None,
) -> Result:
    """Plans come from the first rows. A question, or a surprise further on, calls for all rows."""
    plans = None
    with suppress(Questions):
        plans = plan_sources(sources, settings, catalogue, one_user)
    if plans is not None:
        with suppress(Surprise):
            return read(plans)
    return read(plan_sources(sources, settings, catalogue, one_user, thorough=True))


def plan_sources(
    sources: Sequence[Source],
    settings: InputSettings,
    catalogue: Attributes | None = None,
    one_user: str | None = None,
    thorough: bool = False,
) -> list[RowPlan]:
    """How each source will be read. `one_user` is the id for a source with no user column."""
    names, presets = names_of(sources), chosen(settings.preset)
    for pattern in settings.sources if one_user is None else ():
        if not any(matches(name, pattern) for name in names):
            files = listed([Path(name).name for name in names])
            raise SettingsError(f"input.sources: {pattern!r} matches none of {files}.")
    opened = [
        Opened.of(source, name, settings.for_source(name), presets, bool(one_user), thorough)
        for source, name in zip(sources, names, strict=True)
    ]
    opened = [one.where_present() for one in opened] if one_user else _with_orders(opened)
    alike: dict[tuple[str, ...], list[Survey]] = {}
    for one in opened:
        alike.setdefault(one.survey.table.columns, []).append(one.survey)

    @cache
    def date_order(columns: tuple[str, ...], column: str) -> str:
        return date_order_in(alike[columns], column)

    plans, questions = [], []
    known = catalogue and catalogue.table["id"].combine_chunks()
    for one in opened:
        survey = one.survey
        columns = survey.table.columns
        if len(alike) > 1:
            others = [two.table.name for own in alike if own != columns for two in alike[own]]
            survey.section = ("input", "sources", _pattern(survey.table.name, others))
        with suppress(Questions):  # the survey has them
            plan = plan_table(
                survey,
                one.layout(),
                partial(_own_order_or, survey, partial(date_order, columns)),
                one_user=one_user,
                fold_variants=settings.fold_variants,
                has_scale=bool(settings.scale or one_user),
            )
            plans.append(replace(plan, known_items=known if "item_name" in plan.found else None))
        questions += survey.questions
    if questions:
        raise Questions(questions)
    if settings.preset and not any(plan.layout.presets for plan in plans):
        raise InputError(
            f"{names[0]} does not have the columns that `input.preset` knows. Remove it."
        )
    every = [name for columns in alike for name in columns]
    roles = {role for plan in plans for role in plan.found}
    for one in opened if one_user is None else ():
        for setting in ("keep", "drop", "returned", "ignore"):
            for name in getattr(one.settings, setting) or ():
                if name not in roles and not column_named(name, every):
                    one.survey.column(name, setting)
    return plans


def date_order_in(surveys: Iterable[Survey], column: str) -> str:
    return times.date_order(as_text(part[column]) for one in surveys for part in one.scan([column]))


def _own_order_or(survey: Survey, of_all_parts: Callable[[str], str], column: str) -> str:
    """One day's file cannot show whether the day or the month comes first; its fellows can."""
    try:
        return date_order_in([survey], column)
    except times.AmbiguousError:
        return of_all_parts(column)


def _pattern(path: str, others: list[str]) -> str:
    """It matches a file and the other parts of its kind, but none of `others`."""
    name = glob.escape(Path(path).name)
    patterns = re.sub(r"\d+", "*", name), name
    own = (one for one in patterns if not any(matches(other, one) for other in others))
    return next(own, glob.escape(path).lstrip("/"))


def _with_orders(opened: list[Opened]) -> list[Opened]:
    """Order lines that name no user take the columns of their order, from a source of orders."""
    named = [(one, one.roles()) for one in opened if one.survey.table.has_names and len(opened) > 1]
    orders = [one for one, roles in named if "user" in roles and "item" not in roles]
    lines = [one for one, roles in named if "item" in roles and "user" not in roles]
    if not (orders and lines) or len({one.survey.table.columns for one in orders}) > 1:
        return opened
    theirs = orders[0].survey.table
    cells = pa.concat_tables(one.survey.whole(theirs.columns) for one in orders)
    for one in lines:
        if not (keys := _keys(one, orders[0], cells)):
            return opened
        table, (own, other) = one.survey.table, keys
        rest = [name for name in theirs.columns if name != other]
        names = [f"orders.{name}" if name in table.columns else name for name in rest]
        remark = f", joined to {Path(theirs.name).name} by {own!r}"
        added = cells.select([other, *rest]).rename_columns([other, *names])
        one.survey = replace(one.survey, table=Joined.of(table, own, added, remark))
        one.settings = one.settings.model_copy(update={"order": own})
    return [one for one in opened if not any(one is other for other in orders)]


def _keys(lines: Opened, orders: Opened, cells: pa.Table) -> tuple[str, str] | None:
    """The lines' column of orders, and the orders' own: of one name, or as `order_id` and `id`."""
    roles, theirs = lines.roles(), orders.survey.table
    role = roles.get("order") or roles.get("session")
    free = [
        one for one in lines.survey.table.columns if one not in roles.values() and key(one) != "id"
    ]
    for own in [role] if role else free:
        names = [own, orders.roles().get("order", own)] if role else [own]
        stem = key(own).removesuffix("id")
        names += ["id"] * bool(role or (stem != key(own) and stem in key(Path(theirs.name).stem)))
        for other in filter(None, (column_named(name, theirs.columns) for name in names)):
            is_key = len(cells[other].unique()) >= 0.9 * len(cells)
            if is_key and pc.any(pc.is_in(lines.survey.values(own), single(cells[other]))).as_py():
                return own, other
    return None
