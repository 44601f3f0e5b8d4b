"""A random walk from an item to one of its users and on to another item (Paudel et al. 2016):

    link(i, j) = sum over users u of x_ui x_uj / (size_i ** alpha size_u ** alpha size_j ** beta)

A user's score for j adds up the links from their items, so a new user needs no training.
"""

import numpy as np
from pydantic import Field

from recsys.core.arrays import Floats
from recsys.data.interactions import Interactions
from recsys.models.base import Context, Range, RankerSettings, SearchSpace
from recsys.models.common.links import LinkScorer, link_bytes, links_through_users
from recsys.models.common.weights import damped_by_size, padded_item_sizes

_REACH = 500


class RP3Beta(RankerSettings):
    """Items chosen by the people who chose the user's items."""

    name = "rp3beta"
    scales_with_rows = True
    adds_up = True

    alpha: float = Field(0.5, ge=0, le=2)
    """The higher, the less that very active users and very common history items count."""
    beta: float = Field(0.4, ge=0, le=2)
    """The higher, the more that popular items are held back."""
    neighbours: int = Field(200, ge=1)
    """The most links kept for each item."""
    recency: float = Field(0.3, ge=0, le=3)
    """How much more a user's newer rows count; 0 counts all alike."""

    def fit(self, data: Interactions, context: Context) -> LinkScorer:
        crowd = context.crowd(data)
        size = padded_item_sizes(crowd)

        def weigh(rows: Interactions) -> tuple[Floats, Floats]:
            return damped_by_size(rows, size, self.alpha, self.beta, activity=self.alpha)

        any_distance = np.ones(2 * _REACH + 1, np.float32)
        links = links_through_users(crowd, weigh, any_distance, self.neighbours)
        return LinkScorer(links, self.recency)

    def search_space(self, data: Interactions) -> SearchSpace:
        space: SearchSpace = {
            "beta": Range(0.0, 0.7, log=False),
            "alpha": Range(0.2, 1.2, log=False),
            "neighbours": Range(30, 500),
        }
        return space | ({"recency": Range(0.0, 1.0, log=False)} if data.has_times else {})

    def memory_needed(self, data: Interactions) -> int:
        return link_bytes(data, self.neighbours)
