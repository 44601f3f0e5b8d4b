"""Reading on a cluster: parse pieces, agree on a scale and codes, shuffle by user, and merge."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import feather

from recsys.core.arrays import UNKNOWN, Bools, Codes, Doubles
from recsys.core.atomic import remove_unfinished
from recsys.data import files
from recsys.data.attributes import Attributes
from recsys.data.merge import aggregate
from recsys.data.scale import RatingScale
from recsys.data.vocabulary import Vocabulary
from recsys.reading.collector import as_events
from recsys.reading.guests import SAMPLE_ROWS, ask_of_guests
from recsys.reading.mapping.rows import RowPlan
from recsys.reading.mapping.scales import off_scale, strays
from recsys.reading.parts import (
    Part,
    check_rows,
    items_in,
    products_of,
    settle_scale,
    summarise,
    users_apart_by_case,
)
from recsys.reading.planning import planned
from recsys.reading.rejects import Rejects
from recsys.reading.settings import InputSettings
from recsys.reading.summary import ReadSummary
from recsys.spark.cluster import Cluster
from recsys.spark.parts import Parts
from recsys.spark.pieces import pieces_of, require_readable
from recsys.spark.staging import Staged, read_block, stage, write_table

_SAMPLES_A_PART = 200
_VALUES = ("rating", "quantity", "time", "kind", "price")
# A block's number, its users' ids, its rows, and their orders' ids.
_Parcel = tuple[int, pa.Array, dict[str, np.ndarray], pa.Array | None]


@dataclass(frozen=True)
class _Block:
    order: int
    path: Path
    source: int
    first_line: int

    @property
    def strays(self) -> Path:
        return self.path.with_suffix(".strays")


@dataclass(frozen=True)
class _Census:
    """Of the rows that are on the scale."""

    items: Vocabulary
    sampled_users: pa.Array
    weights: Doubles
    """How many rows each sampled user stands for."""
    spaced_users: pa.Array
    """Of evenly spaced rows: enough to notice guests under one id."""

    def __add__(self, other: _Census) -> _Census:
        users = pa.concat_arrays([self.sampled_users, other.sampled_users])
        spaced = pa.concat_arrays([self.spaced_users, other.spaced_users])
        weights = np.append(self.weights, other.weights)
        return _Census(self.items.union(other.items), users, weights, spaced)

    def first_users(self, n_parts: int) -> pa.Array:
        """The first user of each part but the first, so that parts have about equal rows."""
        users, code = Vocabulary.encode(self.sampled_users)
        rows_through = np.cumsum(np.bincount(code, self.weights))
        wanted = rows_through[-1] * np.arange(1, n_parts) / n_parts
        firsts = np.unique(np.searchsorted(rows_through, wanted))
        return users.ids.take(firsts[firsts > 0])


def read_ratings(
    cluster: Cluster,
    sources: Sequence[Path],
    settings: InputSettings,
    folder: Path,
    rejects: Path | None = None,
    catalogue: Attributes | None = None,
) -> tuple[ReadSummary, Attributes | None]:
    """Write to `folder`, in parts, the rows that `recsys.reading.ratings.read_ratings` returns.

    The rest of its result is returned: the summary, and what the rows say of items.
    """

    def read(plans: list[RowPlan]) -> tuple[ReadSummary, Attributes | None]:
        return _read(
            cluster, plans, settings, folder, Rejects(settings.max_rejected, rejects), catalogue
        )

    return planned(sources, settings, read, catalogue)


def _read(
    cluster: Cluster,
    plans: list[RowPlan],
    settings: InputSettings,
    folder: Path,
    rejected: Rejects,
    catalogue: Attributes | None,
) -> tuple[ReadSummary, Attributes | None]:
    for plan in plans:
        require_readable(plan.table)
    scratch, rows_each = folder / "staged", cluster.settings.partition_rows
    parts, blocks, held, n_rows = list(map(Part, plans)), list[_Block](), set[str](), 0
    for source, pieces in enumerate(_parse(cluster, plans, scratch, settings.max_rejected)):
        part, line = parts[source], plans[source].table.first_line
        for piece in pieces:
            part.add(piece)
            rejected.add(part.plan.table, feather.read_table(piece.rejects), line)
            for path in piece.blocks:
                blocks.append(_Block(len(blocks), path, source, line))
            line, n_rows, held = line + piece.n_lines, n_rows + piece.n_rows, held | piece.columns

    scale, notes = settle_scale(parts, n_rows, settings.scale)
    n_rejected_before = len(rejected)
    if blocks:
        step = 1 + n_rows // SAMPLE_ROWS
        census = cluster.reduce(lambda block: _census(block, scale, rows_each, step), blocks)
    for block in blocks if scale else ():
        rejected.add(plans[block.source].table, feather.read_table(block.strays))
    n_rows -= len(rejected) - n_rejected_before
    check_rows(parts, rejected, n_rows)
    ask_of_guests(plans, census.spaced_users)

    written = census.items
    products = products_of(written.ids, catalogue, settings, notes)
    items, item_code = Vocabulary.encode(written.ids if products is None else products)
    firsts = census.first_users(-(-n_rows // rows_each))
    sizes = cluster.shuffle(
        lambda block: _parcels(block, scale, firsts, written, item_code, held),
        blocks,
        lambda part, parcels: _merge(parcels, items, scale, folder, part),
        len(firsts) + 1,
    )
    finish_parts(items, folder)
    shutil.rmtree(scratch)
    written_parts = Parts(cluster, folder)
    notes += users_apart_by_case(parts, lambda: map(written_parts.user_ids, range(len(sizes))))
    return summarise(parts, rejected, notes, n_rows - sum(sizes)), items_in(parts)


def finish_parts(items: Vocabulary, folder: Path) -> None:
    """Add the vocabulary that the parts share, and drop what lost executors left unfinished."""
    files.write_items(items, folder)
    for table in (files.ROWS, files.USERS):
        remove_unfinished(folder / table)


def _parse(
    cluster: Cluster, plans: list[RowPlan], scratch: Path, allowed: float
) -> list[list[Staged]]:
    """The pieces of each source."""
    rows_each = cluster.settings.partition_rows

    def parsed(pieces: dict[int, list], attempt: str) -> dict[int, list[Staged]]:
        jobs = [
            (plans[source], piece, scratch / f"{attempt}-{source}-{number}", rows_each, allowed)
            for source, own in pieces.items()
            for number, piece in enumerate(own)
        ]
        done = iter(cluster.map(lambda job: stage(*job), jobs) if jobs else ())
        return {source: [next(done) for _ in own] for source, own in pieces.items()}

    cut = parsed({at: pieces_of(plan.table, rows_each) for at, plan in enumerate(plans)}, "cut")
    miscut = [at for at, own in cut.items() if not all(piece.ends_with_a_row for piece in own)]
    return list((cut | parsed({at: [plans[at].table] for at in miscut}, "whole")).values())


def _census(block: _Block, scale: RatingScale | None, rows_each: int, step: int) -> _Census:
    rows = read_block(block.path, ["user", "item", "rating", "line"])
    off = _off(rows, scale)
    if scale:
        lines, ratings = (rows[name].filter(off).to_numpy() for name in ("line", "rating"))
        write_table(strays(block.first_line + lines, ratings, scale), block.strays)
    rows = rows.filter(~off) if off.any() else rows
    size = -(-len(rows) * _SAMPLES_A_PART // rows_each)
    sample = rows["user"].take(np.random.default_rng(block.order).choice(len(rows), size))
    weights = np.full(size, len(rows) / max(size, 1))
    spaced = rows["user"].take(np.arange(0, len(rows), step)).dictionary_decode()
    return _Census(_used(rows["item"])[0], sample.dictionary_decode(), weights, spaced)


def _parcels(
    block: _Block,
    scale: RatingScale | None,
    firsts: pa.Array,
    written: Vocabulary,
    item_code: Codes,
    held: set[str],
) -> Iterator[tuple[int, _Parcel]]:
    """For each part, the rows of its users, in order and with the columns that any source has."""
    rows = read_block(block.path, sorted(held | {"rating"}))
    rows = rows.filter(~off) if (off := _off(rows, scale)).any() else rows
    (users, user), (items, item) = _used(rows["user"]), _used(rows["item"])
    together = Vocabulary.encode(pa.concat_arrays([firsts, users.ids]))[1]
    starts = np.searchsorted(together[len(firsts) :], together[: len(firsts)])
    edges = np.concatenate([[0], starts, [len(users)]]).astype(np.int32)
    small = np.min_scalar_type(len(edges))  # which NumPy sorts by radix
    part = np.repeat(np.arange(len(edges) - 1, dtype=small), np.diff(edges))[user]
    columns = {"user": user - edges[part], "item": item_code[written.codes(items.ids)][item]}
    columns |= {name: rows[name].to_numpy() for name in _VALUES if name in held}
    by_part = np.split(np.argsort(part, kind="stable"), np.cumsum(np.bincount(part))[:-1])
    for number, own in enumerate(by_part):
        if len(own):
            ids = users.ids.take(np.arange(edges[number], edges[number + 1]))
            orders = rows["order"].take(own).dictionary_decode() if "order" in held else None
            yield (
                number,
                (block.order, ids, {name: one[own] for name, one in columns.items()}, orders),
            )


def _merge(
    parcels: Iterable[_Parcel],
    items: Vocabulary,
    scale: RatingScale | None,
    folder: Path,
    part: int,
) -> int:
    _, ids, rows, order_ids = zip(*sorted(parcels, key=lambda parcel: parcel[0]), strict=True)
    users, codes = Vocabulary.encode(pa.concat_arrays(ids))
    own_codes = np.split(codes, np.cumsum([len(some) for some in ids])[:-1])
    user = np.concatenate([own[some["user"]] for own, some in zip(own_codes, rows, strict=True)])
    columns = {name: np.concatenate([some[name] for some in rows]) for name in rows[0]}
    orders = None
    if order_ids[0] is not None:
        written = pa.concat_arrays(order_ids)
        known = pc.not_equal(written, "").to_numpy(zero_copy_only=False)
        columns["order"] = np.full(len(written), UNKNOWN, np.int32)
        orders, columns["order"][known] = Vocabulary.encode(written.filter(known))
    data = aggregate(as_events(users, items, columns | {"user": user}, orders, scale))
    files.write_part(data, folder, part)
    return len(data)


def _off(rows: pa.RecordBatch, scale: RatingScale | None) -> Bools:
    return off_scale(rows["rating"].to_numpy(), scale) if scale else np.zeros(len(rows), bool)


def _used(column: pa.DictionaryArray) -> tuple[Vocabulary, Codes]:
    """Without the ids that only rejected rows had."""
    codes = column.indices.to_numpy()
    used = np.bincount(codes, minlength=len(column.dictionary)) > 0
    ids = Vocabulary(column.dictionary.filter(used))
    return ids, codes if used.all() else (np.cumsum(used, dtype=np.int32) - 1)[codes]
