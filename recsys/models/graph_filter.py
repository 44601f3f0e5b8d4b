"""A linear filter on the graph of users and items (after GF-CF, Shen et al. 2021, and ChebyCF):

    P = R'R,   R_ui = x_ui / sqrt(size_u ** activity size_i)
    link(i, j) = f(P)_ij size_i ** (0.5 - alpha) size_j ** (0.5 - beta)

f leaves the small eigenvalues as they are, and flattens the leading ones as a ridge regression
would, so that a broad taste is not counted again for each of a user's items. So f(P) is the sparse
P less a low-rank part. It is kept only at each item's strongest entries of P, and nothing costs
items x items. A user's score for j adds up the links from their items: a new one needs no training.
"""

import numpy as np
from pydantic import Field

from recsys.compute.spectrum import leading_eigenpairs
from recsys.core.arrays import Floats
from recsys.data.interactions import Interactions
from recsys.models.base import Context, Range, RankerSettings, SearchSpace
from recsys.models.common.links import LinkScorer, allowances, link_bytes, links_through_users
from recsys.models.common.weights import damped_by_item_size, padded_item_sizes, strengths
from recsys.scoring.dense import ItemVectors

_REACH = 500
_MOST_FACTORS = 160


class GraphFilter(RankerSettings):
    """Items that share users with the user's items, beyond what broad tastes account for."""

    name = "graph-filter"
    scales_with_rows = True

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

    def fit(self, data: Interactions, context: Context) -> LinkScorer:
        say = data.user_sizes.astype(np.float32) ** -self.activity
        leaving, arriving = damped_by_item_size(data, self.alpha, self.beta)
        arriving *= say[data.user]
        any_distance, keep = np.ones(2 * _REACH + 1, np.float32), allowances(data, self.neighbours)
        links = links_through_users(data, leaving, arriving, any_distance, keep)
        del leaving, arriving

        sources, targets = self._excess(data, say * _share_within_reach(data), context.seed)
        source = np.repeat(np.arange(data.n_items, dtype=np.int32), np.diff(links.indptr))
        links.data -= ItemVectors(targets).scores(sources).at(source, links.indices)
        return LinkScorer(links, self.recency)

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

    def _excess(self, data: Interactions, say: Floats, seed: int) -> tuple[Floats, Floats]:
        """A vector for each item as a source and as a target. Their products are what f removes."""
        entries = strengths(data)
        size = padded_item_sizes(data, entries)
        entries *= np.sqrt(say[data.user] / size[data.item])
        values, vectors = leading_eigenpairs(data.matrix(entries), self._factors(data), seed)
        last = values[-1:]
        penalty = self.regularization * last
        excess = values * (values - last) / (values + penalty)
        sources = vectors * excess * size[:, None] ** (0.5 - self.alpha)
        vectors *= size[:, None] ** (0.5 - self.beta)
        return sources, vectors

    def _factors(self, data: Interactions) -> int:
        # Two rows taken at random have the same item once in `variety` times.
        variety = len(data) ** 2 / np.square(data.item_sizes, dtype=np.float64).sum()
        return self.factors or int(min(variety**0.6 / 2 + 1, _MOST_FACTORS))


def _share_within_reach(data: Interactions) -> Floats:
    """Of each user's pairs of rows. The low-rank part must not take away what was never linked."""
    beyond = np.maximum(1 - _REACH / data.user_sizes, 0)
    return (1 - beyond**2).astype(np.float32)
