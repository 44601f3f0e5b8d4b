"""The blend's features of items that a user has met before: how often, how lately, how regularly.

"Bought" stands for the data's strongest kind, so in a log of clicks they tell of returns to a page.
Times are in units of the usual gap between two visits, so they suit a grocer and a news site alike.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys.compute.groups import OneGroup
from recsys.core.arrays import Bools, Codes, Doubles, Floats, Longs
from recsys.core.storage import Stored
from recsys.data.crowd import Crowd
from recsys.data.history import History
from recsys.data.log import CART, NO_TIME, PURCHASE, REMOVE, VIEW
from recsys.data.rows import Rows
from recsys.data.visits import distinct_later, visit_times
from recsys.models.blend.features import Feature
from recsys.models.common.weights import ages
from recsys.scoring.sparse import SparseScores

_HALF_LIVES_IN_VISITS = (1, 3, 10)
_HALF_LIVES_IN_GAPS = (1, 4, 16)
_SHRINKAGE = 10


@dataclass(frozen=True, eq=False)
class _Purchases:
    """One entry for each visit on which a row's item was bought, row by row and in time."""

    rows: Rows
    row: Longs
    time: Longs
    later: Codes
    """How many of the user's visits came after."""
    visits: Longs
    """Each user's number of them."""

    @classmethod
    def of(cls, rows: Rows) -> _Purchases:
        return rows.remembered("purchases", lambda: cls._read(rows))

    @classmethod
    def _read(cls, rows: Rows) -> _Purchases:
        rows = rows.logged()
        assert rows.log is not None
        row, time = rows.per_event(np.arange(len(rows))), visit_times(rows)
        kind = rows.log.columns().get("kind", PURCHASE)
        keep = rows.per_event(rows.liked) & (kind == rows.log.strongest)
        at = np.flatnonzero(keep)
        keep[at[1:]] = (np.diff(row[at]) != 0) | (np.diff(time[at]) != 0)
        return cls(
            rows, row[keep], time[keep], *distinct_later(rows.unmerged.select(keep), time[keep])
        )

    def sums(self, values: np.ndarray | None = None) -> Doubles:
        return np.bincount(self.row, values, len(self.rows)).astype(np.float64)

    def item_sums(self, usual_gap: float) -> dict[str, Doubles]:
        rows, again = self.rows, self.sums(self.is_repeat)
        of_rows = {
            "repeats": again,
            "chances": self.chances,
            "repeaters": again > 0,
            "returners": self.chances > 0,
            "log gaps": self.sums(np.log(0.1 + self.gaps / usual_gap) * self.is_repeat),
            "likes": rows.liked,
        }
        return {
            name: np.bincount(rows.item, values, rows.n_items).astype(np.float64)
            for name, values in of_rows.items()
        }

    @cached_property
    def is_repeat(self) -> Bools:
        return np.diff(self.row, prepend=-1) == 0

    @cached_property
    def is_last(self) -> Bools:
        return np.diff(self.row, append=-1) != 0

    @cached_property
    def gaps(self) -> Longs:
        """Since the row's purchase before; 0 for its first."""
        return np.maximum(np.diff(self.time, prepend=0), 0) * self.is_repeat

    @cached_property
    def chances(self) -> Doubles:
        """For each row, the user's visits since its first purchase."""
        return self.sums(self.later * ~self.is_repeat)

    @cached_property
    def visit_gaps(self) -> Doubles:
        """Each user's mean time between visits; 0 for a user of one."""
        user, span = self.rows.user[self.row], np.zeros(self.rows.n_users)
        first, last = self.later == self.visits[user] - 1, self.later == 0
        span[user[last]] = self.time[last]
        span[user[first]] -= self.time[first]
        return span / np.maximum(self.visits - 1, 1)


