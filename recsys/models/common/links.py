"""Item-to-item links: finding each item's strongest, and scoring with them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from scipy import sparse

from recsys.compute import sums
from recsys.compute.groups import Lines
from recsys.compute.parallel import inlined, kernel, map_chunks
from recsys.compute.top_k import CROWDED, largest, lower_bound, reaching
from recsys.core.arrays import Codes, Floats, Longs
from recsys.data.crowd import Crowd
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.models.base import Scorer
from recsys.models.common.weights import ages, history_weights
from recsys.scoring.sparse import SparseScores

_LINK_BUDGET = 10_000_000
_FEWEST_LINKS = 20

Pruned = tuple[Codes, Codes, Floats]
"""How many links each of some items keeps, then those links' targets and strengths."""
Weigh = Callable[[Interactions], tuple[Floats, Floats]]
"""For each row, the weight of a link that leaves it, and of one that arrives at it."""


@dataclass(frozen=True, eq=False)
class LinkScorer(Scorer):
    tag = "item-links"

    links: sparse.csr_array
    recency: float

    def scores(self, history: History) -> SparseScores:
        return SparseScores(history.matrix(history_weights(history, self.recency)), self.links)

    def similarity(self, items: Codes) -> SparseScores:
        return SparseScores.of_items(items, self.links)


