"""Tables made from others: with constant columns, with a list unfolded, or joined by a key."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.arrays import UNKNOWN
from recsys.data.vocabulary import Vocabulary
from recsys.reading.formats.records import Records
from recsys.reading.formats.table import Advance, Cells, SourceTable, rejected
from recsys.reading.formats.texts import (
    as_text,
    flags,
    single,
    values_as_text,
    with_century,
    without_point,
)

_NO_LIST = "the cell is no JSON list"


@dataclass(frozen=True, kw_only=True)
class Derived(SourceTable):
    base: SourceTable
    added: tuple[str, ...]
    key: str
    """The column of the base from which the added ones are made."""

    @classmethod
    def over(cls, base: SourceTable, added: Sequence[str], remark: str = "", **own: Any) -> Self:
        same = {one.name: getattr(base, one.name) for one in fields(SourceTable)}
        same |= {
            "columns": tuple(dict.fromkeys([*base.columns, *added])),
            "form": base.form + remark,
        }
        return cls(**same, base=base, added=tuple(added), **own)

    def chunks(
        self, columns: Sequence[str], advance: Advance = lambda amount: None, small: bool = False
    ) -> Iterator[Any]:
        return self.base.chunks(self._stored(columns), advance, small)

    def parse(self, chunk: Any, columns: Sequence[str]) -> Cells:
        wanted = [name for name in columns if name in self.added]
        cells, added = self._derive(self.base.parse(chunk, self._stored(columns)), wanted)
        both = {name: added[name] if name in added else cells.table[name] for name in columns}
        return replace(cells, table=pa.table(both))

    def _stored(self, columns: Sequence[str]) -> list[str]:
        return [self.key, *(name for name in columns if name not in (*self.added, self.key))]

    def _derive(self, cells: Cells, wanted: list[str]) -> tuple[Cells, dict[str, pa.Array]]:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class WithConstants(Derived):
    values: dict[str, str]

    def _derive(self, cells: Cells, wanted: list[str]) -> tuple[Cells, dict[str, pa.Array]]:
        return cells, {name: pa.repeat(self.values[name], len(cells.table)) for name in wanted}


@dataclass(frozen=True, kw_only=True)
class WithDate(Derived):
    """The key holds years, and other columns the months and perhaps the days."""

    others: tuple[str, ...]

    def _stored(self, columns: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*super()._stored(columns), *self.others]))

    def _derive(self, cells: Cells, wanted: list[str]) -> tuple[Cells, dict[str, pa.Array]]:
        if not wanted:
            return cells, {}
        parts = [without_point(as_text(cells.table[name])) for name in (self.key, *self.others)]
        year, month, day, *_ = *parts, "1"
        dates = pc.binary_join_element_wise(year, month, pc.utf8_lpad(day, 2, "0"), "-")
        return cells, {wanted[0]: with_century(dates, "^")}


@dataclass(frozen=True, kw_only=True)
class Joined(Derived):
    """Each row takes cells from the row of another table that has its key."""

    keys: Vocabulary
    other: pa.Table
    """A row for each of the keys."""

    @classmethod
    def of(cls, base: SourceTable, key: str, other: pa.Table, remark: str = "") -> Self:
        """`other` has its keys first. Of rows with one key, the first filled cells count."""
        other_key, *added = other.column_names
        by_key = other.filter(other[other_key].is_valid()).group_by(other_key, use_threads=False)
        firsts = by_key.aggregate([(name, "first") for name in added]).sort_by(other_key)
        keys = Vocabulary(single(firsts[other_key]).cast(pa.large_string()))
        table = pa.table({name: firsts[f"{name}_first"] for name in added})
        return cls.over(base, added, remark, key=key, keys=keys, other=table)

    def _derive(self, cells: Cells, wanted: list[str]) -> tuple[Cells, dict[str, pa.Array]]:
        codes = self.keys.codes(as_text(cells.table[self.key]))
        row = pa.array(codes, mask=codes == UNKNOWN)
        return cells, {name: self.other[name].take(row) for name in wanted}


@dataclass(frozen=True, kw_only=True)
class Unfolded(Derived):
    """A row for each entry of a list. The fields of records are named as in `items.price`."""

    separator: str | None = None
    """Where the list is plain text."""

    @classmethod
    def split(cls, base: SourceTable, key: str, separator: str) -> Self:
        return cls.over(
            base, [key], f", with a row for each of {key!r}", key=key, separator=separator
        )

    @classmethod
    def of(cls, base: SourceTable, key: str) -> Self | None:
        """None if the column holds no lists."""
        base, entries = _with_raw(base, key), []
        for part in base.scan([key], small=True):  # the first rows may all have empty lists
            lists = _lists(single(part[key]))
            if (entries := [one for some in lists for one in some or ()]) or None in lists:
                break
        names = {f"{key}.{name}": None for one in entries if isinstance(one, dict) for name in one}
        if not entries or 2 * lists.count(None) > len(lists):
            return None
        table = cls.over(base, list(names) or [key], f", with a row for each of {key!r}", key=key)
        return replace(
            table, columns=tuple(one for one in table.columns if one != key or not names)
        )

    def _derive(self, cells: Cells, wanted: list[str]) -> tuple[Cells, dict[str, pa.Array]]:
        column, lines, rejects = single(cells.table[self.key]), cells.lines(), cells.rejects
        names = {name: name.removeprefix(self.key)[1:] for name in wanted}
        if self.separator:
            column = pc.split_pattern(as_text(column).fill_null(""), self.separator)
        if pa.types.is_nested(column.type):
            row, entries = pc.list_parent_indices(column).to_numpy(), column.flatten()
            if self.separator:  # an empty cell stays a row with no item
                filled = flags(as_text(entries).is_valid()) | (np.diff(row, prepend=-1) > 0)
                row, entries = row[filled], entries.filter(filled)
            added = {
                name: pc.struct_field(entries, [own]) if own else entries
                for name, own in names.items()
            }
        else:
            lists = _lists(column)
            row = np.repeat(np.arange(len(lists)), [len(some or ()) for some in lists])
            entries = [
                one if isinstance(one, dict) else {"": one} for some in lists for one in some or ()
            ]
            added = {
                name: values_as_text(one.get(own) for one in entries) for name, own in names.items()
            }
            bad = np.array([some is None for some in lists], bool)
            rejects = pa.concat_tables(
                [rejects, rejected(lines[bad], _NO_LIST, column.filter(bad))]
            )
        return replace(cells, table=cells.table.take(row), line=lines[row], rejects=rejects), added


def _with_raw(table: SourceTable, key: str) -> SourceTable:
    if isinstance(table, Derived):
        return replace(table, base=_with_raw(table.base, key))
    return replace(table, raw=key) if isinstance(table, Records) else table


def _lists(column: pa.Array) -> list[list[Any] | None]:
    """None for a cell that holds something else."""

    def entries(cell: Any) -> list[Any] | None:
        try:
            if isinstance(cell, str):  # pandas writes a list with single quotes
                cell = msgspec.json.decode(cell if '"' in cell else cell.replace("'", '"'))
        except (msgspec.MsgspecError, RecursionError):
            return None
        return [] if cell is None else cell if isinstance(cell, list) else None

    return list(
        map(entries, (column if pa.types.is_nested(column.type) else as_text(column)).to_pylist())
    )
