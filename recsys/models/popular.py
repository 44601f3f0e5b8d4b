"""The same list for everyone: score(i) = the number of users who liked or bought i.

Each user's other ratings count for a thousandth, so they only break ties.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys.core.arrays import Floats, Longs
from recsys.data.bots import by_people
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.models.base import Context, ModelSettings, Scorer
from recsys.scoring.shared import SharedScores


class Popular(ModelSettings):
    """The items that most users liked or bought."""

    name = "popular"
    scales_with_rows = True
    adds_up = True

    def fit(self, data: Interactions, context: Context) -> "PopularScorer":
        return PopularScorer(popularity_of(*context.crowd(data).sum(fans_and_sizes)))


def popularity(data: Interactions) -> Floats:
    return popularity_of(*fans_and_sizes(data.select(by_people(data))))


def fans_and_sizes(data: Interactions) -> tuple[Longs, Longs]:
    fans = np.ones(data.n_users, np.int32) @ data.matrix(data.liked.astype(np.int32))
    return fans, data.item_sizes


def popularity_of(fans: Longs, sizes: Longs) -> Floats:
    return (fans + (sizes - fans) / 1000).astype(np.float32)


@dataclass(frozen=True, eq=False)
class PopularScorer(Scorer):
    tag = "popular"

    fans: Floats

    def scores(self, history: History) -> SharedScores:
        return self._shared

    @cached_property
    def _shared(self) -> SharedScores:
        return SharedScores(self.fans)
