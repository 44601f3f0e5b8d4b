"""What a scorer is told about the users that it scores."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recsys.compute.parallel import kernel
from recsys.core.arrays import UNKNOWN, Codes, Longs
from recsys.data.rows import NO_TIME, Derived, Rows


@dataclass(frozen=True, eq=False, kw_only=True)
class History(Rows):
    """A batch of users, each with all that they have rated, bought or looked at."""

    code: Codes
    """Each user's code in the training data, or UNKNOWN for one to fold in from the rows."""
    now: Longs
    """The moment for which each user's list is made. A scorer uses no later fact."""
    catalogue_size: int

    @property
    def n_items(self) -> int:
        return self.catalogue_size

    @property
    def newcomers(self) -> Codes:
        """The positions of the users who are to be folded in."""
        return np.flatnonzero(self.code == UNKNOWN).astype(np.int32)

    def remembered(self, key: Hashable, make: Callable[[], Derived]) -> Derived:
        """A blend's members each derive much the same. For one user, that is most of their work.

        A larger batch keeps nothing, as there the memory counts for more.
        """
        if self.n_users != 1:
            return make()
        if key not in self._derived:
            self._derived[key] = make()
        derived: Derived = self._derived[key]
        return derived

    @cached_property
    def _derived(self) -> dict[Hashable, Any]:
        return {}

    def take(self, users: Codes) -> History:
        """The users at these positions in the batch."""
        if self.n_users == len(users) == 1 and users[0] == 0:
            return self
        return replace(self, code=self.code[users], now=self.now[users], **self._gathered(users))

    def emptied(self) -> History:
        """The same users with no rows."""
        return self.select(np.zeros(len(self), bool))

    def including(self, user: Codes, item: Codes) -> History:
        """These pairs and our own, each as a plain purchase. It serves as what a user has seen."""
        ours = self.user.astype(np.int64) * self.n_items + self.item
        user, item = np.divmod(
            np.union1d(ours, user.astype(np.int64) * self.n_items + item), self.n_items
        )
        return replace(
            self,
            indptr=np.searchsorted(user, np.arange(self.n_users + 1)),
            item=item.astype(np.int32),
            rating=np.full(len(item), np.nan, np.float32),
            count=np.ones(len(item), np.float32),
            time=np.full(len(item), NO_TIME),
            log=None,
        )

    def recoded(self, code: Codes, item: Codes, n_items: int) -> History:
        """With a new code for each user and each row's item. Rows of UNKNOWN items are left out."""
        return replace(self, code=code, item=item, catalogue_size=n_items).select(item != UNKNOWN)

    def items_in(self, table: Codes) -> Codes:
        """`table[self.item]`, several times as fast."""
        out = np.empty(len(self), np.int32)
        _look_up(table, self.item, out)
        return out


@kernel
def _look_up(table: Codes, codes: Codes, out: Codes) -> None:
    for row in range(len(codes)):
        out[row] = table[np.uint32(codes[row])]
