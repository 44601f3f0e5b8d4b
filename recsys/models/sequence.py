"""What tends to come next: items are linked when users chose them close together, in that order.

    link(i, j) = sum over users u of x_ui x_uj closeness(i to j) / (size_i ** alpha size_j ** beta)

A user's score for j adds up the links from their items, the newest most, so a new user needs no
training. Rows of one moment are no steps apart; without times it counts plain co-occurrence.
"""

from functools import partial

import numpy as np
from pydantic import Field

from recsys.data.interactions import Interactions
from recsys.models.base import Context, Range, RankerSettings, SearchSpace
from recsys.models.common.links import LinkScorer, link_bytes, links_through_users
from recsys.models.common.weights import damped_by_size, padded_item_sizes

_UNTIMED_REACH = 200


class Sequence(RankerSettings):
    """Items that people chose soon after the user's latest ones."""

    name = "sequence"
    scales_with_rows = True
    adds_up = True

    window: int = Field(60, ge=1, le=1000)
    """How many steps apart two of a user's rows may be and still be linked."""
    fading: float = Field(0.5, ge=0, le=4)
    """How fast a link weakens with the steps between the two rows."""
    backward: float = Field(0.3, ge=0, le=1)
    """What an item that came before counts, beside one that came after."""
    alpha: float = Field(0.5, ge=0, le=2)
    """The higher, the less that very common history items count."""
    beta: float = Field(0.2, ge=0, le=2)
    """The higher, the more that popular items are held back."""
    neighbours: int = Field(200, ge=1)
    """The most links kept for each item."""
    recency: float = Field(1.0, ge=0, le=3)
    """How much more a user's newer rows count; 0 counts all alike."""

    def fit(self, data: Interactions, context: Context) -> LinkScorer:
        crowd = context.crowd(data)
        reach = self.window if crowd.has_times else _UNTIMED_REACH
        steps = np.arange(-reach, reach + 1)
        closeness = np.maximum(np.abs(steps), 1.0) ** -self.fading
        closeness *= np.interp(steps, [-1, 1], [self.backward, 1])
        size = padded_item_sizes(crowd)
        weigh = partial(damped_by_size, size=size, alpha=self.alpha, beta=self.beta)
        links = links_through_users(crowd, weigh, closeness.astype(np.float32), self.neighbours)
        return LinkScorer(links, self.recency)

    def search_space(self, data: Interactions) -> SearchSpace:
        space: SearchSpace = {"beta": Range(0.0, 0.7, log=False)}
        if not data.has_times:
            return space
        return space | {
            "recency": Range(0.3, 2.0),
            "fading": Range(0.0, 1.5, log=False),
            "backward": Range(0.0, 1.0, log=False),
        }

    def memory_needed(self, data: Interactions) -> int:
        return link_bytes(data, self.neighbours)
