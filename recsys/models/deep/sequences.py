"""Each user's events in order of time, as `sasrec` reads them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recsys.core.arrays import Codes, Floats, Kinds, Longs
from recsys.data.log import CART, DISLIKE, PURCHASE, VIEW, Kind
from recsys.data.rows import Rows
from recsys.models.common.weights import LUKEWARM

# An event's marks are three rows of one table, so these numbers are part of the stored format.
# The first is its kind, or that it is a lukewarm rating.
_LUKEWARM_RATING = len(Kind)
# The second says whether it is the last of its moment, as the last event before a list always is.
_ENDS_MOMENT, _WITHIN_MOMENT = 8, 9
# The third is the time since the user's event before it: none, 0, or 1 to 4 ** 13 seconds.
_FIRST_EVENT, _SAME_MOMENT = 10, 11
_GAPS = 4 ** np.arange(14)
MARKS = _SAME_MOMENT + len(_GAPS) + 1

_TIE_BITS = 28


@dataclass(frozen=True, eq=False)
class Sequences:
    """Parallel arrays, grouped by user. The order within one moment is always arbitrary."""

    indptr: Longs
    item: Codes
    kind: Kinds
    gap: Kinds
    weight: Floats
    """What the event counts for as a target. It is 0 for one that is only an input."""

    @classmethod
    def of(cls, rows: Rows, longest: int) -> Sequences:
        """Each user's latest events. A hash orders those of one moment, as codes would by id."""
        events = rows.unmerged
        kind, weight = _kinds_and_weights(rows)
        order = events.sorted_by(events.time)
        time = events.time[order]
        gap = _SAME_MOMENT + np.searchsorted(_GAPS, np.diff(time, prepend=time[:1]), side="right")
        gap[events.indptr[:-1][events.user_sizes > 0]] = _FIRST_EVENT
        if (gap == _SAME_MOMENT).any():
            order = order[_within_moments(gap, _hashes(events.item[order], kind[order], time))]
        whole = cls(
            events.indptr, events.item[order], kind[order], gap.astype(np.int8), weight[order]
        )
        return whole.take(np.arange(rows.n_users), longest)

    def __len__(self) -> int:
        return len(self.item)

    @cached_property
    def sizes(self) -> Longs:
        return np.diff(self.indptr)

    @cached_property
    def user(self) -> Codes:
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)

    @cached_property
    def marks(self) -> Kinds:
        """Events x 3."""
        goes_on = np.append(self.gap[1:] == _SAME_MOMENT, False)[: len(self)]
        goes_on[self.indptr[1:][self.sizes > 0] - 1] = False
        moment = np.where(goes_on, np.int8(_WITHIN_MOMENT), np.int8(_ENDS_MOMENT))
        return np.column_stack([self.kind, moment, self.gap])

    def take(self, users: Longs, longest: int) -> Sequences:
        """These users, in this order, each with no more than so many of their latest events."""
        sizes = np.minimum(self.sizes[users], longest)
        indptr = np.append(0, np.cumsum(sizes))
        at = np.repeat(self.indptr[users + 1] - indptr[1:], sizes) + np.arange(indptr[-1])
        return Sequences(indptr, self.item[at], self.kind[at], self.gap[at], self.weight[at])

    def shuffled(self, random: np.random.Generator) -> Sequences:
        """With the events of each moment in a new order."""
        if not (self.gap == _SAME_MOMENT).any():
            return self
        gap = self.gap.copy()
        gap[self.indptr[:-1][self.sizes > 0]] = _FIRST_EVENT  # a cut may have split a moment
        at = _within_moments(gap, random.integers(2**_TIE_BITS, size=len(self)))
        return replace(self, item=self.item[at], kind=self.kind[at], weight=self.weight[at])


def _kinds_and_weights(rows: Rows) -> tuple[Kinds, Floats]:
    """A kind tells of the event alone. Only its weight may know how the pair ended."""
    events, log = rows.unmerged, rows.log
    kind = np.full(len(events), PURCHASE, np.int8)
    weights = np.zeros(_LUKEWARM_RATING + 1, np.float32)
    weights[[PURCHASE, _LUKEWARM_RATING]] = 1, LUKEWARM
    if log is not None:
        kind[:] = log.columns().get("kind", PURCHASE)
        weights[[CART, VIEW]] = log.weights
        weights[log.strongest] = 1
    heeded = ~events.rated | rows.per_event(rows.rated)  # `ignore_ratings` leaves the log alone
    kind[heeded & events.rated & ~events.liked] = _LUKEWARM_RATING
    kind[heeded & events.disliked] = DISLIKE
    return kind, weights[kind] * rows.per_event(~rows.disliked)


def _within_moments(gap: np.ndarray, keys: Longs) -> Longs:
    return np.argsort(np.cumsum(gap != _SAME_MOMENT) << _TIE_BITS | keys, kind="stable")


def _hashes(item: Codes, kind: Kinds, time: Longs) -> Longs:
    mixed = (time << 35 ^ item.astype(np.int64) << 4 ^ kind).view(np.uint64)
    for _ in range(2):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return (mixed >> np.uint64(64 - _TIE_BITS)).view(np.int64)
