"""The best dot products for each user, without ever laying the products out.

Items are sorted by how high they can score and packed into tiles of 64. Six users meet a tile in
registers, and only scores that beat a user's list leave the cache. A user skips any tile whose
longest vector could not reach their list (Teflioudi, Gemulla and Mykytiuk 2015), which is exact.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recsys.compute import simd
from recsys.compute.parallel import inlined, kernel, map_chunks
from recsys.compute.simd import (
    WIDE,
    at_least,
    bit_count,
    fma,
    load_wide,
    lowest_bit,
    raised,
    spread_wide,
    store,
)
from recsys.core.arrays import Bools, Codes, Floats, Hashes, Longs
from recsys.data.history import History
from recsys.data.interactions import positions
from recsys.scoring.scores import Lists

_TILE = 64
_PANEL = 2 * WIDE
_GROUP = 6
# So many tiles are scored before any list is started.
_HEAD = 16
# Up to so many keys are ranked by comparing all pairs, which has no branch to mispredict.
_FEW = 192
# Enough users to pay for fetching each tile from memory.
_USERS_IN_A_JOB = 192
# Bounds are widened by this share, which is more than float32 sums can be out.
_ROUNDING = 1e-3
_EMPTY = np.iinfo(np.int64).min
_LOWEST = np.finfo(np.float32).min


@dataclass(frozen=True)
class Tiles:
    item: Codes
    """The item at each place."""
    place: Codes
    panels: Floats
    """For each two registers of places, their biases and then each factor."""
    longest: Floats
    highest_bias: Floats

    @classmethod
    def of(cls, vectors: Floats, bias: Floats | None) -> Tiles:
        n_items, factors = vectors.shape
        length = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        bias = np.zeros(n_items, np.float32) if bias is None else bias.astype(np.float32)
        # Any order is exact. This one supposes that a user's vector is as long as an item's.
        item = np.argsort(-(bias + length * length.mean())).astype(np.int32)
        starts = np.arange(0, n_items, _TILE)
        panels = simd.table(len(starts) * _TILE // _PANEL, (1 + factors) * _PANEL)
        map_chunks(lambda a, b: _pack(a, b, item, vectors, bias, panels), n_items, 1 << 14)
        highest = np.maximum.reduceat(bias[item], starts)
        longest = np.maximum.reduceat(length[item], starts) * np.float32(1 + _ROUNDING)
        highest *= 1 + _ROUNDING * np.sign(highest)
        return cls(item, positions(item, n_items), panels, longest, highest)

    def top(self, users: Floats, length: int, seen: History, allowed: Bools) -> Lists:
        lists = Lists.empty(len(users), length)
        flags = np.zeros(len(self.longest) * _TILE, bool)
        flags[: len(self.item)] = allowed.all() or allowed.take(self.item)
        open_places = np.packbits(flags, bitorder="little").view("<u8")
        tiles = self.item, self.panels, self.longest, self.highest_bias

        def select(start: int, stop: int) -> None:
            unseen = np.empty((len(open_places), stop - start), np.uint64)
            _mark_unseen(seen.indptr[start:], seen.item, self.place, open_places, unseen)
            heaps = np.full((stop - start, length + 1), _EMPTY)
            _start(users[start:stop], self.item, self.panels, unseen, heaps)
            _search(users[start:stop], *tiles, unseen, heaps)
            heaps[:, :length].sort()
            _unpack(heaps, lists.item[start:stop], lists.score[start:stop])

        if length:
            map_chunks(select, len(users), _USERS_IN_A_JOB)
        return lists


@kernel
def _pack(start: int, stop: int, item: Codes, vectors: Floats, bias: Floats, out: Floats) -> None:
    for place in range(start, stop):
        panel, lane = out[place // _PANEL], place % _PANEL
        panel[lane] = bias[item[place]]
        for factor in range(vectors.shape[1]):
            panel[(1 + factor) * _PANEL + lane] = vectors[item[place], factor]


@kernel
def _mark_unseen(indptr: Longs, seen: Codes, place: Codes, allowed: Hashes, out: Hashes) -> None:
    """For tiles x users, a bit for each item that may be listed."""
    for tile in range(out.shape[0]):
        for user in range(out.shape[1]):
            out[tile, user] = allowed[tile]
    for user in range(out.shape[1]):
        for row in range(indptr[user], indptr[user + 1]):
            at = np.uint32(place[seen[row]])
            out[at // _TILE, user] &= ~(np.uint64(1) << np.uint64(at % _TILE))


@kernel
def _start(users: Floats, item: Codes, panels: Floats, unseen: Hashes, heaps: Longs) -> None:
    """Fill the lists from the first tiles, where nearly every item would displace another.

    The maxima of groups of scores give a floor that few more items reach than a list holds.
    """
    head, length = min(_HEAD, len(unseen)), heaps.shape[1] - 1
    everyone = np.minimum(np.arange(len(users) + _GROUP), len(users) - 1).astype(np.uint32)
    scores = np.empty(head * _GROUP * _TILE, np.float32)
    keys = np.empty(head * _TILE, np.int64)
    maxima = np.empty(min(-(-2 * length // _TILE), 4) * _TILE, np.float32)
    for first in range(0, len(users), _GROUP):
        for tile in range(head):
            _multiply(users, everyone, first, panels, tile, scores, tile * _GROUP * _TILE)
        for member in range(min(_GROUP, len(users) - first)):
            user, group = first + member, 0
            maxima[:] = _LOWEST
            for tile in range(head):
                at, bits = (tile * _GROUP + member) * _TILE, unseen[tile, user]
                for lane in range(0, _TILE, WIDE):
                    old, new = load_wide(maxima, group + lane), load_wide(scores, at + lane)
                    store(maxima, group + lane, raised(old, new, bits >> np.uint64(lane)))
                group = group + _TILE if group + _TILE < len(maxima) else 0
            floor, count = _reached_by(maxima, length), 0
            for tile in range(head):
                at = (tile * _GROUP + member) * _TILE
                better = _reaching(scores, at, floor) & unseen[tile, user]
                while better:
                    lane = lowest_bit(better)
                    better &= better - np.uint64(1)
                    keys[count] = _key(scores[at + lane], item[tile * _TILE + lane])
                    count += 1
            _fill(heaps, user, keys, count)


@kernel
def _fill(heaps: Longs, user: int, keys: Longs, count: int) -> None:
    """Start an empty heap. Keys in ascending order are one."""
    last = heaps.shape[1] - 2
    for at in range(count):
        key = keys[at]
        if count > _FEW:
            _offer(heaps, user, key)
            continue
        greater = 0
        for other in range((count + 15) // 16 * 16):
            greater += (keys[other] > key) & (other < count)
        if greater <= last:
            heaps[user, last - greater] = key


@kernel
def _reached_by(values: Floats, count: int) -> np.float32:
    """The most that `count` values reach. For so few, comparing all pairs beats any branching."""
    most = _LOWEST
    for value in values:
        reaching = 0
        for first in range(0, len(values), _TILE):
            reaching += bit_count(_reaching(values, first, value))
        most = max(most, value if reaching >= count else _LOWEST)
    return most


@inlined
def _reaching(scores: Floats, at: int, floor: np.float32) -> np.uint64:
    """A bit for each of a tile's scores."""
    bar, bits = spread_wide(floor), np.uint64(0)
    for lane in range(0, _TILE, WIDE):
        bits |= at_least(load_wide(scores, at + lane), bar) << np.uint64(lane)
    return bits


