"""Scores that are sums over a user's history: weights (users x items) @ links (items x items)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from recsys.compute.parallel import kernel, map_chunks
from recsys.compute.sums import fetch_ahead
from recsys.core.arrays import UNKNOWN, Bools, Codes, Floats, Longs
from recsys.data.history import History
from recsys.scoring.scores import Lists
from recsys.scoring.top_n import select_from_neighbours

Csr = tuple[Longs, Codes, Floats]

_LOW_BITS = (1 << 12) - 1


@dataclass(frozen=True)
class SparseScores:
    """Only an item with a positive sum is listed, so a list may be short."""

    weights: sparse.csr_array
    links: sparse.csr_array

    @classmethod
    def of_items(cls, items: Codes, links: sparse.csr_array) -> "SparseScores":
        """Each item's own links, as if it were a history of one."""
        rows = np.ones(len(items), np.float32), items, np.arange(len(items) + 1, dtype=np.int32)
        return cls(sparse.csr_array(rows, shape=(len(items), links.shape[0])), links)

    @classmethod
    def of_own_rows(cls, history: History, scores: Floats) -> "SparseScores":
        """A score for each of the users' own rows, and none for any other item."""
        return cls(
            history.matrix(scores.astype(np.float32, copy=False)), _identity(history.n_items)
        )

    def top(self, length: int, seen: History, allowed: Bools) -> Lists:
        lists, allows_all = Lists.empty(self.weights.shape[0], length), bool(allowed.all())

        def select(start: int, stop: int) -> None:
            best = lists.item[start:stop], lists.score[start:stop]
            own, links, total = self._own(start), self._links, self._totals()
            select_from_neighbours(
                *own, *links, seen.indptr[start:], seen.item, allowed, allows_all, total, *best
            )

        self._each_chunk(select)
        return lists

    def at(self, user: Codes, item: Codes) -> Floats:
        return self._of_pairs(user, item, only_largest=False)

    def largest_terms(self, user: Codes, item: Codes) -> Floats:
        """For each of these pairs, the most that one of the user's items adds to its sum."""
        return self._of_pairs(user, item, only_largest=True)

    def because(self, history: History, items: Codes) -> Codes:
        reasons = np.full_like(items, UNKNOWN)

        def find(start: int, stop: int) -> None:
            _reasons(*self._own(start), *self._links, items[start:stop], reasons[start:stop])

        self._each_chunk(find)
        return reasons

    def _of_pairs(self, user: Codes, item: Codes, only_largest: bool) -> Floats:
        scores = np.empty(len(user), np.float32)
        starts = np.searchsorted(user, np.arange(self.weights.shape[0] + 1, dtype=user.dtype))

        def add_up(start: int, stop: int) -> None:
            pairs = starts[start : stop + 1], item, only_largest
            _sums(*self._own(start), *self._links, self._totals(), *pairs, scores)

        self._each_chunk(add_up)
        return scores

    def _each_chunk(self, function: Callable[[int, int], None]) -> None:
        # A chunk sets up a table as long as the catalogue, so a long catalogue needs long chunks.
        map_chunks(function, self.weights.shape[0], max(128, self.links.shape[1] // 128))

    def _totals(self) -> Floats:
        """Made outside the kernel, as NumPy asks for huge pages, which speed up scattered sums."""
        return np.zeros(self.links.shape[1], np.float32)

    def _own(self, start: int) -> Csr:
        indptr, item, weight = self._weights
        return indptr[start:], item, weight

    @cached_property
    def _weights(self) -> Csr:
        own = self.weights
        return own.indptr.astype(np.int64), own.indices.astype(np.int32, copy=False), own.data

    @cached_property
    def _links(self) -> tuple[Codes, Codes, Floats]:
        indptr, target = self.links.indptr, self.links.indices
        return indptr.astype("i4", copy=False), target.astype("i4", copy=False), self.links.data


@lru_cache(2)
def _identity(size: int) -> sparse.csr_array:
    return sparse.eye_array(size, dtype=np.float32, format="csr")


@kernel
def _sums(
    indptr: Longs,
    own: Codes,
    weight: Floats,
    link_indptr: Codes,
    target: Codes,
    strength: Floats,
    total: Floats,
    pair_starts: Longs,
    item: Codes,
    only_largest: bool,
    out: Floats,
) -> None:
    for user in range(len(pair_starts) - 1):
        if pair_starts[user] == pair_starts[user + 1]:
            continue
        # Only the wanted totals are cleared; the others gather sums that nobody reads.
        for pair in range(pair_starts[user], pair_starts[user + 1]):
            total[item[pair]] = 0
        for row in range(indptr[user], indptr[user + 1]):
            soon = own[min(row + 2, len(own) - 1)]
            fetch_ahead(target, strength, link_indptr[soon], link_indptr[soon + 1])
            if weight[row] != 0:
                first, stop, share = link_indptr[own[row]], link_indptr[own[row] + 1], weight[row]
                for link in range(np.uint32(first), np.uint32(stop)):
                    to, term = np.uint32(target[link]), share * strength[link]
                    total[to] = max(total[to], term) if only_largest else total[to] + term
        for pair in range(pair_starts[user], pair_starts[user + 1]):
            out[pair] = total[item[pair]]


@kernel
def _reasons(
    indptr: Longs,
    own: Codes,
    weight: Floats,
    link_indptr: Codes,
    target: Codes,
    strength: Floats,
    items: Codes,
    out: Codes,
) -> None:
    # A list's places are chained by their items' low bits, in a table that stays in the cache.
    chain, onward = np.full(_LOW_BITS + 1, UNKNOWN, np.int32), np.empty(items.shape[1], np.int32)
    largest = np.empty(items.shape[1], np.float32)
    for user in range(items.shape[0]):
        listed, is_empty = items[user], True
        for place, item in enumerate(listed):
            if item != UNKNOWN:
                onward[place], largest[place], is_empty = chain[item & _LOW_BITS], 0, False
                chain[item & _LOW_BITS] = place
        if is_empty:
            continue
        for row in range(indptr[user], indptr[user + 1]):
            soon = own[min(row + 2, len(own) - 1)]
            fetch_ahead(target, strength, link_indptr[soon], link_indptr[soon + 1])
            if weight[row] <= 0:
                continue
            first, stop = link_indptr[own[row]], link_indptr[own[row] + 1]
            for link in range(np.uint32(first), np.uint32(stop)):
                place = chain[target[link] & _LOW_BITS]
                while place != UNKNOWN and listed[place] != target[link]:
                    place = onward[place]
                if place != UNKNOWN and weight[row] * strength[link] > largest[place]:
                    largest[place], out[user, place] = weight[row] * strength[link], own[row]
        for item in listed:
            chain[item & _LOW_BITS] = UNKNOWN
