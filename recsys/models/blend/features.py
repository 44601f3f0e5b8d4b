"""The blend's features of a user and an item, besides its members' scores."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from recsys.core.arrays import Codes, Floats, Longs
from recsys.core.storage import Stored
from recsys.data.crowd import Crowd
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.data.rows import NO_TIME
from recsys.models.common.timeline import FadedSums, Timeline
from recsys.models.common.weights import ages, history_weights, strengths
from recsys.models.trending import TrendingScorer
from recsys.scoring.scores import Scores
from recsys.scoring.shared import SharedScores

Feature = tuple[str, np.ndarray]
"""A name, and users x places of values (or users x 1)."""

_HALF_LIVES = (0.003, 0.015, 0.07, 0.3, 100.0)
_RETRIEVAL_HALF_LIFE = 0.03
_RETRIEVAL_TICKS = 8
# An item's mean is shrunk as if it had so many more rows, all of them usual.
_PADDING = {"liked": 5, "audience": 3, "rating": 8, "stage": 3}


@dataclass(frozen=True, eq=False)
class BlendFeatures(Stored):
    tag = "blend.features"

    of_items: dict[str, Floats]
    """Each has a value for every item."""
    timeline: Timeline | None

    @classmethod
    def fit(cls, crowd: Crowd, by_time: bool) -> BlendFeatures:
        sizes, n_rows = crowd.item_sizes, len(crowd)
        means = crowd.sum(
            lambda rows: {name: one.sum(dtype=np.float64) for name, one in _opinions(rows)}
        )
        means = {name: float(total / n_rows) for name, total in means.items()}
        sums = crowd.sum(partial(_item_sums, means, by_time))
        of_items = {"size": np.log1p(sizes), "fans": np.log1p(sums.pop("fans"))}
        for name, padding in _PADDING.items():
            if (total := sums.get(name)) is not None:
                of_items[name] = (total - sizes * (total.sum() / n_rows)) / (sizes + padding)
        timeline = None
        if by_time:
            timeline = Timeline.of(crowd)
            amounts = timeline.amounts
            first_tick = amounts.indices[np.minimum(amounts.indptr[:-1], amounts.nnz - 1)]
            of_items["debut"] = np.where(sizes > 0, timeline.clock[first_tick], 1)
        return cls({name: value.astype(np.float32) for name, value in of_items.items()}, timeline)

    def trends(self, history: History) -> list[Scores]:
        """What was rising at the user's last visit, and what is rising now."""
        if self.timeline is None:
            return []
        # Users of nearby moments share one order, which is far quicker and retrieves as well.
        ends = self.timeline.ends[::-_RETRIEVAL_TICKS][::-1]
        return [
            self._trending.scores(replace(history, now=ends[np.maximum(place - 1, 0)]))
            for place in (np.searchsorted(ends, time, "right") for time in _moments(history))
        ]

    def of_pairs(self, history: History, items: Codes) -> Iterator[Feature]:
        recent = history_weights(history, 1.0)
        total = np.bincount(history.user, recent, history.n_users) + 1e-9

        def usual(of_row: Floats) -> Floats:
            sums = np.bincount(history.user, recent * of_row, history.n_users)
            return (sums / total).astype(np.float32)[:, None]

        strength = np.bincount(history.user, strengths(history), history.n_users)
        yield "user's size", np.log1p(strength)[:, None]
        for name, of_item in self.of_items.items():
            if name == "debut":
                continue
            own, theirs = of_item[items], usual(of_item[history.item])
            yield name, own
            if name in ("size", "audience", "stage"):
                yield f"{name} unlike the user's", np.abs(own - theirs)
            if name in ("size", "rating"):
                yield f"user's usual {name}", theirs
        if self.timeline is None:
            return

        clock = np.concatenate([[0], self.timeline.clock]).astype(np.float32)
        ticks = [self.timeline.tick(time) for time in _moments(history)]
        last, now = (clock[tick + 1, None] for tick in ticks)
        # An item that has yet to appear is no different from one that never does.
        debut = np.minimum(self.of_items["debut"][items], now)
        for moment, tick, share in zip(("last", "now"), ticks, (last, now), strict=True):
            sums = self._faded.at(items.ravel(), np.repeat(tick, items.shape[1]))
            sums = np.log(np.float32(0.3) + sums)
            for column, half_life in enumerate(_HALF_LIVES):
                yield f"trend {half_life} {moment}", sums[:, column].reshape(items.shape)
            yield f"age {moment}", np.log(0.01 + np.maximum(share - debut, 0))
        yield "absence", np.log(0.003 + now - last)
        yield "unknown at the last visit", debut > last + 0.002
        own_debut = self.of_items["debut"][history.item]
        own_clock = clock[self.timeline.tick(history.time) + 1]
        yield "debut unlike the user's", np.abs(debut - usual(own_debut))
        yield "user's usual age", usual(np.log(0.01 + np.maximum(own_clock - own_debut, 0)))
        yield "user's pace", np.log(0.003 + np.maximum(last - usual(own_clock), 0))

    @cached_property
    def popular(self) -> SharedScores:
        return SharedScores(self.of_items["fans"])

    @cached_property
    def _faded(self) -> FadedSums:
        assert self.timeline is not None
        return self.timeline.faded(*_HALF_LIVES)

    @cached_property
    def _trending(self) -> TrendingScorer:
        assert self.timeline is not None
        return TrendingScorer(self.timeline, _RETRIEVAL_HALF_LIFE)


def _opinions(rows: Interactions) -> Iterator[Feature]:
    """Of each row, from 0 to 1."""
    yield "liked", rows.liked
    if (scale := rows.scale) and scale.high > scale.low:
        rating = np.where(rows.rated, rows.rating, scale.liked)
        yield "rating", (rating - scale.low) / (scale.high - scale.low)


def _item_sums(means: dict[str, float], by_time: bool, rows: Interactions) -> dict[str, np.ndarray]:
    def by_item(values: np.ndarray) -> np.ndarray:
        return np.bincount(rows.item, values, rows.n_items)

    sums = {"fans": by_item(strengths(rows) * ~rows.weak)}
    sums["audience"] = by_item(np.log1p(rows.user_sizes)[rows.user])
    for name, values in _opinions(rows):
        values = values - means[name]
        habit = np.bincount(rows.user, values, rows.n_users) / (rows.user_sizes + 5)
        sums[name] = by_item(values - habit[rows.user])
    if by_time:
        sums["stage"] = by_item(np.log(rows.user_sizes[rows.user] - ages(rows)))
    return sums


def _moments(history: History) -> tuple[Longs, Longs]:
    """Each user's last visit, and now. A user with no times is taken to be here now."""
    last = np.where(history.last_times == NO_TIME, history.now, history.last_times)
    return np.minimum(last, history.now), history.now
