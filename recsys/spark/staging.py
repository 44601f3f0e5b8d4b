"""The first pass of reading: a piece of a source becomes blocks of standard rows, on disk.

The scale, the item codes and the ranges of users all depend on every row, so rows wait here.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import feather

from recsys.core.atomic import replacing
from recsys.data.tally import Tally
from recsys.data.vocabulary import Vocabulary
from recsys.reading.collector import ABSENT, IDS
from recsys.reading.formats.table import REJECTS, SourceTable
from recsys.reading.mapping.rows import Converted, RowPlan
from recsys.reading.parts import Found
from recsys.reading.rejects import Rejects
from recsys.spark.pieces import ends_with_a_row


@dataclass
class Staged(Found):
    """What one piece gave. Its lines count from 0."""

    rejects: Path
    blocks: list[Path] = field(default_factory=list)
    columns: set[str] = field(default_factory=set)
    """Those that its source has. Blocks have all."""
    n_lines: int = 0
    n_rows: int = 0
    ends_with_a_row: bool = True


def stage(
    plan: RowPlan, piece: SourceTable, folder: Path, block_rows: int, allowed: float
) -> Staged:
    staged, limit = Staged(folder / "rejects.arrow"), Rejects(allowed)
    waiting: list[pa.RecordBatch] = []
    rejects = [REJECTS.empty_table()]

    def write_block() -> None:
        rows = pa.Table.from_batches(waiting).combine_chunks()
        staged.ratings += Tally.of(rows["rating"].to_numpy())
        staged.blocks.append(folder / f"{len(staged.blocks)}.arrow")
        for at, name in enumerate(IDS):
            ids, codes = Vocabulary.encode(rows[name])
            rows = rows.set_column(at, name, pa.DictionaryArray.from_arrays(codes, ids.ids))
        write_table(rows, staged.blocks[-1])
        waiting.clear()

    for chunk in piece.chunks(plan.columns):
        staged.ends_with_a_row = ends_with_a_row(piece, chunk)
        batch = plan.convert(piece.parse(chunk, plan.columns))
        limit.add(piece, batch.rejects, staged.n_lines + piece.first_line, batch.n_lines)
        lines = batch.rejects["line"].to_numpy() + staged.n_lines
        rejects.append(batch.rejects.set_column(0, "line", pa.array(lines)))
        waiting.extend([_standard(batch, staged.n_lines)] if len(batch.rows) else [])
        staged.columns.update(batch.rows.schema.names)
        staged.n_lines += batch.n_lines
        staged.n_rows += len(batch.rows)
        staged.counts += batch.counts
        staged.items += batch.items
        if sum(map(len, waiting)) >= 2 * block_rows:
            write_block()
    write_table(pa.concat_tables(rejects), staged.rejects)
    if waiting:
        write_block()
    return staged


def write_table(rows: pa.Table, path: Path) -> None:
    with replacing(path, durable=False) as unfinished:
        feather.write_feather(rows, unfinished, "lz4", chunksize=max(len(rows), 1))


def read_block(path: Path, columns: list[str] | None = None) -> pa.RecordBatch:
    """Ids are coded by dictionaries in byte order. A row with no order has the order ""."""
    return feather.read_table(path, columns, use_threads=False).to_batches()[0]


def _standard(batch: Converted, first_line: int) -> pa.RecordBatch:
    rows, size = batch.rows, len(batch.rows)
    columns = {}
    for name, absent in ABSENT.items():
        if name in IDS:
            ids = rows[name] if name in rows.schema.names else pa.nulls(size, pa.string())
            columns[name] = ids.fill_null("").cast(pa.large_string())
        else:
            columns[name] = rows[name] if name in rows.schema.names else np.full(size, absent)
    columns["line"] = np.int64(first_line) + (np.arange(size) if batch.line is None else batch.line)
    return pa.record_batch(columns)
