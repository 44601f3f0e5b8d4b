"""A linear filter on the graph of users and items (after GF-CF, Shen et al. 2021, and ChebyCF):

    P = R'R,   R_ui = x_ui / sqrt(size_u ** activity size_i)
    link(i, j) = f(P)_ij size_i ** (0.5 - alpha) size_j ** (0.5 - beta)

f leaves the small eigenvalues as they are, and flattens the leading ones as a ridge regression
would, so that a broad taste is not counted again for each of a user's items. So f(P) is the sparse
P less a low-rank part. It is kept only at each item's strongest entries of P, and nothing costs
items x items. A user's score for j adds up the links from their items: a new one needs no training.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from pydantic import Field
from scipy import sparse

from recsys.compute.spectrum import leading_eigenpairs
from recsys.core.arrays import Codes, Floats
from recsys.data.crowd import Crowd
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.models.base import Context, Range, RankerSettings, SearchSpace
from recsys.models.common.links import LinkScorer, link_bytes, links_through_users
from recsys.models.common.nearest_users import NearestUsers
from recsys.models.common.weights import damped_by_size, padded_item_sizes, strengths
from recsys.scoring.dense import ItemVectors
from recsys.scoring.sparse import SparseScores

_REACH = 500
_FEWEST_FACTORS, _MOST_FACTORS = 8, 160
_MOST_NUMBERS = 32_000_000  # in all the items' vectors, so a huge catalogue has shorter ones
_STEPPING_STONES = 30


class GraphFilter(RankerSettings):
    """Items that share users with the user's items, beyond what broad tastes account for."""

    name = "graph-filter"
    scales_with_rows = True
    adds_up = True

    alpha: float = Field(0.75, ge=0, le=2)
    """The higher, the less that very common history items count."""
    beta: float = Field(0.17, ge=0, le=2)
    """The higher, the more that popular items are held back."""
    activity: float = Field(0.55, ge=0, le=2)
    """The higher, the less that very active users count."""
    factors: int | None = Field(None, ge=1, le=2048)
    """How many broad tastes are flattened. By default it grows with the variety of the choices."""
    regularization: float = Field(0.5, ge=0)
    """The ridge penalty, over the last factor's eigenvalue. The higher, the less is flattened."""
    neighbours: int = Field(300, ge=1)
    """The most links kept for each item."""
    recency: float = Field(0.3, ge=0, le=3)
    """How much more a user's newer rows count; 0 counts all alike."""

    def fit(self, data: Interactions, context: Context) -> "GraphScorer":
        crowd = context.crowd(data)
        size = padded_item_sizes(crowd)
        links = self._first_order(crowd, size)
        values, tastes = leading_eigenpairs(
            crowd.groups.map(partial(self._normalised, size)),
            data.n_items,
            self._factors(crowd),
            context.seed,
        )

        last = values[-1:]
        excess = values * (values - last) / (values + self.regularization * last)
        as_source, as_target = (size[:, None] ** (0.5 - one) for one in (self.alpha, self.beta))
        sources = np.asarray(tastes * as_source * excess, np.float32)
        low_rank = ItemVectors(tastes * as_target).scores(sources)
        source = np.repeat(np.arange(data.n_items, dtype=np.int32), np.diff(links.indptr))
        links.data -= low_rank.at(source, links.indices)
        return GraphScorer(links, self.recency, tastes, as_source[:, 0], NearestUsers.of(data))

    def search_space(self, data: Interactions) -> SearchSpace:
        space: SearchSpace = {
            "beta": Range(0.0, 0.45, log=False),
            "regularization": Range(0.15, 3.0),
            "alpha": Range(0.5, 0.9, log=False),
        }
        return space | ({"recency": Range(0.0, 1.0, log=False)} if data.has_times else {})

    def memory_needed(self, data: Interactions) -> int:
        vectors = 12 * (self._factors(data) + 16) * data.n_items + 256 * data.n_users
        return link_bytes(data, self.neighbours) + vectors

    def _first_order(self, crowd: Crowd, size: Floats) -> sparse.csr_array:
        def weigh(rows: Interactions) -> tuple[Floats, Floats]:
            return damped_by_size(rows, size, self.alpha, self.beta, self.activity)

        any_distance = np.ones(2 * _REACH + 1, np.float32)
        return links_through_users(crowd, weigh, any_distance, self.neighbours)

    def _normalised(self, size: Floats, rows: Interactions) -> sparse.csr_array:
        """R in the equation."""
        say = rows.user_sizes.astype(np.float32) ** -self.activity * _share_within_reach(rows)
        entries = strengths(rows)
        entries *= np.sqrt(say[rows.user] / size[rows.item])
        return rows.matrix(entries)

    def _factors(self, data: Interactions | Crowd) -> int:
        # Two rows taken at random have the same item once in `variety` times.
        variety = len(data) ** 2 / np.square(data.item_sizes, dtype=np.float64).sum()
        most = np.clip(_MOST_NUMBERS // data.n_items, _FEWEST_FACTORS, _MOST_FACTORS)
        return self.factors or int(min(variety**0.6 / 2 + 1, most))


@dataclass(frozen=True, eq=False)
class GraphScorer(LinkScorer):
    tag = "graph-filter"

    tastes: Floats
    """Items x factors: the leading eigenvectors of P."""
    damping: Floats
    """What each item counts for in a history."""
    nearest: NearestUsers

    def aspects(self, history: History, user: Codes, item: Codes) -> dict[str, Floats]:
        """What the sum of links hides. Each tells little alone, but together they add much."""
        linked = self.scores(history)
        best = linked.top(_STEPPING_STONES, history, np.ones(history.n_items, bool))
        stones = best.matrix(history.n_items)
        own = history.matrix(linked.weights.data * self.damping[history.item])
        direction = linked.weights @ self._items.directions
        direction /= np.maximum(np.linalg.norm(direction, axis=1, keepdims=True), 1e-9)
        return {
            "strongest link": linked.largest_terms(user, item),
            "second step": SparseScores(stones, self.links).at(user, item),
            "taste": self._items.scores(own @ self.tastes).at(user, item),
            "direction": self._items.unit.scores(direction).at(user, item),
        } | self.nearest.votes(history, self.recency, user, item)

    @cached_property
    def _items(self) -> ItemVectors:
        return ItemVectors(self.tastes)


def _share_within_reach(data: Interactions) -> Floats:
    """Of each user's pairs of rows. The low-rank part must not take away what was never linked."""
    beyond = np.maximum(1 - _REACH / data.user_sizes, 0)
    return (1 - beyond**2).astype(np.float32)
