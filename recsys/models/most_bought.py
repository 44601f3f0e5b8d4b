"""Each user's own items: score(u, i) = the number of visits on which u bought i.

Among equals the latest comes first. It learns nothing, and is the yardstick where repeats count.
"""

from dataclasses import dataclass

import numpy as np

from recsys.core.arrays import Bools
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.models.base import Context, ModelSettings, Scorer
from recsys.models.common.weights import ages
from recsys.scoring.sparse import SparseScores


class MostBought(ModelSettings):
    """The items that the user has bought most often."""

    name = "most-bought"
    scales_with_rows = True
    adds_up = True

    @property
    def knows_repeats(self) -> bool:
        return True

    def fit(self, data: Interactions, context: Context) -> "MostBoughtScorer":
        return MostBoughtScorer()


@dataclass(frozen=True, eq=False)
class MostBoughtScorer(Scorer):
    tag = "most-bought"

    def scores(self, history: History) -> SparseScores:
        return by_visits(history, history.liked)


def by_visits(history: History, among: Bools) -> SparseScores:
    score = (history.frequency + np.float32(0.9) / (1 + ages(history))) * among
    return SparseScores.of_own_rows(history, score)
