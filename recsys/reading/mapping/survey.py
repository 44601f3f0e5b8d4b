"""One table under study: its first rows, the settings that apply to it, and the open questions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import pyarrow as pa

from recsys.core.section import Section, nearest
from recsys.errors import InputError
from recsys.reading.batches import read_cells
from recsys.reading.formats.header import Sought
from recsys.reading.formats.table import SourceTable, text_table
from recsys.reading.formats.texts import as_text, matching, mostly, single
from recsys.reading.mapping.names import USUAL, column_named, fits, key, plain, usual_for, word
from recsys.reading.presets import Layout, Preset
from recsys.reading.questions import Answer, Question, Questions
from recsys.reading.summary import listed

MOST_COLUMNS = 200
# The keys of a layout whose value is a column's name.
_ONE_COLUMN = {*USUAL["roles"]["events"], *USUAL["roles"]["catalogue"]}
_ONE_COLUMN |= {"anonymous_user", "item_name", "main_category", "tracker"}
_SOME_COLUMNS = {"text", "tags", "status", "options", "ignore"}

AnyLayout = TypeVar("AnyLayout", bound=Layout)


def sought(kind: str, required: Iterable[str], named: Mapping[str, Any], section: str) -> Sought:
    """A header is known by the usual names of a kind of table, and by those in the settings."""
    patterns = {role: "|".join(tiers) for role, tiers in USUAL["roles"][kind].items()}
    for role in patterns:
        if (name := named.get(role)) and not name.isdecimal():
            patterns[role] += f"|{key(name.split('.')[0])}|{key(name)}"

    any_role = "|".join(patterns.values())

    def score(cells: Sequence[str]) -> int:
        names = (cell.replace(".", "_") for cell in cells[:1000] if not cell[:1].isdigit())
        known = [name for name in names if fits(name, any_role)]
        roles = {role for name in known for role, one in patterns.items() if fits(name, one)}
        roles |= {"item"} if "parent" in roles and "item" in patterns else set()
        return len(roles) + 1 if roles >= set(required) else bool(roles)

    return Sought(score, section, is_list=kind.endswith("_list"))


@dataclass
class Survey:
    table: SourceTable
    section: tuple[str, ...] = ("input",)
    thorough: bool = False
    """Whether to look at every row, where the first ones would usually do."""
    questions: list[Question] = field(default_factory=list)
    _filled: dict[str, pa.StringArray] = field(default_factory=dict, init=False)

    @cached_property
    def _head(self) -> dict[str, pa.StringArray]:
        first = self.table.sample(self.table.columns[:MOST_COLUMNS])
        return {name: as_text(first[name]) for name in first.column_names}

    def cells(self, column: str) -> pa.StringArray:
        """Those of the first rows, as text."""
        if column not in self._head:
            self._head[column] = as_text(self.table.sample([column])[column])
        return self._head[column]

    def values(self, column: str, anywhere: bool = False) -> pa.StringArray:
        """The first cells that are filled: in the first rows, or `anywhere`."""
        if not len(found := self._filled.get(column, self.cells(column).drop_null())) and anywhere:
            parts = (as_text(part[column]).drop_null() for part in self.scan([column]))
            found = self._filled[column] = next(filter(len, parts), found)[:10_000]
        return found

    def scan(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        return (cells.table for cells in read_cells(self.table, columns))

    def rows(self, columns: Sequence[str]) -> Iterable[pa.Table]:
        return (
            self.scan(columns) if self.thorough else [pa.table({c: self.cells(c) for c in columns})]
        )

    def whole(self, columns: Sequence[str]) -> pa.Table:
        return text_table(columns, self.scan(columns))

    def words(self, column: str, most: int = 30, anywhere: bool = False) -> dict[str, str]:
        """The column's few distinct values, by their plain form; none if they are many."""
        distinct = single(self.values(column)).unique()
        for part in self.scan([column]) if anywhere else ():
            distinct = pa.concat_arrays([distinct, as_text(part[column]).drop_null()]).unique()
            if len(distinct) > most:
                break
        return {word(one): one for one in distinct.to_pylist()} if len(distinct) <= most else {}

    def ask(self, text: str, *answers: Answer) -> None:
        self.questions.append(Question(self.table.name, text, self.section, answers))

    def stop_if_asked(self) -> None:
        if self.questions:
            raise Questions(self.questions)

    def column(self, name: str, setting: str) -> str:
        if column := column_named(name, self.table.columns):
            return column
        hint = nearest(name, list(self.table.columns))
        raise InputError(
            f"{self.table.name} has no column {name!r}, which `{'.'.join(self.section[:2])}."
            f"{setting}` names. Its columns are {listed(list(self.table.columns))}"
            + (f"; {hint}" if hint.endswith("?") else ".")
        )

    def layout(
        self, form: type[AnyLayout], kind: str, own: Section, presets: Mapping[str, Preset]
    ) -> AnyLayout:
        """The settings, over the first layout of each preset that fits, over the usual words."""
        words = USUAL["words"]
        is_events = kind == "events"
        merged: dict[str, Any] = {"statuses": words["statuses" if is_events else "availability"]}
        merged |= {"events": words["events"]} if is_events else {}
        applied = []
        for name, preset in presets.items():
            if (layout := next(filter(self._fits, preset.get(kind, ())), None)) is not None:
                merged = _over(merged, self._present(layout))
                applied += [name] * bool({"signature", "cells"} & set(layout) or len(presets) == 1)
        if "columns" in merged and not self.table.has_names:
            self.rename(merged["columns"])
        return form.parse(
            _over(merged, own.model_dump(exclude_none=True)) | {"presets": applied}, ""
        )

    def rename(self, names: Sequence[str]) -> None:
        self.table = replace(self.table, columns=tuple(names), has_names=True)
        vars(self).pop("_head", None)

    def find(self, kind: str, layout: Any, ignored: Iterable[str] = ()) -> dict[str, list[str]]:
        """For each role, the column that the layout names, or else those with its usual name."""
        columns = self.table.columns
        named = {role: getattr(layout, role) for role in USUAL["roles"][kind]}
        found = {role: [self.column(name, role)] for role, name in named.items() if name}
        taken = {*ignored, *(one for (one,) in found.values())}
        for name, beside in USUAL["not_beside"].items():
            if any(fits(one, beside) for one in columns):
                taken |= {one for one in columns if key(one) == name}
        for role in (role for role, name in named.items() if name is None):
            if fitting := usual_for(role, kind, (one for one in columns if one not in taken)):
                found[role] = fitting
                taken.update(fitting[:1])
        return found

    def one_each(self, found: Mapping[str, list[str]]) -> dict[str, str]:
        for role, some in found.items():
            if len(some) > 1:
                self.ask(f"which of {listed(some)} is the {role}?", *({role: one} for one in some))
        return {role: some[0] for role, some in found.items() if some}

    def _fits(self, layout: Preset) -> bool:
        columns = self.table.columns
        if "cells" in layout:
            return (
                not self.table.has_names
                and len(layout.get("columns", columns)) == len(columns)
                and all(
                    place in columns and mostly(matching(self.values(place), pattern))
                    for place, pattern in layout["cells"].items()
                )
            )
        names = set(map(plain, columns))
        return all(names & set(map(plain, one.split("|"))) for one in layout.get("signature", ()))

    def _present(self, layout: Preset) -> Preset:
        """Exports let their users choose columns, so those that a preset names may be missing."""

        def has(name: str) -> bool:
            return not name or bool(column_named(name, self.table.columns))

        return {
            name: list(filter(has, value)) if name in _SOME_COLUMNS else value
            for name, value in layout.items()
            if name not in _ONE_COLUMN or has(value)
        }


def _over(base: Preset, own: Preset) -> Preset:
    """Tables of words add up, and a word that is in both takes its meaning from `own`."""
    merged = base | own
    for name in {"events", "statuses"} & base.keys() & own.keys():
        given = {word(str(one)) for some in own[name].values() for one in some}
        merged[name] = {
            meaning: [one for one in base[name].get(meaning, ()) if word(one) not in given]
            + own[name].get(meaning, [])
            for meaning in base[name] | own[name]
        }
    return merged
