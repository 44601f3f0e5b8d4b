"""What training data and a batch of histories have in common: rows grouped by user."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from recsys.compute.parallel import kernel, map_chunks
from recsys.core.arrays import Bools, Codes, Floats, Longs
from recsys.data.log import DISLIKE, NO_TIME, PURCHASE, RETURN, Log
from recsys.data.scale import RatingScale

__all__ = ["DAY", "NO_TIME", "Rows"]

DAY = 86_400

Derived = TypeVar("Derived")


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows:
    """Parallel arrays in CSR order: by user, then by item, one row for each pair."""

    indptr: Longs
    item: Codes
    rating: Floats
    """NaN for a purchase, click or play that has no rating."""
    count: Floats
    """How many the user bought, or how often they rated or played it; 0 if all was sent back."""
    time: Longs
    """Seconds since 1970, or NO_TIME."""
    scale: RatingScale | None
    """None where the whole input has no ratings."""
    log: Log | None = None
    """The events behind the rows. None where each row is one purchase or rating, and no more."""

    def __len__(self) -> int:
        return len(self.item)

    @property
    def n_users(self) -> int:
        return len(self.indptr) - 1

    @property
    def n_items(self) -> int:
        raise NotImplementedError

    @cached_property
    def user(self) -> Codes:
        """The position of each row's user."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), self.user_sizes)

    @cached_property
    def user_sizes(self) -> Longs:
        return self.indptr[1:] - self.indptr[:-1]

    @cached_property
    def item_sizes(self) -> Longs:
        sizes = np.zeros(self.n_items, np.int64)
        _count(self.item, sizes)  # np.bincount would first copy the codes to 64 bits
        return sizes

    @cached_property
    def has_times(self) -> bool:
        return bool(len(self) and self.time.max() != NO_TIME)

    @cached_property
    def last_times(self) -> Longs:
        """Each user's latest time, or NO_TIME."""
        latest = np.full(self.n_users, NO_TIME)
        active = self.user_sizes > 0
        latest[active] = np.maximum.reduceat(self.time, self.indptr[:-1][active])
        return latest

    @cached_property
    def first_times(self) -> Longs:
        """The time of each user's earliest event, or NO_TIME."""
        events, earliest = self.unmerged, np.full(self.n_users, NO_TIME)
        active = self.user_sizes > 0
        earliest[active] = np.minimum.reduceat(events.time, events.indptr[:-1][active])
        return earliest

    @property
    def has_purchases(self) -> bool:
        """Ratings count too. Without any, a user's own items may always be listed."""
        return self.log is None or self.log.strongest == PURCHASE

    @property
    def rated(self) -> Bools:
        return ~np.isnan(self.rating)

    @property
    def liked(self) -> Bools:
        """Rated highly, or bought and not sent back. Without purchases, the strongest kind."""
        high = self.rating >= np.float32(self.scale.liked if self.scale else 0)
        liked = high | (~self.rated & (self.count > 0))
        return liked if self.log is None else liked & (self.log.standing == self.log.strongest)

    @property
    def disliked(self) -> Bools:
        """Rated low, marked as disliked, or sent back with no rating."""
        low = self.rating < np.float32(self.scale.middle if self.scale else 0)
        disliked = low | (~self.rated & (self.count == 0))
        return disliked if self.log is None else disliked | (self.log.standing == DISLIKE)

    @property
    def kept(self) -> Bools:
        """Bought, and neither disliked nor sent back: so also rated 3 of 5. Otherwise, liked."""
        if self.log is None or not len(self.log.rating):
            return self.liked
        net = self.log.net_bought()
        return np.where(np.isnan(net), self.liked, net > 0) & ~self.disliked

    @property
    def unwanted(self) -> Bools:
        """Disliked, or sent back whatever its rating."""
        if self.log is None or not (len(self.log.rating) and len(self.log.kind)):
            return self.disliked
        return self.disliked | (self.log.net_bought() == 0)

    @property
    def weak(self) -> Bools:
        """Only viewed, carted or put back, where the data has a stronger kind."""
        if self.log is None:
            return np.zeros(len(self), bool)
        return ~_is_settled(self.log) & (self.log.standing != self.log.strongest)

    @property
    def frequency(self) -> Floats:
        """On how many visits. Without a log, the count stands in: it may be a number of plays."""
        return self.count if self.log is None else self.log.frequency

    def remembered(self, key: Hashable, make: Callable[[], Derived]) -> Derived:
        """What `make` derives from these rows. It may be shared, so it must not be changed."""
        return make()

    def excluded(self, allow_repeats: bool = False) -> Self:
        """The rows whose items stay out of their users' lists."""
        if allow_repeats:
            return self.select(self.unwanted)
        if self.log is None:
            return self
        return self.select(_is_settled(self.log))

    def select(self, keep: Bools) -> Self:
        """Some of the rows, with the same codes."""
        return self if keep.all() else replace(self, **self._selected(keep))

    def select_events(self, keep: Bools) -> Self:
        """The rows that some of the events come to. `keep` is in the order of `per_event`."""
        if self.log is None or keep.all():
            return self.select(keep) if self.log is None else self
        sizes = np.diff(np.append(0, np.cumsum(keep))[np.append(0, np.cumsum(self.log.size))])
        rows = np.flatnonzero(sizes)
        log, summary = Log.of(sizes[rows], self.log.strongest, **self.log.columns(keep))
        indptr = np.searchsorted(rows, self.indptr)
        return replace(self, indptr=indptr, item=self.item[rows], log=log, **summary)

    def per_event(self, values: np.ndarray) -> np.ndarray:
        """Each row's value, once for each of its events."""
        return values if self.log is None else np.repeat(values, self.log.size)

    @property
    def unmerged(self) -> Self:
        """A row for each event, so a pair may have several. They show no kinds."""
        return self if self.log is None else self._unmerged

    @cached_property
    def _unmerged(self) -> Self:
        assert self.log is not None
        events = self.log.columns()
        size = int(self.log.size.sum())
        held = {
            name: events[name] if name in events else np.full(size, Log.COLUMNS[name])
            for name in ("rating", "quantity", "time")
        }
        return replace(
            self,
            indptr=np.append(0, np.cumsum(self.log.size))[self.indptr],
            item=self.per_event(self.item),
            rating=held["rating"],
            count=held["quantity"],
            time=held["time"],
            log=None,
        )

    def logged(self) -> Self:
        """The same rows with a log, if only of one event for each."""
        if self.log is not None:
            return self
        kind = np.where(self.count == 0, RETURN, PURCHASE)
        events = {"time": self.time, "rating": self.rating, "kind": kind}
        quantity = np.where(self.count == 0, 1, self.count)
        log, _ = Log.of(np.ones(len(self), np.int32), PURCHASE, quantity=quantity, **events)
        return replace(self, log=log)

    def logged_like(self, columns: list[str], strongest: int) -> Self:
        """With a log of the same form as other users' rows, which may have shown more."""
        own = self.logged().log
        assert own is not None
        events, size = own.columns(), int(own.size.sum())
        events = {name: events.get(name, np.full(size, Log.COLUMNS[name])) for name in columns}
        return replace(self, log=Log.of(own.size, strongest, **events)[0])

    def matrix(self, values: Floats | None = None) -> sparse.csr_array:
        """Users x items, holding one value for each row (1 by default). It shares our arrays."""
        values = np.ones(len(self), np.float32) if values is None else values

        def checked() -> sparse.csr_array:
            indptr = self.indptr.astype(np.int32) if len(self) < 2**31 else self.indptr
            return sparse.csr_array((values, self.item, indptr), (self.n_users, self.n_items))

        matrix = copy(self.remembered("matrix", checked))
        matrix.data = values
        return matrix

    def sorted_by(self, key: Longs) -> Longs:
        """The positions of the rows, with each user's in order of a key within ±2 ** 40."""
        if self.n_users == 1:
            return np.argsort(key.astype(np.int64, copy=False))
        order = np.empty(len(self), np.int64)

        def sort(start: int, stop: int) -> None:
            rows = slice(self.indptr[start], self.indptr[stop])
            user = np.repeat(np.arange(stop - start) << 42, self.user_sizes[start:stop])
            np.add(np.argsort(user + key[rows]), rows.start, out=order[rows])

        map_chunks(sort, self.n_users, 512)
        return order

    def _columns(self, rows: Longs | slice) -> dict[str, Any]:
        columns = {name: getattr(self, name)[rows] for name in ("item", "rating", "count", "time")}
        return columns | {"log": self.log and self.log.take(rows)}

    def _selected(self, keep: Bools) -> dict[str, Any]:
        """The fields that change when only some rows are kept."""
        rows = np.flatnonzero(keep)
        return {"indptr": np.searchsorted(rows, self.indptr), **self._columns(rows)}

    def _gathered(self, users: Codes) -> dict[str, Any]:
        """The fields for these users, in this order. An UNKNOWN user has no rows."""
        starts = self.indptr[users]
        sizes = np.where(users < 0, 0, self.indptr[users + 1] - starts)
        indptr = np.concatenate([[0], np.cumsum(sizes)])
        rows = np.repeat(starts - indptr[:-1], sizes) + np.arange(indptr[-1])
        return {"indptr": indptr, **self._columns(rows)}


def _is_settled(log: Log) -> Bools:
    return (log.standing == PURCHASE) | (log.standing == DISLIKE)


@kernel
def _count(codes: Codes, sizes: Longs) -> None:
    for row in range(len(codes)):
        sizes[np.uint32(codes[row])] += 1
