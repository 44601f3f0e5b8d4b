"""What the users who are most like someone have chosen.

Links between items add up over all users. A few very like ones, such as friends, tell more.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from recsys.core.arrays import Codes, Floats
from recsys.core.storage import Stored
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.models.common.links import strongest_entries
from recsys.models.common.weights import history_weights, strengths
from recsys.scoring.sparse import SparseScores

_NEIGHBOURS = 60
# An item leads to so many of its users, which bounds the work: those with the fewest other items.
_USERS_OF_AN_ITEM = 300


@dataclass(frozen=True, eq=False)
class NearestUsers(Stored):
    tag = "nearest-users"

    user_rows: sparse.csr_array
    """Users x items, of strengths."""
    rarity: Floats

    @classmethod
    def of(cls, data: Interactions) -> NearestUsers:
        rarity = (data.item_sizes + np.float32(2)).astype(np.float32) ** -0.25
        return cls(data.matrix(strengths(data)), rarity)

    def votes(
        self, history: History, recency: float, user: Codes, item: Codes
    ) -> dict[str, Floats]:
        """For these pairs, by the neighbours' cosines. A user's own items get no votes."""
        own = self._unit(history.matrix(history_weights(history, recency)))
        everyone = np.ones(self.user_rows.shape[0], bool)
        found = SparseScores(own, self._users_of_items).top(
            _NEIGHBOURS, history.emptied(), everyone
        )
        cosines = found.matrix(len(everyone))
        plain, sharp = (SparseScores(one, self.user_rows) for one in (cosines, cosines.power(3)))
        is_new = SparseScores.of_own_rows(history, np.ones(len(history), "f4")).at(user, item) == 0
        return {
            "neighbours": plain.at(user, item) * is_new,
            "near neighbours": sharp.at(user, item) * is_new,
            "nearest neighbour": plain.largest_terms(user, item) * is_new,
        }

    def _unit(self, rows: sparse.csr_array) -> sparse.csr_array:
        values, sizes = rows.data * self.rarity[rows.indices], np.diff(rows.indptr)
        user = np.repeat(np.arange(len(sizes)), sizes)
        values /= np.sqrt(np.bincount(user, values**2, len(sizes)) + 1e-12)[user]
        return sparse.csr_array((values, rows.indices, rows.indptr), rows.shape)

    @cached_property
    def _users_of_items(self) -> sparse.csr_array:
        return strongest_entries(self._unit(self.user_rows).T.tocsr(), _USERS_OF_AN_ITEM)