@kernel
def _search(
    users: Floats,
    item: Codes,
    panels: Floats,
    longest: Floats,
    highest_bias: Floats,
    unseen: Hashes,
    heaps: Longs,
) -> None:
    n_users = len(users)
    length, floor = np.empty(n_users, np.float32), np.empty(n_users, np.float32)
    for user in range(n_users):
        squares = 0.0
        for factor in range(users.shape[1]):
            squares += np.float64(users[user, factor]) ** 2
        length[user], floor[user] = np.sqrt(squares), _floor(heaps, user)
    hopeful = np.zeros(n_users + _GROUP, np.uint32)
    scores = np.empty(_GROUP * _TILE, np.float32)

    for tile in range(_HEAD, len(longest)):
        count = 0
        for user in range(n_users):
            hopeful[count] = user
            hopeless = length[user] * longest[tile] + highest_bias[tile] < floor[user]
            count += (not hopeless) & (unseen[tile, user] != 0)
        for first in range(0, count, _GROUP):
            _multiply(users, hopeful, first, panels, tile, scores, 0)
            for member in range(min(_GROUP, count - first)):
                own, at = hopeful[first + member], member * _TILE
                if _offer_tile(heaps, own, scores, at, floor[own], unseen[tile, own], item, tile):
                    floor[own] = _floor(heaps, own)


