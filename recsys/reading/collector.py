"""Gathers the batches of all sources into plain arrays, with no text but the distinct ids."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.core.arrays import Bools, Longs
from recsys.data.encoder import IdEncoder
from recsys.data.events import Events, Kind
from recsys.data.log import Log
from recsys.data.scale import RatingScale
from recsys.data.vocabulary import Vocabulary
from recsys.reading.formats.table import SourceTable
from recsys.reading.formats.texts import flags
from recsys.reading.mapping.marks import CANCELLED
from recsys.reading.mapping.rows import Converted

IDS = ("user", "item", "order")
ABSENT = dict.fromkeys(IDS, Log.COLUMNS["order"]) | Log.COLUMNS
"""What a row has in a column that its source lacks."""


def as_events(
    users: Vocabulary,
    items: Vocabulary,
    columns: dict[str, Any],
    orders: Vocabulary | None,
    scale: RatingScale | None,
) -> Events:
    """A row that was cancelled becomes a purchase and its return, which spares other orders."""
    if "kind" in columns and (cancelled := columns["kind"] == CANCELLED).any():
        row = np.repeat(np.arange(len(cancelled)), 1 + cancelled)
        columns = {name: one[row] for name, one in columns.items()}
        returns = np.diff(row, prepend=-1) == 0
        columns["kind"][cancelled[row]] = Kind.PURCHASE
        columns["kind"][returns] = Kind.RETURN
        if "rating" in columns:
            columns["rating"][returns] = np.nan
    return Events(users=users, items=items, orders=orders, scale=scale, **columns)


class Collector:
    def __init__(self) -> None:
        self.encoders = {name: IdEncoder() for name in IDS}
        self.size = 0
        # A bytearray grows in place, where joining a list of arrays would need twice the memory.
        self._columns: dict[str, bytearray] = {}
        self._origins: list[tuple[int, SourceTable, int, Longs | None]] = []

    def add(self, batch: Converted, table: SourceTable, first_line: int) -> None:
        rows = batch.rows
        for name in rows.schema.names:
            if name not in self._columns:
                self._columns[name] = bytearray(ABSENT[name].tobytes()) * self.size
        for name, column in self._columns.items():
            column += self._values(rows, name).data
        has_lines = batch.line is not None and "rating" in rows.schema.names
        line = np.asarray(batch.line, "i4") if has_lines else None
        self._origins.append((self.size, table, first_line, line))
        self.size += len(rows)

    def _values(self, rows: pa.RecordBatch, name: str) -> np.ndarray:
        if name not in rows.schema.names:
            return np.full(len(rows), ABSENT[name])
        if name not in IDS:
            return np.asarray(rows[name])
        if not rows[name].null_count:
            return self.encoders[name].codes(rows[name])
        codes = np.full(len(rows), ABSENT[name])
        codes[flags(rows[name].is_valid())] = self.encoders[name].codes(rows[name].drop_null())
        return codes

    def column(self, name: str) -> np.ndarray:
        return np.frombuffer(self._columns.get(name, b""), ABSENT[name].dtype)[: self.size]

    def columns(self) -> dict[str, np.ndarray]:
        return {name: self.column(name) for name in self._columns}

    def places(self, rows: Longs) -> Iterator[tuple[SourceTable, Longs, Longs]]:
        """Of some rated rows, batch by batch: the source, those rows, and their lines."""
        edges = rows.searchsorted([origin[0] for origin in self._origins[1:]])
        for origin, own in zip(self._origins, np.split(rows, edges), strict=True):
            start, table, first_line, line = origin
            lines = own - start if line is None else line[own - start]
            yield table, own, np.int64(first_line) + lines

    def keep(self, rows: Bools) -> None:
        """After this, `places` is no longer right."""
        for column in self.columns().values():
            column[: np.count_nonzero(rows)] = column[rows]
        self.size = int(np.count_nonzero(rows))