@dataclass(frozen=True, eq=False)
class Habits(Stored):
    tag = "blend.habits"

    repeats: bool
    """Lists may hold what was bought before. Otherwise only carts and views come back."""
    has_kinds: bool
    usual_gap: float
    of_items: dict[str, Floats]

    @classmethod
    def fit(cls, crowd: Crowd, repeats: bool, has_kinds: bool) -> Habits:
        of_sample = _Purchases.of(crowd.sample)
        gaps = of_sample.visit_gaps[of_sample.visit_gaps > 0]
        usual_gap = float(np.median(gaps)) if len(gaps) else 1.0
        groups = crowd.spread.map(_Purchases.of) if crowd.spread else OneGroup(of_sample)
        sums = groups.sum(lambda bought: bought.item_sums(usual_gap))

        def ratio(total: Doubles, among: Doubles | Longs) -> Doubles:
            """Shrunk to that of all items."""
            usual = total.sum() / max(among.sum(), 1)
            return (total + _SHRINKAGE * usual) / (among + _SHRINKAGE)

        of_items = {}
        if repeats:
            of_items = {
                "repeat rate": np.log(1e-3 + ratio(sums["repeats"], sums["chances"])),
                "repeat buyers": np.log(1e-2 + ratio(sums["repeaters"], sums["returners"])),
                "item's gap": ratio(sums["log gaps"], sums["repeats"]),
            }
        if has_kinds:
            of_items["conversion"] = np.log(1e-3 + ratio(sums["likes"], crowd.item_sizes))
        of_items = {name: values.astype(np.float32) for name, values in of_items.items()}
        return cls(repeats, has_kinds, usual_gap, of_items)

    def own_items(self, history: History) -> SparseScores:
        """A rough order of each user's own items, to retrieve candidates by."""
        score = history.weak / np.sqrt(1 + ages(history))
        if self.repeats:
            bought = _Purchases.of(history)
            faded = bought.sums((1.0 + bought.later) ** -0.5)
            score += faded * np.exp(self.of_items["repeat rate"][history.item] / 2 + 1)
        return SparseScores.of_own_rows(history, score.astype(np.float32))

    def of_pairs(self, history: History, items: Codes) -> Iterator[Feature]:
        keys = np.append(history.user.astype(np.int64) * history.n_items + history.item, -1)
        wanted = np.arange(len(items))[:, None] * history.n_items + items
        row = np.searchsorted(keys[:-1], wanted)
        row[keys[row] != wanted] = -1
        for name, of_item in self.of_items.items():
            yield name, of_item[items]
        of_rows = [*self._of_kinds(history)] if self.has_kinds else []
        if self.repeats:
            bought = _Purchases.of(history)
            of_users = dict(self._of_users(history, bought))
            yield from ((name, values[:, None]) for name, values in of_users.items())
            of_rows += (
                (name, values * history.liked)
                for name, values in self._of_purchases(history, bought, of_users)
            )
        for name, values in of_rows:
            yield name, np.append(values, 0).astype(np.float32)[row]

    def _of_users(self, history: History, bought: _Purchases) -> Iterator[Feature]:
        def by_user(values: np.ndarray) -> Doubles:
            return np.bincount(history.user, values, history.n_users).astype(np.float64)

        again, chances = by_user(bought.sums(bought.is_repeat)), by_user(bought.chances)
        yield "user's visits", np.log1p(bought.visits)
        yield "user's basket", np.log1p(by_user(bought.sums()) / np.maximum(bought.visits, 1))
        yield "user's repeat rate", np.log((again + 0.5) / (chances + 5))
        yield (
            "user's gap",
            np.log(0.1 + np.where(bought.visits > 1, bought.visit_gaps / self.usual_gap, 1)),
        )

    def _of_purchases(
        self, history: History, bought: _Purchases, of_users: dict[str, np.ndarray]
    ) -> Iterator[Feature]:
        user, times = history.user, bought.sums()
        age = self._ages(history.now[user[bought.row]], bought.time)
        visits_ago, since = (bought.sums(one * bought.is_last) for one in (bought.later, age))
        yield "bought before", np.ones(len(history))
        yield "frequency", np.log(np.maximum(history.logged().frequency, 1))
        yield "share of visits", np.log((times + 0.2) / (bought.visits[user] + 2))
        yield "share of chances", np.log((np.maximum(times, 1) - 0.7) / (bought.chances + 2))
        yield "quantity", np.log1p(history.count / np.maximum(times, 1))
        yield "visits ago", np.log1p(visits_ago)
        yield "on the last visit", visits_ago == 0
        yield "on the visit before", bought.sums(bought.later == 1)
        yield "time ago", np.log(0.1 + since)
        for half_life in _HALF_LIVES_IN_VISITS:
            yield (
                f"faded by {half_life} visits",
                np.log1p(3 * bought.sums(0.5 ** (bought.later / half_life))),
            )
        for half_life in _HALF_LIVES_IN_GAPS:
            yield f"faded by {half_life} gaps", np.log1p(3 * bought.sums(0.5 ** (age / half_life)))

        # The item's usual gap counts as one of the user's own.
        gaps, usual = (
            np.log(0.1 + bought.gaps / self.usual_gap),
            self.of_items["item's gap"][history.item],
        )
        gap = (bought.sums(gaps * bought.is_repeat) + usual) / np.maximum(times, 1)
        strays = bought.sums((gaps - gap[bought.row]) ** 2 * bought.is_repeat)
        due = np.log(0.1 + since) - gap
        regularity = -np.log((strays + 1) / np.maximum(times, 1))
        yield "due", np.clip(due, -3, 3)
        yield "far from due", np.minimum(np.abs(due), 3)
        yield "regularity", regularity
        yield "regular and due", regularity * np.exp(-(due**2))
        # Again for own items alone, as they weigh differently there.
        yield "own repeat rate", self.of_items["repeat rate"][history.item]
        yield "own user's repeat rate", of_users["user's repeat rate"][user]

    def _of_kinds(self, history: History) -> Iterator[Feature]:
        rows = history.logged()
        assert rows.log is not None
        row = rows.per_event(np.arange(len(rows)))
        kind = rows.log.columns().get("kind", np.zeros(len(row), np.int8))
        last = {one: np.full(len(rows), -1) for one in (PURCHASE, CART, REMOVE)}
        for one, position in last.items():
            position[row[kind == one]] = np.flatnonzero(kind == one)
        in_cart = last[CART] > np.maximum(last[PURCHASE], last[REMOVE])
        time_ago = np.log(0.1 + self._ages(history.now[rows.user], rows.time))
        yield "only looked at", rows.weak
        yield "views", np.log1p(np.bincount(row, kind == VIEW, len(rows)))
        yield "in the cart", in_cart
        yield "put back", last[REMOVE] > np.maximum(last[PURCHASE], last[CART])
        yield "looked at ago", time_ago * rows.weak
        yield "carted ago", time_ago * in_cart
        yield "items looked at since", np.log1p(ages(rows)) * rows.weak

    def _ages(self, now: Longs, time: Longs) -> Doubles:
        """An event with no time is taken to be of now."""
        return np.where(time == NO_TIME, 0, np.maximum(now - time, 0)) / self.usual_gap
