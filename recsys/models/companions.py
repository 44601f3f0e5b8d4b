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

from recsys.core.arrays import UNKNOWN, Bools, Codes, Doubles, Floats, Longs
from recsys.data.bots import by_people, of_a_heavy_user, tally_of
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
    age: Doubles | None = None
    """Where these are only some of the orders, the share of all that came after each."""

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
        sales = None if self.half_life is None else self.sales
        for start in range(0, len(items), _ITEMS_AT_ONCE):
            some = slice(start, start + _ITEMS_AT_ONCE)
            together = self._weighted_by_item[items[some]] @ self._lines
            found = ranked(items[some], together, sales, length, allowed)
            lists.item[some], lists.score[some] = found.item, found.score
        return lists

    def shared_orders(self, items: Codes, lists: Lists) -> Codes:
        """For each of `lists.pairs()`, the number of orders that held both."""
        counts = [np.empty(0, np.int32)]
        for start in range(0, len(items), _ITEMS_AT_ONCE):
            some = slice(start, start + _ITEMS_AT_ONCE)
            block = self._by_item[items[some]] @ self._lines
            counts.append(counts_in(block, Lists(lists.item[some], lists.score[some])))
        return np.concatenate(counts)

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

    @cached_property
    def sales(self) -> Sales:
        by_item, beside = self._weighted_by_item, self._sizes - 1
        return Sales(by_item.sum(axis=1), by_item @ beside, self._weights @ (self.says * beside))

    @property
    def visits(self) -> Longs:
        """For each item, the lines of all the orders that hold it."""
        return np.asarray(self._by_item @ self._sizes.astype(np.float64), np.int64)

    @property
    def weighted(self) -> sparse.csr_array:
        """`orders`, with each one's size and age taken into account."""
        weighted = self.orders.copy()
        weighted.data *= np.repeat(self._weights, np.diff(weighted.indptr))
        return weighted

    @cached_property
    def _sizes(self) -> Floats:
        return np.diff(self.orders.indptr).astype(np.float32)

    @cached_property
    def says(self) -> Floats:
        """What each order counts for, before its size and its age."""
        return np.asarray(self.orders.sum(axis=1) / self._sizes)

    @cached_property
    def _weights(self) -> Floats:
        assert self.half_life is not None
        age = self.age
        if age is None:
            age = 1 - np.cumsum(self.says, dtype=np.float64) / self.says.sum()
        faded = 0.5 ** (age / self.half_life) + _NEVER_FADES
        return (faded / np.sqrt(self._sizes)).astype(np.float32)

    @cached_property
    def _lines(self) -> sparse.csr_array:
        return self.orders.sign()

    @cached_property
    def _by_item(self) -> sparse.csr_array:
        return self._lines.T.tocsr()

    @cached_property
    def _weighted_by_item(self) -> sparse.csr_array:
        return self._by_item if self.half_life is None else self.weighted.T.tocsr()


@dataclass(frozen=True, eq=False)
class Sales:
    """Weighted counts, which add up over orders."""

    orders: Floats
    """Of each item."""
    places: Floats
    """Beside each item in its orders."""
    all_places: Floats

    def __add__(self, other: Sales) -> Sales:
        return Sales(*(value + getattr(other, name) for name, value in vars(self).items()))

    def scores(self, item: Codes, other: Codes, together: Floats) -> Floats:
        by_chance = self.places[item] * self.orders[other] / self.all_places
        beyond = np.minimum(together, 2 * (together - by_chance))
        return (beyond / self.orders[item]).astype(np.float32)


def ranked(
    items: Codes, together: sparse.csr_array, sales: Sales | None, length: int, allowed: Bools
) -> Lists:
    """From these items' sums of shared orders, which it overwrites. Without `sales`, by those."""
    lists = Lists.empty(len(items), length)
    item, other = np.repeat(items, np.diff(together.indptr)), together.indices
    score = sales.scores(item, other, together.data) if sales else together.data
    floor = score.min(initial=0) - np.float32(1)  # the selection is by size, so lift all
    together.data = (score - floor) * (allowed[other] & (other != item))
    best = strongest_entries(together, length).tocoo()
    order = np.lexsort((best.col, -best.data, best.row))
    cells = best.row, np.arange(best.nnz) - np.searchsorted(best.row, best.row)
    lists.item[cells], lists.score[cells] = best.col[order], best.data[order] + floor
    return lists


def counts_in(counts: sparse.csr_array, lists: Lists) -> Codes:
    """Its entry for each of `lists.pairs()`."""
    row, other = lists.pairs()
    counts.sort_indices()
    return np.asarray(counts[row, other] if len(row) else (), np.int32)


@dataclass(frozen=True, eq=False)
class Orders:
    """People's that hold a pair, oldest first. Orders of one moment, or of none, are shuffled."""

    lines: sparse.csr_array
    """Orders x items, with what each line counts for."""
    time: Longs
    loyal: int
    """A user's lines of one item add up to this at most."""

    @classmethod
    def of(cls, data: Interactions, loyal: int | None = None) -> Orders:
        """With `loyal`, the data is a part of more, whose bots are already left out."""
        held = baskets(data if loyal else data.select(by_people(data)))
        sizes = np.diff(held.items.indptr)
        kept = np.random.default_rng(0).permutation(
            np.flatnonzero((sizes > 1) & (sizes <= LARGEST_ORDER))
        )
        kept = kept[np.argsort(held.time[kept], kind="stable")]
        lines, user = held.items[kept], np.repeat(held.user[kept], sizes[kept])
        keys = user.astype(np.int64) * data.n_items + lines.indices
        pairs, pair, times = np.unique(keys, return_inverse=True, return_counts=True)
        if loyal is None:
            most = np.zeros(data.n_users, np.int64)
            np.maximum.at(most, pairs // data.n_items, times)
            loyal = max(of_a_heavy_user(tally_of(most)), 1)
        lines.data = np.minimum(loyal / times, 1).astype(np.float32)[pair]
        return cls(lines, held.time[kept], loyal)

    def clock(self) -> Clock:
        says = Companions(self.lines).says
        return Clock(self.time, np.append(0, np.cumsum(says, dtype=np.float64) / says.sum()))


@dataclass(frozen=True, eq=False)
class Clock:
    """Tells the age of any order from a sample of them."""

    time: Longs
    share_before: Doubles

    def ages(self, time: Longs) -> Doubles:
        """Orders of one moment get their mean."""
        first, after = (np.searchsorted(self.time, time, side) for side in ("left", "right"))
        return 1 - (self.share_before[np.minimum(first + 1, after)] + self.share_before[after]) / 2


def split_orders(orders: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The earlier orders, and the latest tenth or a sample of it."""
    start = orders.shape[0] - int(_HELD_OUT * orders.shape[0])
    return orders[:start], orders[start :: 1 + (orders.shape[0] - start) // _MOST_TRIALS]
