"""Items that share orders more often than their sales would lead one to expect:

    score(i, j) = the share of i's orders that hold j x min(1, 2 (1 - 1 / lift))

Lift is how many times as often they meet as they would by chance. From 2 up the share counts in
full, and a best-seller that is in every kind of order scores about 0. An order counts by
size ** -0.5, as a large one says less of each pair, and fades with its age. One user's many orders
of an item count as a few. This ranks items for items, so it is not in the table of models.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from recsys.core.arrays import UNKNOWN, Bools, Codes, Doubles, Floats
from recsys.data.bots import by_people, of_a_heavy_user
from recsys.data.interactions import Interactions
from recsys.data.visits import baskets
from recsys.models.common.links import strongest_entries
from recsys.scoring.metrics import ndcg
from recsys.scoring.scores import Lists

LARGEST_ORDER = 500  # the work grows with the square of an order's size
_HALF_LIVES = (0.3, np.inf)  # as shares of all orders
_NEVER_FADES = 0.03
_HELD_OUT = 0.1
_MOST_TRIALS = 6_000
_ITEMS_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Companions:
    orders: sparse.csr_array
    """Orders x items, oldest first, with what each line counts for."""
    half_life: float | None = np.inf
    """None for plain counts of shared orders, which are the yardstick."""

    @classmethod
    def fit(cls, orders: sparse.csr_array) -> Companions:
        """With the half-life that best foretells the latest of these orders."""
        earlier, later = split_orders(orders)
        if not later.shape[0]:
            return cls(orders)
        best = max(_HALF_LIVES, key=lambda one: cls(earlier, one).ndcg(later, 10).mean())
        return cls(orders, best)

    def top(self, items: Codes, length: int, allowed: Bools) -> Lists:
        """For each of these items, the best of those with which it has shared an order."""
        lists = Lists.empty(len(items), length)
        for start in range(0, len(items), _ITEMS_AT_ONCE):
            some = items[start : start + _ITEMS_AT_ONCE]
            block = self._weighted[some] @ self._lines
            item, other = np.repeat(some, np.diff(block.indptr)), block.indices
            score = self._scores(item, other, block.data)
            floor = score.min(initial=0) - np.float32(1)  # the selection is by size, so lift all
            block.data = (score - floor) * (allowed[other] & (other != item))
            best = strongest_entries(block, length).tocoo()
            order = np.lexsort((best.col, -best.data, best.row))
            cells = start + best.row, np.arange(best.nnz) - np.searchsorted(best.row, best.row)
            lists.item[cells], lists.score[cells] = best.col[order], best.data[order] + floor
        return lists

    def shared_orders(self, items: Codes, lists: Lists) -> Codes:
        """For each of `lists.pairs()`, the number of orders that held both."""
        counts = np.zeros_like(lists.item)
        for start in range(0, len(items), _ITEMS_AT_ONCE):
            some = slice(start, start + _ITEMS_AT_ONCE)
            block, filled = self._by_item[items[some]] @ self._lines, lists.item[some] != UNKNOWN
            if filled.any():
                block.sort_indices()
                counts[some][filled] = block[np.nonzero(filled)[0], lists.item[some][filled]]
        return counts[lists.item != UNKNOWN]

    def ndcg(self, later: sparse.csr_array, k: int) -> Doubles:
        """For each later order, how well one item's list finds the others, over a few draws."""
        random, sizes = np.random.default_rng(0), np.diff(later.indptr)
        order = np.tile(np.arange(len(sizes)), int(np.clip(_MOST_TRIALS // len(sizes), 1, 5)))
        shown = later.indices[later.indptr[order] + random.integers(sizes[order])]
        items, row = np.unique(shown.astype(np.int32), return_inverse=True)
        listed = self.top(items, k, np.ones(later.shape[1], bool)).item[row]
        hit = later[order[:, None], np.maximum(listed, 0)].toarray() * (listed != UNKNOWN) > 0
        return np.bincount(order, ndcg(hit, sizes[order] - 1)) / np.bincount(order)

    def popularity_bias(self, k: int) -> float:
        """The share of all orders that hold a typical listed item."""
        sales = np.diff(self._by_item.indptr)
        items = np.flatnonzero(sales).astype(np.int32)
        lists = self.top(items[:: 1 + len(items) // _MOST_TRIALS], k, sales > 0)
        return float(sales[lists.pairs()[1]].mean() / self.orders.shape[0])

    def _scores(self, item: Codes, other: Codes, together: Floats) -> Floats:
        if self.half_life is None:
            return together
        sales, places = self._totals
        by_chance = places[item] * sales[other] / (self._weights @ (self._says * (self._sizes - 1)))
        return (np.minimum(together, 2 * (together - by_chance)) / sales[item]).astype(np.float32)

    @cached_property
    def _totals(self) -> tuple[Floats, Floats]:
        """Each item's orders, and the places beside it in them."""
        return self._weighted.sum(axis=1), self._weighted @ (self._sizes - 1)

    @cached_property
    def _sizes(self) -> Floats:
        return np.diff(self.orders.indptr).astype(np.float32)

    @cached_property
    def _says(self) -> Floats:
        """What each order counts for, before its size and its age."""
        return np.asarray(self.orders.sum(axis=1) / self._sizes)

    @cached_property
    def _weights(self) -> Floats:
        assert self.half_life is not None
        age = 1 - np.cumsum(self._says, dtype=np.float64) / self._says.sum()
        faded = 0.5 ** (age / self.half_life) + _NEVER_FADES
        return (faded / np.sqrt(self._sizes)).astype(np.float32)

    @cached_property
    def _lines(self) -> sparse.csr_array:
        return self.orders.sign()

    @cached_property
    def _by_item(self) -> sparse.csr_array:
        return self._lines.T.tocsr()

    @cached_property
    def _weighted(self) -> sparse.csr_array:
        if self.half_life is None:
            return self._by_item
        weighted = self.orders.T.tocsr()
        weighted.data *= self._weights[weighted.indices]
        return weighted


def telling_orders(data: Interactions) -> sparse.csr_array:
    """People's that hold a pair, oldest first. Orders of one moment, or of none, are shuffled."""
    held = baskets(data.select(by_people(data)))
    sizes = np.diff(held.items.indptr)
    kept = np.random.default_rng(0).permutation(
        np.flatnonzero((sizes > 1) & (sizes <= LARGEST_ORDER))
    )
    kept = kept[np.argsort(held.time[kept], kind="stable")]
    orders = held.items[kept]
    orders.data = _says(np.repeat(held.user[kept], sizes[kept]), orders.indices, data.n_items)
    return orders


def _says(user: Codes, item: Codes, n_items: int) -> Floats:
    """What each line counts for. A user's lines of one item add up to a loyal user's at most."""
    keys = user.astype(np.int64) * n_items + item
    pairs, pair, times = np.unique(keys, return_inverse=True, return_counts=True)
    most = np.zeros(user.max(initial=0) + 1, np.int64)
    np.maximum.at(most, pairs // n_items, times)
    return np.minimum(of_a_heavy_user(most) / times, 1).astype(np.float32)[pair]


def split_orders(orders: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The earlier orders, and the latest tenth or a sample of it."""
    start = orders.shape[0] - int(_HELD_OUT * orders.shape[0])
    return orders[:start], orders[start :: 1 + (orders.shape[0] - start) // _MOST_TRIALS]
