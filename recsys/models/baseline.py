"""Biases alone: rating(u, i) = mean + b_u + b_i, by alternating ridge regression (Koren 2010).

A new user's bias comes from their ratings. An unknown user or item has no bias.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field

from recsys.compute.parallel import kernel
from recsys.core.arrays import UNKNOWN, Codes, Doubles, Floats, Longs
from recsys.data.crowd import Crowd
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.data.rows import Rows
from recsys.models.base import Context, ModelSettings, Range, Scorer, SearchSpace
from recsys.scoring.shared import SharedScores


class Baseline(ModelSettings):
    """The mean rating, plus a bias for each user and each item."""

    name = "baseline"
    scales_with_rows = True
    adds_up = True
    predicts_ratings = True

    epochs: int = Field(5, ge=1)
    """Rounds of solving for the item biases and then the user biases."""
    user_bias_regularization: float = Field(10, ge=0)
    """Shrinks a user's bias as much as this many average ratings would."""
    item_bias_regularization: float = Field(10, ge=0)
    """Shrinks an item's bias as much as this many average ratings would."""

    def fit(self, data: Interactions, context: Context) -> "BaselineScorer":
        crowd, penalty = context.crowd(data), self.user_bias_regularization
        mean = mean_rating(crowd)
        # At first no user has a bias.
        scorer = BaselineScorer(mean, np.zeros(data.n_items, np.float32), np.inf)
        for _ in range(self.epochs):
            sums = crowd.sum(scorer.left_for_items)
            item_bias = _shrunk(sums, crowd.item_sizes, self.item_bias_regularization)
            scorer = BaselineScorer(mean, item_bias, penalty)
        return scorer

    def search_space(self, data: Interactions) -> SearchSpace:
        return {
            "item_bias_regularization": Range(1.0, 50.0),
            "user_bias_regularization": Range(1.0, 50.0),
        }


@dataclass(frozen=True, eq=False)
class BaselineScorer(Scorer):
    tag = "baseline"

    mean: float
    item_bias: Floats
    user_penalty: float

    def scores(self, history: History) -> SharedScores:
        return self._shared

    def predict(self, history: History, user: Codes, item: Codes, time: Longs) -> Floats:
        user_bias = _user_biases(history, self.mean, self.item_bias, self.user_penalty)
        return self.mean + user_bias[user] + np.where(item == UNKNOWN, 0, self.item_bias[item])

    def left_for_items(self, rows: Rows) -> Doubles:
        """For each item, the sum of what the mean and the users' biases leave unexplained."""
        user_bias = _user_biases(rows, self.mean, self.item_bias, self.user_penalty)
        sums = np.zeros(rows.n_items)
        _add_errors(rows.rating, self.mean, rows.user, user_bias, rows.item, sums)
        return sums

    @cached_property
    def _shared(self) -> SharedScores:
        return SharedScores(self.mean + self.item_bias)


def mean_rating(crowd: Crowd) -> float:
    return float(crowd.sum(lambda rows: rows.rating.sum(dtype=np.float64))) / len(crowd)


def _user_biases(rows: Rows, mean: float, item_bias: Floats, penalty: float) -> Floats:
    sums = np.zeros(rows.n_users)
    _add_errors(rows.rating, mean, rows.item, item_bias, rows.user, sums)
    return _shrunk(sums, rows.user_sizes, penalty)


def _shrunk(sums: Doubles, sizes: Longs, penalty: float) -> Floats:
    return (sums / np.maximum(sizes + penalty, 1)).astype(np.float32)


@kernel
def _add_errors(
    rating: Floats, mean: float, other: Codes, other_bias: Floats, own: Codes, sums: Doubles
) -> None:
    """For each user or each item, what the mean and the other side's biases leave unexplained."""
    for row in range(len(rating)):
        sums[own[row]] += rating[row] - np.float32(mean) - other_bias[other[row]]
