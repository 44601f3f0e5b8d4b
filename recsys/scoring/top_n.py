"""Kernels that pick each user's best items."""

import numpy as np

from recsys.compute import sums
from recsys.compute.parallel import inlined, kernel
from recsys.compute.top_k import CROWDED, lower_bound, reaching
from recsys.core.arrays import UNKNOWN, Bools, Codes, Floats, Longs

_LOWEST = np.finfo(np.float32).min


@kernel
def _place(best: Codes, best_score: Floats, item: int, score: float) -> None:
    """Insert into a list that is kept sorted. NaN and minus infinity never enter."""
    at = len(best) - 1
    if not (score > best_score[at] or (score == best_score[at] and item < best[at])):
        return
    while at > 0 and (
        score > best_score[at - 1] or (score == best_score[at - 1] and item < best[at - 1])
    ):
        best[at], best_score[at] = best[at - 1], best_score[at - 1]
        at -= 1
    best[at], best_score[at] = item, score


@kernel
def _holds(indptr: Longs, items: Codes, user: int, item: int) -> bool:
    low, high = indptr[user], indptr[user + 1]
    while low < high:
        middle = (low + high) // 2
        if items[middle] < item:
            low = middle + 1
        else:
            high = middle
    return bool(low < indptr[user + 1] and items[low] == item)


@kernel
def mark_held(indptr: Longs, held: Codes, items: Codes, out: Bools) -> None:
    for user in range(items.shape[0]):
        for place in range(items.shape[1]):
            out[user, place] = _holds(indptr, held, user, items[user, place])


@kernel
def select_from_block(
    block: Floats, indptr: Longs, seen: Codes, allowed: Bools, best: Codes, best_score: Floats
) -> None:
    """`block` holds every item's score for a few users."""
    scores, near = np.empty(block.shape[1], np.float32), np.empty(block.shape[1], np.int32)
    for user in range(block.shape[0]):
        for item in range(len(scores)):
            scores[item] = block[user, item] if allowed[item] else -np.inf
        for row in range(indptr[user], indptr[user + 1]):
            scores[seen[row]] = -np.inf
        n_near = reaching(scores, lower_bound(scores, best.shape[1]), near)
        if n_near < best.shape[1]:  # too few are positive
            n_near = reaching(scores, _LOWEST, near)
        own, own_score = best[user], best_score[user]
        for item in near[:n_near]:
            _place(own, own_score, item, scores[item])


@kernel
def select_from_order(
    order: Codes, scores: Floats, indptr: Longs, seen: Codes, best: Codes, best_score: Floats
) -> None:
    """`order` holds the allowed items, best first for everyone."""
    for user in range(best.shape[0]):
        filled = 0
        for item in order:
            if not _holds(indptr, seen, user, item):
                best[user, filled], best_score[user, filled] = item, scores[item]
                filled += 1
                if filled == best.shape[1]:
                    break


@kernel
def select_from_candidates(
    items: Codes,
    scores: Floats,
    indptr: Longs,
    seen: Codes,
    allowed: Bools,
    best: Codes,
    best_score: Floats,
) -> None:
    for user in range(items.shape[0]):
        for place in range(items.shape[1]):
            item = items[user, place]
            if item != UNKNOWN and allowed[item] and not _holds(indptr, seen, user, item):
                _place(best[user], best_score[user], item, scores[user, place])


@kernel
def select_from_neighbours(
    own_indptr: Longs,
    own_item: Codes,
    own_weight: Floats,
    neighbour_indptr: Codes,
    neighbour: Codes,
    neighbour_weight: Floats,
    indptr: Longs,
    seen: Codes,
    allowed: Bools,
    allows_all: bool,
    total: Floats,
    best: Codes,
    best_score: Floats,
) -> None:
    """Sum the neighbours of each user's items. Only a positive sum is a recommendation.

    `total` has a zero for each item.
    """
    n_items = len(allowed)
    score, reached = np.empty(n_items + 1, np.float32), np.empty(n_items + 1, np.int32)
    keys = sums.empty_keys(n_items)
    for user in range(best.shape[0]):
        rows, visits, found = range(own_indptr[user], own_indptr[user + 1]), 0, 0
        for row in rows:
            first, stop = _links(neighbour_indptr, own_item[row], own_weight[row])
            visits += int(stop - first)
        mask = sums.mask_for(visits, keys)
        if mask > 0:
            for row in rows:
                soon = own_item[min(row + 2, len(own_item) - 1)]
                sums.fetch_ahead(
                    neighbour, neighbour_weight, neighbour_indptr[soon], neighbour_indptr[soon + 1]
                )
                first, stop = _links(neighbour_indptr, own_item[row], own_weight[row])
                to, strength = neighbour[first:stop], neighbour_weight[first:stop]
                found = sums.add_terms(
                    to, strength, own_weight[row], keys, total, mask, reached, found
                )
            for row in range(indptr[user], indptr[user + 1]):
                total[sums.slot_of(keys, mask, seen[row])] = 0
            sums.take_sums(keys, total, reached[:found], score)
            for place in range(0 if allows_all else found):
                score[place] *= allowed[reached[place]]
        else:
            for row in rows:
                first, stop = _links(neighbour_indptr, own_item[row], own_weight[row])
                weight = own_weight[row]
                for link in range(first, stop):
                    total[np.uint32(neighbour[link])] += weight * neighbour_weight[link]
            for row in range(indptr[user], indptr[user + 1]):
                total[seen[row]] = 0
            if visits > CROWDED * n_items:
                found = n_items
                for code in range(n_items):
                    reached[code], score[code], total[code] = code, total[code] * allowed[code], 0
            else:
                for row in rows:
                    first, stop = _links(neighbour_indptr, own_item[row], own_weight[row])
                    for link in range(first, stop):
                        item, at = np.uint32(neighbour[link]), np.uint64(found)
                        reached[at], score[at], total[item] = item, total[item], 0
                        found += (score[at] > 0) & (allows_all or allowed[item])
        floor = lower_bound(score[:found], best.shape[1])
        own, own_score = best[user], best_score[user]
        for place in range(found):
            if score[place] >= floor:
                _place(own, own_score, reached[place], score[place])


@inlined
def _links(indptr: Codes, item: int, weight: float) -> tuple[np.uint32, np.uint32]:
    """Where an item's links start and stop. One of no weight has none."""
    return np.uint32(indptr[item]), np.uint32(indptr[item + (weight != 0)])
