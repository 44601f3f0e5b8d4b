"""A published table in memory, as codes, so that any owner's list is one slice away."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recsys.core.arrays import UNKNOWN, Codes, Floats, Longs
from recsys.data.interactions import Interactions
from recsys.publishing.coded import codes_in
from recsys.publishing.release import row_groups
from recsys.publishing.tables import PublishedTable

Row = tuple[int, float, str, int]
"""An item's code, its score, its source, and the code of its reason or UNKNOWN."""


@dataclass(frozen=True, eq=False)
class StoredLists:
    first: Longs
    size: Codes
    """With `first`, where each owner's rows are. A spare last entry gives UNKNOWN none."""
    item: Codes
    score: Floats
    source: np.ndarray
    """Positions in `sources`."""
    because: Codes
    sources: list[str]

    @classmethod
    def read(
        cls, table: PublishedTable, folder: Path, data: Interactions, source: str = ""
    ) -> StoredLists:
        """`source` stands in where the table has no such column."""
        owners = data.users if table.owner == "user" else data.items
        first, size = np.zeros(len(owners) + 1, np.int64), np.zeros(len(owners) + 1, np.int32)
        total = table.count(folder)
        item, because = np.empty(total, np.int32), np.full(total, UNKNOWN, np.int32)
        score, made_by = np.empty(total, np.float32), np.zeros(total, np.int8)
        sources: dict[str, int] = defaultdict(lambda: len(sources), {source: 0})
        wanted = {table.owner, "rank", table.listed, "score", "source", "because"}
        names, done = [name for name in table.columns if name in wanted], 0
        for file, group in row_groups(folder / table.file) if total else ():
            for batch in file.read_row_group(group, names).to_batches():
                rows, rank = slice(done, done + len(batch)), batch["rank"].to_numpy()
                owner = codes_in(batch[table.owner], owners)
                first[owner[rank == 1]] = done + np.flatnonzero(rank == 1)
                np.maximum.at(size, owner, rank)
                item[rows] = codes_in(batch[table.listed], data.items)
                score[rows] = batch["score"].to_numpy(zero_copy_only=False)
                if "source" in names:
                    known = [sources[name] for name in batch["source"].dictionary.to_pylist()]
                    made_by[rows] = np.array(known, np.int8)[batch["source"].indices.to_numpy()]
                    because[rows] = codes_in(batch["because"], data.items)
                done += len(batch)
        size[UNKNOWN] = 0
        return cls(first, size, item, score, made_by, because, list(sources))

    def of(self, owner: int, top: int) -> list[Row]:
        first = int(self.first[owner])
        rows = slice(first, first + min(int(self.size[owner]), top))
        sources = map(self.sources.__getitem__, self.source[rows].tolist())
        item, score, because = (one[rows].tolist() for one in (self.item, self.score, self.because))
        return list(zip(item, score, sources, because, strict=True))