@inlined
def _offer_tile(
    heaps: Longs,
    user: int,
    scores: Floats,
    at: int,
    floor: np.float32,
    unseen: np.uint64,
    item: Codes,
    tile: int,
) -> bool:
    """Offer the unseen items that reach the floor, and say whether there were any."""
    better = _reaching(scores, at, floor) & unseen
    if not better:
        return False
    while better:
        lane = lowest_bit(better)
        better &= better - np.uint64(1)
        _offer(heaps, user, _key(scores[at + lane], item[tile * _TILE + lane]))
    return True


@inlined
def _floor(heaps: Longs, user: int) -> np.float32:
    return _LOWEST if heaps[user, 0] == _EMPTY else _score(heaps[user, 0])


@kernel
def _multiply(
    users: Floats, chosen: np.ndarray, first: int, panels: Floats, tile: int, out: Floats, to: int
) -> None:
    """Six users times a tile. Twelve sums and a panel's two vectors just fit in the registers."""
    u0, u1, u2 = chosen[first], chosen[first + 1], chosen[first + 2]
    u3, u4, u5 = chosen[first + 3], chosen[first + 4], chosen[first + 5]
    for lane in range(0, _TILE, _PANEL):
        at = (tile * _TILE + lane) // _PANEL * panels.shape[1]
        a0 = a1 = a2 = a3 = a4 = a5 = load_wide(panels, at)
        b0 = b1 = b2 = b3 = b4 = b5 = load_wide(panels, at + WIDE)
        for factor in range(users.shape[1]):
            at += _PANEL
            a, b = load_wide(panels, at), load_wide(panels, at + WIDE)
            x = spread_wide(users[u0, factor])
            a0, b0 = fma(x, a, a0), fma(x, b, b0)
            x = spread_wide(users[u1, factor])
            a1, b1 = fma(x, a, a1), fma(x, b, b1)
            x = spread_wide(users[u2, factor])
            a2, b2 = fma(x, a, a2), fma(x, b, b2)
            x = spread_wide(users[u3, factor])
            a3, b3 = fma(x, a, a3), fma(x, b, b3)
            x = spread_wide(users[u4, factor])
            a4, b4 = fma(x, a, a4), fma(x, b, b4)
            x = spread_wide(users[u5, factor])
            a5, b5 = fma(x, a, a5), fma(x, b, b5)
        left, right = (a0, a1, a2, a3, a4, a5), (b0, b1, b2, b3, b4, b5)
        for member in range(_GROUP):
            store(out, to + member * _TILE + lane, left[member])
            store(out, to + member * _TILE + lane + WIDE, right[member])


@kernel
def _key(score: np.float32, item: int) -> int:
    """One integer that orders by score, and then by the lower code."""
    bits = np.int64(np.float32(score + np.float32(0)).view(np.int32))  # -0 + 0 is 0
    return int((bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | (0x7FFFFFFF - item))


@kernel
def _score(key: int) -> np.float32:
    return np.int32(key >> 32 ^ (key >> 63 & 0x7FFFFFFF)).view(np.float32)


@kernel
def _offer(heaps: Longs, user: int, key: int) -> None:
    """Replace the least key of a heap, if this one is greater."""
    if key < heaps[user, 0]:
        return
    one, size = np.uint64(1), np.uint64(heaps.shape[1] - 1)
    at, child = np.uint64(0), one
    while child < size:
        child += np.uint64((heaps[user, child + one] < heaps[user, child]) & (child + one < size))
        if heaps[user, child] > key:
            break
        heaps[user, at] = heaps[user, child]
        at, child = child, child + child + one
    heaps[user, at] = key


@kernel
def _unpack(ascending: Longs, best: Codes, best_score: Floats) -> None:
    for user in range(best.shape[0]):
        for place in range(best.shape[1]):
            key = ascending[user, best.shape[1] - 1 - place]
            if key != _EMPTY:
                best[user, place] = 0x7FFFFFFF - (key & 0x7FFFFFFF)
                best_score[user, place] = _score(key)
