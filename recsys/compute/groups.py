"""Work that adds up over groups of users. On one machine there is one group, on a cluster many."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from scipy import sparse

from recsys.core.arrays import Codes, Floats, Longs

Value = TypeVar("Value")
Result = TypeVar("Result")

_COO = ("row", "col", "data")

Finish = Callable[[Iterator["Lines"], int, int], Result]
"""From one or more batches of lines, the result for the items from start to stop."""


class Groups(ABC, Generic[Value]):
    """A value for each group. A function may be sent to other machines, with all it refers to."""

    @abstractmethod
    def map(self, function: Callable[[Value], Result]) -> Groups[Result]: ...

    @abstractmethod
    def sum(self, function: Callable[[Value], Result]) -> Result:
        """The results, `added`."""

    @abstractmethod
    def by_items(self: Groups[Lines], visits: Longs, finish: Finish[Result]) -> list[Result]:
        """For sums over pairs of items, which are too many to hold in one place.

        The items are cut into ranges, and each is finished from the lines of every user who has
        any of its items. `visits` tells about how many pairs of lines each item is in.
        """


@dataclass(frozen=True, eq=False)
class OneGroup(Groups[Value]):
    value: Value

    def map(self, function: Callable[[Value], Result]) -> Groups[Result]:
        return OneGroup(function(self.value))

    def sum(self, function: Callable[[Value], Result]) -> Result:
        return function(self.value)

    def by_items(self: Any, visits: Longs, finish: Finish[Result]) -> list[Result]:
        return [finish(iter([self.value]), 0, len(visits))]


def added(one: Any, other: Any) -> Any:
    """Tuples and dicts add up entry by entry."""
    if isinstance(one, tuple):
        return tuple(map(added, one, other))
    if isinstance(one, dict):
        return {name: added(value, other[name]) for name, value in one.items()}
    if isinstance(one, sparse.csr_array):  # `+` would drop the entries that hold a zero
        both = one.tocoo(), other.tocoo()
        row, column, value = (np.concatenate([getattr(m, of) for m in both]) for of in _COO)
        return sparse.csr_array((value, (row, column)), one.shape)
    return one + other


@dataclass(frozen=True, eq=False)
class Lines:
    """Each user's (or each order's) items, with some values for each."""

    indptr: Longs
    user: Codes
    item: Codes
    values: tuple[Floats, ...]

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> Lines:
        return cls._of_sizes(np.diff(matrix.indptr), matrix.indices, (matrix.data,))

    @classmethod
    def joined(cls, several: Sequence[Lines]) -> Lines:
        sizes = np.concatenate([np.diff(one.indptr) for one in several])
        values = map(np.concatenate, zip(*(one.values for one in several), strict=True))
        return cls._of_sizes(sizes, np.concatenate([one.item for one in several]), tuple(values))

    @classmethod
    def _of_sizes(cls, sizes: Longs, item: Codes, values: tuple[Floats, ...]) -> Lines:
        user = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        return cls(np.append(0, np.cumsum(sizes, dtype=np.int64)), user, item, values)

    def __len__(self) -> int:
        return len(self.item)

    def matrix(self, n_items: int) -> sparse.csr_array:
        """Of the first values."""
        indptr = self.indptr.astype(np.int32) if len(self) < 2**31 else self.indptr
        return sparse.csr_array((self.values[0], self.item, indptr), (len(indptr) - 1, n_items))

    def touching(self, start: int, stop: int) -> Lines:
        """All the lines of the users who have an item in this range."""
        wanted = np.zeros(len(self.indptr) - 1, bool)
        wanted[self.user[(self.item >= start) & (self.item < stop)]] = True
        rows = np.flatnonzero(wanted[self.user])
        values = tuple(one[rows] for one in self.values)
        return self._of_sizes(np.diff(self.indptr)[wanted], self.item[rows], values)
