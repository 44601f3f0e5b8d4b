"""All the users that a model learns from, of whom this machine may hold only a sample.

A model that is written for a `Crowd` is written once for both engines: it sums item-sized figures
over groups of users, and finishes from the sums.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from recsys.compute.groups import Groups, OneGroup
from recsys.core.arrays import Codes, Longs
from recsys.data.interactions import Interactions
from recsys.data.rows import NO_TIME

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Census:
    users: int
    """Those who have rows."""
    item_sizes: Longs
    end: int

    @classmethod
    def of(cls, data: Interactions) -> Census:
        return cls(int(np.count_nonzero(data.user_sizes)), data.item_sizes, data.end)

    def __add__(self, other: Census) -> Census:
        sizes = self.item_sizes + other.item_sizes
        return Census(self.users + other.users, sizes, max(self.end, other.end))


@dataclass(frozen=True, eq=False)
class Crowd:
    """Its sizes have the names that they have in `Interactions`, and are those of everyone."""

    sample: Interactions
    """Everyone, unless there is a `spread`."""
    spread: Groups[Interactions] | None = None
    """Everyone, the sample's users too, with the sample's item codes. A group may be empty."""
    counted: Census | None = None
    """Where it is already known."""

    @property
    def groups(self) -> Groups[Interactions]:
        return self.spread or OneGroup(self.sample)

    def sum(self, function: Callable[[Interactions], Result]) -> Result:
        return self.groups.sum(function)

    def changed(self, change: Callable[[Interactions], Interactions]) -> Crowd:
        """`change` must treat each user's rows without regard to the others'."""
        return Crowd(change(self.sample), self.spread and self.spread.map(change))

    def restricted(self, items: Codes) -> Crowd:
        """Without the users who have no rows, and in the codes of `items`, which hold every row."""

        def change(rows: Interactions) -> Interactions:
            return rows.restricted(np.flatnonzero(rows.user_sizes).astype(np.int32), items)

        counted = replace(self._census, item_sizes=self.item_sizes[items])
        return replace(self.changed(change), counted=counted)

    def sampled(self, sample: Interactions) -> Crowd:
        """The same users, with another sample of them. Without a `spread`, that is everyone."""
        return Crowd(sample, self.spread, self._census) if self.spread else Crowd(sample)

    def visits(self, reach: int) -> Longs:
        """For each item, about how many rows its users have, if none counts beyond `reach`."""
        sizes = self.sample.user_sizes
        return self.item_sizes * int(sizes @ np.minimum(sizes, reach) // max(sizes.sum(), 1) + 1)

    def __len__(self) -> int:
        return int(self.item_sizes.sum())

    def counts(self) -> dict[str, int]:
        items = int(np.count_nonzero(self.item_sizes))
        return {"ratings": len(self), "users": self.n_users, "items": items}

    @property
    def n_users(self) -> int:
        """Of those who have rows."""
        return self._census.users

    @property
    def n_items(self) -> int:
        return self.sample.n_items

    @property
    def item_sizes(self) -> Longs:
        return self._census.item_sizes

    @property
    def end(self) -> int:
        return self._census.end

    @property
    def has_times(self) -> bool:
        return self.end != NO_TIME

    @cached_property
    def _census(self) -> Census:
        return self.counted or self.sum(Census.of)
