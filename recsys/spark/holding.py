"""The k-core and the split of ratings in parts. Both come out as they do on one machine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.core.arrays import Longs
from recsys.core.atomic import remove_unfinished, replacing
from recsys.data import downsize as cores
from recsys.data import files
from recsys.data.interactions import Interactions
from recsys.data.rows import DAY, NO_TIME
from recsys.data.split import TRAIN, Method, SplitSettings, assign_parts, method_for
from recsys.data.split import Parts as Assignment
from recsys.data.tally import Tally
from recsys.spark.parts import ItemCore, Parts


def downsize(parts: Parts, settings: cores.DownsizeSettings) -> ItemCore:
    return cores.suited_core(settings, int(parts.totals.sizes.sum()), partial(k_core, parts))


def k_core(parts: Parts, min_user_ratings: int, min_item_ratings: int) -> ItemCore:
    """Each round counts the items of the users who still have enough, with no shuffle."""
    sizes, users = parts.totals.sizes, parts.totals.users
    core = ItemCore(sizes >= min_item_ratings, min_user_ratings, min_item_ratings)
    settled = min_user_ratings == min_item_ratings == 1
    while not settled:
        counts = replace(parts, core=core).sum(_sizes_and_users)
        sizes, users = counts[:-1], int(counts[-1])
        settled = bool((sizes[core.items] >= min_item_ratings).all())
        core = replace(core, items=sizes >= min_item_ratings)
    return replace(core, ratings=int(sizes.sum()), users=users)


def split(
    parts: Parts, core: ItemCore, how: SplitSettings, dropped_users: bool, seed: int, output: Path
) -> tuple[Method, Longs]:
    """Write each event's side to `output`, in parts. Returns the method, and each side's size."""
    judged = replace(parts.of_people(), core=None if dropped_users else core)

    def held_out(method: Method) -> int:
        sides = partial(assign_parts, method=method, sizes=how.sizes, seed=seed)
        return judged.sum(lambda rows: int(np.count_nonzero(sides(rows))))

    method = method_for(how, judged.totals.end != NO_TIME, held_out)
    moments = None
    if method == "cutoff":
        moments = how.cutoffs(partial(_quantiles, judged), partial(_share_until, judged))
    light = judged.light()

    def sides(part: int) -> Assignment:
        data = light.unselected(part)
        rows, found = light.holds(data), np.full(len(data.unmerged), TRAIN, np.int8)
        found[data.per_event(rows)] = assign_parts(
            data.select(rows), method, how.sizes, seed, moments
        )
        return found

    return method, write_sides(parts, sides, output)


def write_sides(parts: Parts, sides: Callable[[int], Assignment], output: Path) -> Longs:
    """`sides` is given each part's number. Returns each side's size."""

    def write(part: int) -> Longs:
        found = sides(part)
        with replacing(files.part_path(output, part), durable=False) as unfinished:
            pq.write_table(pa.table({"part": found}), unfinished)
        return np.bincount(found, minlength=3)

    sizes = parts.cluster.reduce(write, range(len(parts)))
    remove_unfinished(output)
    return sizes


def _sizes_and_users(data: Interactions) -> Longs:
    return np.append(data.item_sizes, np.count_nonzero(data.user_sizes))


def _times(rows: Interactions) -> Longs:
    return rows.unmerged.time[rows.unmerged.time != NO_TIME]


def _share_until(parts: Parts, last: int) -> float:
    later, until = parts.sum(lambda rows: np.bincount(_times(rows) <= last, minlength=2))
    return float(until / (until + later))


def _quantiles(parts: Parts, shares: list[float]) -> list[int]:
    """Exactly, in two passes: first the day, and then the second within it."""
    days = parts.sum(lambda rows: Tally.of(_times(rows) // DAY))

    def moment(rank: int) -> int:
        day = int(days.at(rank))
        seconds = parts.sum(lambda rows: Tally.of(_times(rows)[_times(rows) // DAY == day]))
        return int(seconds.at(rank - int(days.counts[days.values < day].sum())))

    return [moment(int((days.total - 1) * share)) for share in shares]
