"""How much each of a user's rows counts: by its rating or kind, its frequency and its age."""

import numpy as np

from recsys.compute.parallel import kernel
from recsys.core.arrays import Doubles, Floats, Longs
from recsys.data.crowd import Crowd
from recsys.data.rows import Rows

LUKEWARM = 0.6
_SHRINKAGE = 10


def strengths(rows: Rows) -> Floats:
    """1 for a like or a purchase, less for a lukewarm rating, 0 for a dislike.

    A cart or a view counts by its weight. Frequencies go by their logarithm, relative to the
    user's own, so that no heavy player dominates.
    """
    strength = np.where(rows.liked, np.float32(1), np.float32(LUKEWARM))
    strength[rows.disliked] = 0
    if rows.log is not None:
        strength = np.where(rows.weak, rows.log.row_weights(), strength)
    if (rows.frequency != 1).any():
        plays = np.log2(1 + np.maximum(rows.frequency, 0))
        usual = np.bincount(rows.user, plays, rows.n_users) / np.maximum(rows.user_sizes, 1)
        strength *= plays / np.maximum(usual, 1e-9).astype(np.float32)[rows.user]
    return strength


def item_strengths(rows: Rows) -> Doubles:
    return np.bincount(rows.item, strengths(rows), rows.n_items).astype(np.float64, copy=False)


def padded_item_sizes(crowd: Crowd) -> Floats:
    """Unpadded, one chance meeting with a rare item would make the strongest link."""
    return (crowd.sum(item_strengths) + _SHRINKAGE).astype(np.float32)


def damped_by_size(
    rows: Rows, size: Floats, alpha: float, beta: float, activity: float = 0
) -> tuple[Floats, Floats]:
    """Strengths over size ** alpha, for a link's source, and over size ** beta, for its target.

    `size` is each item's. The target's is also divided by its user's size ** activity.
    """
    strength = strengths(rows)
    leaving, arriving = (strength * (size**-power)[rows.item] for power in (alpha, beta))
    if activity:
        arriving *= (rows.user_sizes.astype(np.float32) ** -activity)[rows.user]
    return leaving, arriving


def history_weights(rows: Rows, recency: float) -> Floats:
    """Strength x (1 + age) ** -recency. It is relative to the user's newest rows."""
    strength = rows.remembered(strengths, lambda: strengths(rows))
    if not recency or not rows.has_times:
        return strength.copy()
    return strength * rows.remembered(_freshness, lambda: _freshness(rows)) ** np.float32(recency)


def _freshness(rows: Rows) -> Floats:
    age, active = ages(rows), rows.user_sizes > 0
    newest = np.repeat(np.minimum.reduceat(age, rows.indptr[:-1][active]), rows.user_sizes[active])
    return (1 + newest) / (1 + age)


def ages(rows: Rows) -> Floats:
    """How many of the user's rows are newer than each. Rows of one moment share their mean."""
    age = np.empty(len(rows), np.float32)
    _ages(rows.indptr, rows.time, rows.sorted_by(rows.time), age)
    return age


@kernel
def _ages(indptr: Longs, time: Longs, order: Longs, out: Floats) -> None:
    for user in range(len(indptr) - 1):
        first, stop = indptr[user], indptr[user + 1]
        while first < stop:
            last = first
            while last + 1 < stop and time[order[last + 1]] == time[order[first]]:
                last += 1
            for place in range(first, last + 1):
                out[order[place]] = stop - 1 - (first + last) / 2
            first = last + 1