def _allowances(data: Interactions | Crowd, neighbours: int) -> Codes:
    """How many links each item may keep. In a huge catalogue, rarely chosen items keep fewer."""
    even_share = max(_LINK_BUDGET // data.n_items, _FEWEST_LINKS)
    most = min(neighbours, data.n_items)
    return np.minimum(np.maximum(2 * data.item_sizes, even_share), most).astype(np.int32)


def link_bytes(data: Interactions, neighbours: int) -> int:
    """The peak of `links_through_users`."""
    return 16 * int(_allowances(data, neighbours).sum()) + 40 * len(data)


def links_through_users(
    crowd: Crowd, weigh: Weigh, by_distance: Floats, neighbours: int
) -> sparse.csr_array:
    """link(i, j) = the sum, over users with both, of leaving x arriving x by_distance.

    `by_distance` is centred on i: its later half is for items that came after i. Rows beyond its
    reach are not linked, which bounds the work that one very active user can cause.
    """
    steps = crowd.groups.map(partial(_in_order, weigh))
    finish = partial(_strongest_links, by_distance, _allowances(crowd, neighbours))
    ranges = steps.by_items(crowd.visits(len(by_distance)), finish)
    return ranges[0] if len(ranges) == 1 else sparse.vstack(ranges, format="csr")


def _in_order(weigh: Weigh, data: Interactions) -> Lines:
    """Oldest first, with each row's age and weights."""
    age = ages(data)
    # Within one moment the order is scrambled, or the reach would favour neighbouring codes.
    scramble = (data.item.astype(np.int64) * 2654435761 + data.user * np.int64(40503)) % 65521
    order = data.sorted_by(scramble - ((2 * age).astype(np.int64) << 16))
    del scramble
    age = age[order]
    weights = (one[order] for one in weigh(data))
    return Lines(data.indptr, data.user, data.item[order], (age, *weights))


def _strongest_links(
    by_distance: Floats, keep: Codes, batches: Iterator[Lines], start: int, stop: int
) -> sparse.csr_array:
    """From the items in a range. No link is dropped before every batch has added to it."""
    walked = partial(_walked, by_distance, len(keep), start)
    first, second = next(batches), next(batches, None)
    if second is None:
        return walked(first, keep[start:stop])

    def every_link(steps: Lines) -> sparse.csr_array:
        most = np.bincount(steps.item, minlength=stop)[start:stop] * len(by_distance)
        return walked(steps, np.clip(most, 1, len(keep)).astype(np.int32))

    total = sum(map(every_link, chain([second], batches)), every_link(first))
    return strongest_entries(total, keep[start:stop])


def _walked(
    by_distance: Floats, n_items: int, first: int, steps: Lines, keep: Codes
) -> sparse.csr_array:
    """The strongest links of the items from `first` on."""
    age, leaving, arriving = steps.values
    rows = np.arange(len(steps) + 1, dtype=np.int32)
    by_item = sparse.csr_array((leaving, steps.item, rows), (len(steps), n_items)).tocsc()
    del rows
    paths = by_item.indptr, by_item.indices, by_item.data, steps.user, steps.indptr
    onward = steps.item, age, arriving, by_distance, bool((by_distance == 1).all())

    def walk(start: int, stop: int) -> Pruned:
        room = keep[start:stop]
        out = np.empty_like(room), np.empty(room.sum(), "i4"), np.empty(room.sum(), "f4")
        total = np.zeros(n_items, np.float32)  # NumPy, unlike Numba, asks for huge pages
        filled = _walk(first + start, *paths, *onward, total, room, *out)
        return out[0], out[1][:filled].copy(), out[2][:filled].copy()

    return gathered(walk, (len(keep), n_items), max(256, n_items // 256))


def gathered(
    prune: Callable[[int, int], Pruned], shape: tuple[int, int], chunk: int
) -> sparse.csr_array:
    """Items x items, from a function that gives the links of the items from start to stop."""
    sizes, target, strength = map(
        np.concatenate, zip(*map_chunks(prune, shape[0], chunk), strict=True)
    )
    indptr = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    return sparse.csr_array((strength, target, indptr), shape=shape)


def strongest_entries(matrix: sparse.csr_array, keep: int | Codes) -> sparse.csr_array:
    """The entries of each row that are furthest from zero. Zeros are dropped."""
    sizes, at, value = _strongest_in(matrix.indptr.astype(np.int64), matrix.data, keep)
    column = matrix.indices[np.repeat(matrix.indptr[:-1], sizes) + at].astype(np.int32)
    starts = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    return sparse.csr_array((value, column, starts), shape=matrix.shape)


def strongest_in_rows(block: Floats, keep: int) -> Pruned:
    """The entries of each row that are furthest from zero."""
    return _strongest_in(np.arange(len(block) + 1) * block.shape[1], block.ravel(), keep)


def _strongest_in(indptr: Longs, values: Floats, keep: int | Codes) -> Pruned:
    """Entries are numbered from the start of their row."""
    lengths = np.diff(indptr)
    room = int(np.minimum(lengths, keep).sum())
    sizes, at, value = np.empty_like(lengths, np.int32), np.empty(room, "i4"), np.empty(room, "f4")
    numbers = np.arange(lengths.max(initial=0), dtype=np.int32)
    each = np.full(len(sizes), keep, np.int64)
    filled = _prune_rows(indptr, values, numbers, each, sizes, at, value)
    return sizes, at[:filled], value[:filled]


@kernel
def _prune_rows(
    indptr: Longs, values: Floats, numbers: Codes, keep: Longs, sizes: Codes, at: Codes, out: Floats
) -> int:
    filled = 0
    for row in range(len(sizes)):
        own = values[indptr[row] : indptr[row + 1]]
        sizes[row] = _strongest(numbers, own, keep[row], at[filled:], out[filled:])
        filled += sizes[row]
    return filled


@kernel
def _strongest(item: Codes, value: Floats, keep: int, target: Codes, strength: Floats) -> int:
    """Copy out those furthest from zero, in their order, and tell how many there are."""
    size, near = np.empty(len(value), np.float32), np.empty(len(value), np.int32)
    for at in range(len(value)):
        size[at] = abs(value[at])
    n_near = reaching(size, lower_bound(size, keep), near)
    for at in range(n_near):
        size[at] = size[np.uint32(near[at])]
    floor, ties = largest(size[:n_near], keep), keep
    for at in range(n_near):
        ties -= size[at] > floor
    kept = 0
    for at in range(n_near):
        if kept == keep:
            break
        place, is_tie = np.uint32(near[at]), size[at] == floor
        target[np.uint64(kept)], strength[np.uint64(kept)] = item[place], value[place]
        kept += (size[at] > floor) | (is_tie & (ties > 0))
        ties -= is_tie
    return kept


@kernel
def _walk(
    first: int,
    item_indptr: Codes,
    item_rows: Codes,
    leaving: Floats,
    user: Codes,
    indptr: Longs,
    item: Codes,
    age: Floats,
    arriving: Floats,
    by_distance: Floats,
    is_level: bool,
    total: Floats,
    keep: Codes,
    sizes: Codes,
    target: Codes,
    strength: Floats,
) -> int:
    n_items = len(total)
    value, reached = np.empty(n_items + 1, np.float32), np.empty(n_items + 1, np.int32)
    reach, filled = len(by_distance) // 2, 0
    keys = sums.empty_keys(n_items if is_level else 0)
    for source in range(first, first + len(keep)):
        paths, visits, found = range(item_indptr[source], item_indptr[source + 1]), 0, 0
        for at in paths:
            start, stop = _within(reach, item_rows[at], indptr, user[item_rows[at]], leaving[at])
            visits += int(stop - start)
        mask = sums.mask_for(visits, keys)
        if mask > 0:
            for at in paths:
                row, soon = item_rows[at], item_rows[min(at + 2, len(item_rows) - 1)]
                sums.fetch_ahead(item, arriving, soon, soon + 1)
                start, stop = _within(reach, row, indptr, user[row], leaving[at])
                others, terms = item[start:stop], arriving[start:stop]
                found = sums.add_terms(
                    others, terms, leaving[at], keys, total, mask, reached, found
                )
            total[sums.slot_of(keys, mask, source)] = 0
            sums.take_sums(keys, total, reached[:found], value)
        else:
            for at in paths:
                row, weight = item_rows[at], leaving[at]
                start, stop = _within(reach, row, indptr, user[row], weight)
                if is_level:
                    for other in range(start, stop):
                        total[np.uint32(item[other])] += weight * arriving[other]
                    continue
                own_age = age[row]
                for other in range(start, stop):
                    distance = min(max(int(own_age - age[other]), -reach), reach)
                    closeness = by_distance[np.uint32(reach + distance)]
                    total[np.uint32(item[other])] += weight * arriving[other] * closeness
            total[source] = 0
            if visits > CROWDED * n_items:
                found = n_items
                for code in range(n_items):
                    reached[code], value[code], total[code] = code, total[code], 0
            else:
                for at in paths:
                    row = item_rows[at]
                    start, stop = _within(reach, row, indptr, user[row], leaving[at])
                    for other in range(start, stop):
                        to, place = np.uint32(item[other]), np.uint64(found)
                        reached[place], value[place], total[to] = to, total[to], 0
                        found += value[place] != 0
        room = int(keep[source - first])
        kept = _strongest(reached, value[:found], room, target[filled:], strength[filled:])
        sizes[source - first] = kept
        filled += kept
    return filled


@inlined
def _within(
    reach: int, row: int, indptr: Longs, user: int, weight: float
) -> tuple[np.uint64, np.uint64]:
    """The user's rows that one row leads to. A row of no weight leads to none."""
    start, stop = max(indptr[user], row - reach), min(indptr[user + 1], row + reach + 1)
    return np.uint64(start), np.uint64(stop if weight else start)
