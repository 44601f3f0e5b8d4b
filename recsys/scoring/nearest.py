"""Which of a user's own items is most like each item in their list, by cosine.

Comparing a list with a whole history costs several times what finding the list did. So an item
that many long histories would meet has its nearest neighbours found once. The first of them that
a user has is the answer, and only the places left open are compared in full.
"""

from collections.abc import Callable

import numpy as np

from recsys.compute.parallel import kernel, map_chunks
from recsys.compute.simd import four_dots
from recsys.core.arrays import UNKNOWN, Bools, Codes, Floats, Longs
from recsys.data.history import History
from recsys.data.interactions import positions
from recsys.scoring.products import Tiles

_NEIGHBOURS = 16
# The two ways round differently. Closer calls than this are all left to the full comparison, so
# that a user's reasons do not depend on who else is in the batch.
_TOO_CLOSE = 1e-5
_USERS_IN_A_JOB = 256


def nearest_own(history: History, items: Codes, unit: Floats, tiles: Callable[[], Tiles]) -> Codes:
    """For users x places of items. `unit` has the vectors at length 1, and `tiles` packs them."""
    reasons, own = np.full_like(items, UNKNOWN), (history.item, history.disliked)
    shortcut = _neighbours(history, items, unit, tiles)

    def find(start: int, stop: int) -> None:
        rows, places = (history.indptr[start:], *own), (items[start:stop], reasons[start:stop])
        if shortcut:
            _first_owned(*rows, *shortcut, *places)
        _compare(*rows, unit, *places)

    map_chunks(find, len(items), _USERS_IN_A_JOB)
    return reasons


def _neighbours(
    history: History, items: Codes, unit: Floats, tiles: Callable[[], Tiles]
) -> tuple[Codes, Codes, Bools] | None:
    """Each item's row or UNKNOWN, each row's neighbours, and which are clear of the next one.

    An item has a row if it would otherwise be compared with more items than there are.
    """
    n_items = len(unit)
    if len(history) <= n_items:
        return None
    comparisons = np.zeros(n_items + 1, np.int64)
    _count_comparisons(items, history.user_sizes, comparisons)
    busy = np.flatnonzero(comparisons[:-1] > n_items).astype(np.int32)
    if not len(busy):
        return None
    nobody = history.take(np.full(len(busy), UNKNOWN, np.int32))
    near = tiles().top(unit[busy], _NEIGHBOURS + 1, nobody, np.ones(n_items, bool))
    is_clear = near.score[:, :-1] > np.maximum(near.score[:, 1:], 0) + _TOO_CLOSE
    return positions(busy, n_items), near.item, is_clear


@kernel
def _count_comparisons(items: Codes, sizes: Longs, out: Longs) -> None:
    for user in range(items.shape[0]):
        for place in range(items.shape[1]):
            out[items[user, place]] += sizes[user]


@kernel
def _first_owned(
    indptr: Longs,
    own: Codes,
    disliked: Bools,
    row_of: Codes,
    neighbour: Codes,
    is_clear: Bools,
    items: Codes,
    out: Codes,
) -> None:
    owner = np.zeros(len(row_of), np.int32)  # 1 + the last user who had each item
    for user in range(items.shape[0]):
        for row in range(np.uint64(indptr[user]), np.uint64(indptr[user + 1])):
            owner[np.uint32(own[row])] = (user + 1) * (not disliked[row])
        for place in range(items.shape[1]):
            item = items[user, place]
            near = row_of[item]
            if near == UNKNOWN:
                continue
            for rank in range(is_clear.shape[1]):
                other = neighbour[near, rank]
                if owner[other] == user + 1 and other != item:
                    out[user, place] = other if is_clear[near, rank] else UNKNOWN
                    break


@kernel
def _compare(
    indptr: Longs, own: Codes, disliked: Bools, unit: Floats, items: Codes, out: Codes
) -> None:
    """Fill in the places that have an item and no reason yet."""
    width, room = unit.shape[1], items.shape[1] + 3
    place, offset = np.zeros(room, np.int64), np.zeros(room, np.int64)
    reason = np.empty(room, np.int32)
    best, cosine = np.empty(room, np.float32), np.empty(room, np.float32)
    for user in range(items.shape[0]):
        count = 0
        for at in range(items.shape[1]):
            if items[user, at] != UNKNOWN and out[user, at] == UNKNOWN:
                place[count], offset[count] = at, items[user, at] * width
                best[count], reason[count] = 0, UNKNOWN
                count += 1
        if not count:
            continue
        for row in range(indptr[user], indptr[user + 1]):
            if disliked[row]:
                continue
            item = own[row]
            for group in range((count + 3) // 4):
                j = 4 * group
                listed = offset[j], offset[j + 1], offset[j + 2], offset[j + 3]
                sums = four_dots(unit, item * width, unit, listed)
                cosine[j], cosine[j + 1], cosine[j + 2], cosine[j + 3] = sums
            for j in range(count):
                closer = (cosine[j] > best[j]) & (offset[j] != item * width)
                best[j] = cosine[j] if closer else best[j]
                reason[j] = item if closer else reason[j]
        for j in range(count):
            out[user, place[j]] = reason[j]
