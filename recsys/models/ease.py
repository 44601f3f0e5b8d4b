"""Each item is a ridge regression on all the others (EASE, Steck 2019):

    B = argmin |X - XB|^2 + regularization |B|^2 with diag(B) = 0,   score = history @ B

It is solved exactly over items or over users, whichever are fewer. Where both are too many, the
most chosen items are solved exactly and the rest to first order. A new user needs no training.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field
from scipy import sparse

from recsys.compute.gram import inverse_gram, inverse_gram_of_columns
from recsys.compute.groups import Lines
from recsys.compute.parallel import map_chunks
from recsys.core.arrays import Codes, Floats
from recsys.data.crowd import Crowd
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.models.base import Context, Range, RankerSettings, Scorer, SearchSpace
from recsys.models.common.links import (
    LinkScorer,
    gathered,
    link_bytes,
    links_through_users,
    strongest_in_rows,
)
from recsys.models.common.weights import history_weights, strengths
from recsys.scoring.blocks import BlockScores

_TAIL_LINKS = 100
_TAIL_REACH = 250
# To first order, what several of a user's items say alike is counted once for each of them.
_TAIL_DISCOUNT = 0.4
_CHUNK = 256


class Ease(RankerSettings):
    """A linear model of which items go with which."""

    name = "ease"
    scales_with_rows = True
    adds_up = True

    regularization: float | None = Field(None, gt=0)
    """The ridge penalty. By default it grows with the size of the data."""
    recency: float = Field(0.3, ge=0, le=3)
    """How much more a user's newer rows count; 0 counts all alike."""
    exact_size: int | None = Field(None, ge=1, le=40_000)
    """The side of the largest matrix to invert. By default 2,000 to 10,000, by the data's size."""
    neighbours: int = Field(600, ge=1)
    """The most weights kept for each item, unless it is solved over users."""

    def fit(self, data: Interactions, context: Context) -> Scorer:
        crowd = context.crowd(data)
        penalty = self.regularization or _usual_penalty(crowd)
        if not crowd.spread and self._over_users(data):
            return _solve_over_users(data.matrix(strengths(data)), penalty, self.recency)
        links = _solve_over_items(crowd, penalty, self._side(crowd), self.neighbours)
        return LinkScorer(links, self.recency)

    def search_space(self, data: Interactions) -> SearchSpace:
        usual = _usual_penalty(data)
        space: SearchSpace = {"regularization": Range(usual / 5, usual * 5)}
        return space | ({"recency": Range(0.0, 1.0, log=False)} if data.has_times else {})

    def memory_needed(self, data: Interactions) -> int:
        if self._over_users(data):
            return 12 * data.n_users**2 + 40 * len(data)
        head = self._side(data)
        return 8 * head**2 + 32 * head * self.neighbours + 2 * link_bytes(data, _TAIL_LINKS)

    def _side(self, data: Interactions | Crowd) -> int:
        # Inverting takes side ** 3 steps, so this keeps the time in proportion to the rows.
        usual = int(np.clip(45 * len(data) ** (1 / 3), 2000, 10_000))
        return min(self.exact_size or usual, data.n_items)

    def _over_users(self, data: Interactions) -> bool:
        return data.n_users < self._side(data)


def _usual_penalty(data: Interactions | Crowd) -> float:
    return float(max(len(data) ** 0.5 / 2, 100))


def _solve_over_items(
    crowd: Crowd, penalty: float, head_size: int, neighbours: int
) -> sparse.csr_array:
    n_items = crowd.n_items
    squares = crowd.sum(lambda rows: np.bincount(rows.item, strengths(rows) ** 2, n_items))
    head = np.sort(np.argsort(-squares, kind="stable")[:head_size]).astype(np.int32)
    in_tail = np.ones(n_items, bool)
    in_tail[head] = False

    def of_head(rows: Interactions) -> Lines:
        strength = strengths(rows)
        # Tail items are taken as unshared noise, which only makes their users' rows less telling.
        noise = np.bincount(rows.user, strength**2 * in_tail[rows.item], rows.n_users)
        trust = np.sqrt(penalty / (penalty + noise)).astype(np.float32)
        return Lines.of(rows.matrix(strength * trust[rows.user])[:, head])

    visits = crowd.visits(head_size)[head]
    inverse = inverse_gram_of_columns(crowd.groups.map(of_head), visits, penalty)
    scale = np.float32(-1) / inverse.diagonal()
    np.fill_diagonal(inverse, 0)
    keep, square = min(neighbours, head_size), (head_size, head_size)
    exact = gathered(lambda a, b: strongest_in_rows(inverse[a:b] * scale, keep), square, _CHUNK)
    if head_size == n_items:
        return exact
    exact = exact.tocoo()
    exact = sparse.csr_array((exact.data, (head[exact.row], head[exact.col])), (n_items, n_items))

    def weigh(rows: Interactions) -> tuple[Floats, Floats]:
        strength = strengths(rows)
        user_squares = np.bincount(rows.user, strength**2, rows.n_users)
        leaving = strength * (penalty / (penalty + user_squares)).astype(np.float32)[rows.user]
        leaving *= (_TAIL_DISCOUNT / (penalty + squares)).astype(np.float32)[rows.item]
        return leaving, strength

    reach = np.ones(2 * _TAIL_REACH + 1, np.float32)
    rough = links_through_users(crowd, weigh, reach, _TAIL_LINKS)
    rough.data *= np.repeat(in_tail, np.diff(rough.indptr)) | in_tail[rough.indices]
    return exact + rough


def _solve_over_users(rows: sparse.csr_array, penalty: float, recency: float) -> "EaseOverUsers":
    """By Woodbury's identity B(i, j) = x_i' K x_j / (1 - x_j' K x_j), K = (XX' + penalty I)^-1."""
    inverse, columns = inverse_gram(rows, penalty), rows.T.tocsr()

    def leverage(start: int, stop: int) -> Floats:
        some = columns[start:stop]
        return np.asarray(some.multiply(some @ inverse).sum(axis=1), np.float32)

    leverages = np.concatenate(map_chunks(leverage, columns.shape[0], 4 * _CHUNK))
    gain = (1 / np.maximum(1 - leverages, 1e-3)).astype(np.float32)
    return EaseOverUsers(columns, inverse, gain, recency)


@dataclass(frozen=True, eq=False)
class EaseOverUsers(Scorer):
    tag = "ease-over-users"

    columns: sparse.csr_array
    """Items x training users."""
    inverse: Floats
    gain: Floats
    recency: float

    def scores(self, history: History) -> BlockScores:
        return self._scores(history.matrix(history_weights(history, self.recency)))

    def similarity(self, items: Codes) -> BlockScores:
        return self._scores(self._identity[items])

    def spread(self, weights: sparse.csr_array) -> Floats:
        """Items x rows of `weights`: the scores before each item's gain."""
        overlap = (weights @ self.columns).toarray()
        return np.asarray(self.columns @ (self.inverse @ overlap.T), np.float32)

    def _scores(self, weights: sparse.csr_array) -> BlockScores:
        def block(start: int, stop: int) -> Floats:
            return self.spread(weights[start:stop]).T * self.gain

        return BlockScores(block, weights, lambda items: self.spread(self._identity[items]).T)

    @cached_property
    def _identity(self) -> sparse.csr_array:
        return sparse.eye_array(len(self.gain), dtype=np.float32, format="csr")
