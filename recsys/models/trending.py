"""What is rising now: score(i) = sum over its rows so far of strength x 0.5 ** (age / half_life).

Age is measured in rows: the share of all the data that has come in since. Everyone whose list is
for the same moment gets the same order. Without times it is plain popularity.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field

from recsys.core.arrays import UNKNOWN, Bools, Codes, Floats
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.models.base import Context, ModelSettings, Range, Scorer, SearchSpace
from recsys.models.common.timeline import FadedSums, Timeline
from recsys.scoring.scores import Lists
from recsys.scoring.top_n import select_from_order

_HALF_LIVES = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003)
_TRIAL_MOMENTS = (0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95)
_TRIAL_HORIZON = 0.05
_TRIAL_LENGTH = 30


class Trending(ModelSettings):
    """The items that were liked or bought most of late."""

    name = "trending"
    scales_with_rows = True
    adds_up = True

    half_life: float | None = Field(None, ge=0.0001, le=100)
    """A row counts half once this share of all rows has come after it. By default, the one that
    best foretold the data's own later rows."""

    def fit(self, data: Interactions, context: Context) -> "TrendingScorer":
        timeline = Timeline.of(context.crowd(data))
        return TrendingScorer(timeline, self.half_life or _best_half_life(timeline))

    def search_space(self, data: Interactions) -> SearchSpace:
        return {"half_life": Range(0.002, 1.0)} if data.has_times else {}

    def memory_needed(self, data: Interactions) -> int:
        return 48 * len(data)


def _best_half_life(timeline: Timeline) -> float:
    faded = timeline.faded(*_HALF_LIVES)
    items = np.arange(timeline.amounts.shape[0], dtype=np.int32)
    length = min(_TRIAL_LENGTH, len(items))
    discount = 1 / np.log2(np.arange(length) + 2)
    foretold = np.zeros(len(_HALF_LIVES))
    for moment in _TRIAL_MOMENTS:
        start, stop = np.searchsorted(timeline.clock, [moment, moment + _TRIAL_HORIZON], "right")
        coming = timeline.amounts[:, start:stop].sum(axis=1)
        for n, score in enumerate(faded.at(items, np.full_like(items, start - 1)).T):
            foretold[n] += coming[_best_first(score, length)[:length]] @ discount
    return _HALF_LIVES[int(foretold.argmax())]


def _best_first(score: Floats, length: int) -> Codes:
    """The positions of the `length` highest scores, and of any that tie with them."""
    floor = np.partition(score, -length)[-length] if length < len(score) else -np.inf
    best = np.flatnonzero(score >= floor)
    return best[np.argsort(-score[best], kind="stable")].astype(np.int32)


@dataclass(frozen=True, eq=False)
class TrendingScorer(Scorer):
    tag = "trending"

    timeline: Timeline
    half_life: float

    def scores(self, history: History) -> "_TrendingScores":
        return _TrendingScores(self, self.timeline.tick(history.now))

    @cached_property
    def faded(self) -> FadedSums:
        return self.timeline.faded(self.half_life)

    @cached_property
    def by_peak(self) -> tuple[Codes, Floats]:
        """The items by the highest score that they ever had, and those scores."""
        peak = self.timeline.amounts.copy()
        peak.data = self.faded.running[:, 0]
        highest = peak.max(axis=1).toarray()
        order = np.argsort(-highest, kind="stable").astype(np.int32)
        return order, highest[order]

    @cached_property
    def leaders(self) -> dict[int, tuple[Codes, Floats]]:
        """By tick, the longest list of all items' best, and their scores, that has been made."""
        return {}


@dataclass(frozen=True)
class _TrendingScores:
    model: TrendingScorer
    tick: Codes

    def top(self, length: int, seen: History, allowed: Bools) -> Lists:
        lists = Lists.empty(seen.n_users, length)
        order, peak = self.model.by_peak
        known = self.model.leaders
        if not allowed.all():
            known = {}
            places = np.flatnonzero(allowed.take(order))
            order, peak = order[places], peak[places]
        by_tick = np.argsort(self.tick, kind="stable").astype(np.int32)
        ticks, starts = np.unique(self.tick[by_tick], return_index=True)
        score = np.empty(len(allowed), np.float32)
        for tick, users in zip(ticks, np.split(by_tick, starts[1:]), strict=False):
            own = seen.take(users)
            count = min(length + own.user_sizes.max(), len(order))
            found = known.get(tick)
            if found is None or len(found[0]) < count:
                best = self._best_at(order, peak, tick, count, score)[:count]
                found = known[tick] = best, score[best]
            best = found[0][:count]
            score[best] = found[1][:count]
            some = Lists.empty(len(users), length)
            select_from_order(best, score, own.indptr, own.item, some.item, some.score)
            lists.item[users], lists.score[users] = some.item, some.score
        return lists

    def at(self, user: Codes, item: Codes) -> Floats:
        return self.model.faded.at(item, self.tick[user])[:, 0]

    def because(self, history: History, items: Codes) -> Codes:
        return np.full_like(items, UNKNOWN)

    def _best_at(self, order: Codes, peak: Floats, tick: int, count: int, score: Floats) -> Codes:
        """The best items at a tick, with their scores put in `score`.

        An item whose peak is below the last one's score need not be looked at.
        """
        looked_at = 8 * count
        while True:
            items = np.sort(order[:looked_at])
            score[items] = self.model.faded.at(items, np.full_like(items, tick))[:, 0]
            best = items[_best_first(score[items], count)]
            if looked_at >= len(order) or peak[looked_at] < score[best[-1]]:
                return best
            looked_at = max(int(np.count_nonzero(peak >= score[best[-1]])), looked_at + 1)
