"""Deep matrix factorisation (Xue et al. 2017):

    score(u, i) = cosine(user_tower(row u of the ratings), item_tower(column i))

Each tower is a perceptron whose first layer reads the sparse row or column. Where the paper takes
a cross-entropy of the clipped cosine, each of a user's items here competes in a softmax with a
sample of the catalogue, and a higher rating weighs more.

Every user, new or not, is scored from their history. An unknown item has no score.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import sparse

from recsys.compute.parallel import one_blas_thread
from recsys.core.arrays import Codes, Floats
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.data.rows import Rows
from recsys.models.base import Context, Range, Scorer, SearchSpace
from recsys.models.deep.perceptron import Perceptron
from recsys.models.deep.settings import DeepSettings
from recsys.scoring.dense import DenseScores, ItemVectors

# A step hides its own users from the item tower, so it must leave most of them out.
_FEWEST_STEPS = 8
# A step reads whole columns, so only a bound on an epoch's steps keeps its cost linear.
_MOST_STEPS = 256
_LOWEST_INPUT = 0.2


class DeepMf(DeepSettings):
    """Two neural towers over a user's and an item's ratings, compared by cosine."""

    name = "deep-mf"

    layers: list[Annotated[int, Field(ge=1, le=4096)]] = Field([128], min_length=1, max_length=8)
    """The widths of each tower's hidden layers."""
    epochs: int = Field(40, ge=1)
    """The most passes over the users."""
    learning_rate: float = Field(0.003, gt=0, le=100)
    """The size of each step (Adam)."""
    batch_size: int = Field(64, ge=1)
    """The users in one step, moved where needed so that an epoch has 8 to 256 steps."""
    negatives: int = Field(1024, ge=32)
    """About how many items are sampled in each step for the users' own items to compete with."""
    temperature: float = Field(0.12, ge=0.01, le=10)
    """Divides the cosines in the softmax; lower fits the training data more sharply."""
    dropout: float = Field(0.5, ge=0.01, le=0.99)
    """The share of ratings that each step hides from the towers, and learns to predict."""
    patience: int = Field(8, ge=1)
    """How many epochs with no gain on validation end the training."""

    def fit_with_torch(self, data: Interactions, context: Context) -> Scorer:
        from recsys.models.deep.deep_mf_network import DeepMfNetwork
        from recsys.models.deep.loop import train_network

        return train_network(DeepMfNetwork(self, data, context), self, context)

    def search_space(self, data: Interactions) -> SearchSpace:
        return {
            "temperature": Range(0.07, 0.4),
            "dropout": Range(0.2, 0.8, log=False),
            "learning_rate": Range(0.001, 0.01),
            "factors": (32, 64, 128),
        }

    def users_a_step(self, data: Interactions) -> int:
        fewest, most = (math.ceil(data.n_users / steps) for steps in (_MOST_STEPS, _FEWEST_STEPS))
        return min(max(self.batch_size, fewest), most)

    def memory_needed(self, data: Interactions) -> int:
        # The first layers, their gradients, Adam's two moments and two snapshots.
        towers = 24 * self.layers[0] * (data.n_users + data.n_items)
        users = self.users_a_step(data)
        pairs = len(data) * users // data.n_users
        step = 16 * (users * min(self.negatives, data.n_items) + 2 * pairs * self.factors)
        return towers + step + 100 * len(data)


def tower_inputs(rows: Rows) -> sparse.csr_array:
    """Users x items: 1 for the top rating or a purchase, and a little for the lowest rating."""
    scale = rows.scale
    if scale is None or scale.high == scale.low:
        return rows.matrix()
    share = np.nan_to_num((scale.clip(rows.rating) - scale.low) / (scale.high - scale.low), nan=1)
    return rows.matrix(_LOWEST_INPUT + (1 - _LOWEST_INPUT) * share)


def damped(matrix: sparse.csr_array, power: float) -> sparse.csr_array:
    """Each row divided by this power of its length."""
    lengths = np.repeat(matrix.power(2).sum(axis=1) ** (power / 2), np.diff(matrix.indptr))
    return sparse.csr_array((matrix.data / lengths, matrix.indices, matrix.indptr), matrix.shape)


def tower_outputs(tower: Perceptron, inputs: sparse.csr_array) -> Floats:
    with one_blas_thread():
        return ItemVectors(tower(inputs)).unit.vectors


@dataclass(frozen=True, eq=False)
class DeepMfScorer(Scorer):
    tag = "deep-mf"

    user_tower: Perceptron
    item_vectors: Floats
    epochs: int = 0

    def scores(self, history: History) -> DenseScores:
        return self._items.scores(tower_outputs(self.user_tower, damped(tower_inputs(history), 1)))

    def similarity(self, items: Codes) -> DenseScores:
        return self._items.similarity(items)

    @cached_property
    def _items(self) -> ItemVectors:
        return ItemVectors(self.item_vectors)
