"""Who rated or bought what, and when."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from recsys.core.arrays import UNKNOWN, Codes, Floats, Longs
from recsys.data.history import History
from recsys.data.rows import NO_TIME, Rows
from recsys.data.scale import RatingScale
from recsys.data.vocabulary import Vocabulary


def positions(codes: Codes, total: int) -> Codes:
    """A table from each code to its position in `codes`, or to UNKNOWN.

    It has one entry to spare at the end, so that looking up UNKNOWN gives UNKNOWN.
    """
    table = np.full(total + 1, UNKNOWN, np.int32)
    table[codes] = np.arange(len(codes), dtype=np.int32)
    table[UNKNOWN] = UNKNOWN
    return table


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Interactions(Rows):
    """Rows with their vocabularies. A user or an item in a vocabulary may have no rows."""

    users: Vocabulary
    items: Vocabulary
    whole_end: int = NO_TIME
    """Where these are some users of more data, its `end`."""

    @classmethod
    def from_sorted(
        cls,
        users: Vocabulary,
        items: Vocabulary,
        user: Codes,
        item: Codes,
        rating: Floats | None = None,
        count: Floats | None = None,
        time: Longs | None = None,
        scale: RatingScale | None = None,
    ) -> Interactions:
        """From distinct pairs that are sorted by user, then item."""
        size = len(user)
        rating = np.full(size, np.nan, np.float32) if rating is None else rating
        count = np.ones(size, np.float32) if count is None else count
        return cls(
            users=users,
            items=items,
            indptr=np.searchsorted(user, np.arange(len(users) + 1, dtype=user.dtype)),
            item=np.require(item, np.int32, ["C", "W"]),
            rating=np.require(rating, np.float32, ["C", "W"]),
            count=np.require(count, np.float32, ["C", "W"]),
            time=np.full(size, NO_TIME) if time is None else np.require(time, np.int64, ["C", "W"]),
            scale=scale or RatingScale.of(rating),
        )

    def __repr__(self) -> str:
        return "Interactions({ratings:,} ratings, {users:,} users, {items:,} items)".format(
            **self.counts()
        )

    @property
    def n_items(self) -> int:
        return len(self.items)

    @cached_property
    def end(self) -> int:
        """The latest time, or NO_TIME."""
        return int(self.time.max(initial=self.whole_end))

    def counts(self) -> dict[str, int]:
        """The rows, and the users and items that have any."""
        return {
            "ratings": len(self),
            "users": int(np.count_nonzero(self.user_sizes)),
            "items": int(np.count_nonzero(self.item_sizes)),
        }

    def restricted(self, users: Codes, items: Codes) -> Interactions:
        """Only these users and items, which must ascend. Their positions are the new codes."""
        data = self
        if len(users) < self.n_users:
            data = replace(data, users=data.users.subset(users), **data._gathered(users))
        if len(items) < self.n_items:
            item = positions(items, self.n_items)[data.item]
            data = replace(data, items=data.items.subset(items), item=item).select(item != UNKNOWN)
        return data

    def widened(self, users: Vocabulary, items: Vocabulary) -> Interactions:
        """The same rows, coded by vocabularies that hold ours."""
        data = self
        if len(users) > self.n_users:
            sizes = np.zeros(len(users) + 1, np.int64)
            sizes[users.codes(self.users.ids) + 1] = self.user_sizes
            data = replace(data, users=users, indptr=np.cumsum(sizes))
        if len(items) > self.n_items:
            data = replace(data, items=items, item=items.codes(self.items.ids)[self.item])
        return data

    def coded_like(self, other: Interactions) -> Interactions:
        """The rows whose user and item `other` knows, in its codes."""
        known = (
            ours.codes(theirs.ids)
            for ours, theirs in ((self.users, other.users), (self.items, other.items))
        )
        shared = self.restricted(*(codes[codes != UNKNOWN] for codes in known))
        return replace(shared.widened(other.users, other.items), scale=other.scale)

    def history(self, users: Codes | None = None, now: Longs | None = None) -> History:
        """These users (all by default), for lists made `now` (by default, when the data ends)."""
        if users is None:
            users = np.arange(self.n_users, dtype=np.int32)
        if len(users) > 1 and users[0] != UNKNOWN and (np.diff(users) == 1).all():
            indptr = self.indptr[users[0] : users[-1] + 2]  # a run of users needs no copy
            rows = {"indptr": indptr - indptr[0], **self._columns(slice(indptr[0], indptr[-1]))}
        else:
            rows = self._gathered(users)
        now = np.full(len(users), self.end) if now is None else now
        return History(code=users, now=now, catalogue_size=self.n_items, scale=self.scale, **rows)

    def to_table(self) -> pa.Table:
        """`user, item, rating, timestamp, count`, with the user's own ids."""
        return pa.table(
            {
                "user": self.users.decode(self.user),
                "item": self.items.decode(self.item),
                "rating": pa.array(self.rating, from_pandas=True),
                "timestamp": pa.array(self.time, mask=self.time == NO_TIME),
                "count": self.count,
            }
        )
