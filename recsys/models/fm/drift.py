"""Time effects: a user who has lately rated above the model tends to go on doing so.

A user's mood is a fading mean of their errors, less their overall mean error; there are three,
which fade at different speeds. How much of each lasts is learned by regression on the training
histories, apart for each length of pause since the user's last rating. A pause of zero, as when no
time is asked for, stands for an unknown one: it gets the mean of the weights for the user's next
ratings and those for after the longest pause. Where moods do not last, the weights come out as 0.

A time before a user's last rating needs no forecast, as the ratings on both sides of it tell the
mood. It gets fading means over both, weighed by how well they tell each error from the rest.

Moods are fitted after the chain and not within it. There they explain away what a sitting of
like items says about those items, and predictions of later ratings get worse.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recsys.compute.parallel import kernel, map_chunks
from recsys.core.arrays import Codes, Doubles, Floats, Longs
from recsys.core.storage import Stored
from recsys.data.rows import DAY, NO_TIME, Rows

# A mood fades by a factor of e over this many ratings, and over this many seconds.
_SPANS = np.array([[8.0, np.inf], [40.0, 30.0 * DAY], [np.inf, 600.0]])
# The same for the means around a past time, in seconds.
_REACHES = np.array([10.0, 60.0, 600.0, DAY, 30.0 * DAY])
_FORGOTTEN = 15
_PAUSES = np.array([0, 3600, 30 * DAY])
"""The longest pause of each class but the last."""
# A mood is shrunk as much as this many errors of zero would shrink it.
_SHRINKAGE = 5.0
# "Next" is this share again of the ratings that a user has given so far.
_HORIZON = 0.25
# A weight is shrunk as much as this many ratings with a mood of a tenth of the usual error would.
_RIDGE = 2000
_USERS_IN_A_JOB = 1024


@dataclass(frozen=True, eq=False)
class Drift(Stored):
    tag = "fm.drift"

    weights: Doubles
    """Classes of pause x moods."""
    around: Doubles | None = None
    """For each of the means around a past time. Without them, only earlier ratings count."""

    @classmethod
    def fit(cls, rows: Rows, errors: Floats) -> Drift:
        moods, in_order = len(_SPANS), _in_order(rows, errors)

        def sums(start: int, stop: int) -> Doubles:
            out = np.zeros((len(_PAUSES) + 1, moods + 1, moods + 1))
            _add_products(rows.indptr[start : stop + 1], *in_order, out)
            return out

        def sums_around(start: int, stop: int) -> Doubles:
            out = np.zeros((len(_REACHES) + 1, len(_REACHES) + 1))
            _add_products_around(rows.indptr[start : stop + 1], *in_order, out)
            return out

        def regression(products: Doubles) -> Doubles:
            from scipy.optimize import nnls

            root = np.linalg.cholesky(products[:-1, :-1] + ridge * np.eye(len(products) - 1))
            weights: Doubles = nnls(root.T, np.linalg.solve(root, products[:-1, -1]))[0]
            return weights

        ridge = _RIDGE * 0.01 * float(np.mean(errors**2)) + 1e-12
        ahead, around = (
            np.sum(map_chunks(some, rows.n_users, _USERS_IN_A_JOB), axis=0)
            for some in (sums, sums_around)
        )
        weights = np.array([regression(products) for products in ahead])
        weights[0] = (weights[0] + weights[-1]) / 2
        return cls(weights, regression(around))

    @property
    def matters(self) -> bool:
        return bool(self.weights.any() or (self.around is not None and self.around.any()))

    def at(self, rows: Rows, errors: Floats, user: Codes, time: Longs) -> Floats:
        """What to add to the ratings of these users at these times."""
        order = np.argsort(user, kind="stable")
        asked = np.searchsorted(user[order], np.arange(rows.n_users + 1))
        out = np.zeros(len(user), np.float32)
        around = np.empty(0) if self.around is None else self.around
        given = *_in_order(rows, errors), self.weights, around, order, time
        map_chunks(
            lambda a, b: _read(rows.indptr[a : b + 1], asked[a:], *given, out),
            rows.n_users,
            _USERS_IN_A_JOB,
        )
        return out


def _in_order(rows: Rows, errors: Floats) -> tuple[Longs, Floats]:
    order = rows.sorted_by(rows.time)
    return rows.time[order], errors[order]


@kernel
def _moods(times: Longs, errors: Floats) -> tuple[Doubles, Doubles]:
    """The sums of one user's first 0, 1, 2... errors, and their moods.

    Ratings given at one moment have no order, so a mood is set only at the last of them.
    """
    totals, moods = np.empty(len(times) + 1), np.empty((len(times), len(_SPANS)))
    totals[0] = 0
    for at in range(len(times)):
        totals[at + 1] = totals[at] + errors[at]
    for mood in range(len(_SPANS)):
        total, mass, first = 0.0, 0.0, 0
        for at in range(len(times)):
            if at + 1 < len(times) and times[at + 1] == times[at]:
                continue
            count, pause = at + 1 - first, times[at] - times[max(first - 1, 0)]
            kept = np.exp(-count / _SPANS[mood, 0] - pause / _SPANS[mood, 1])
            total, mass = kept * total + totals[at + 1] - totals[first], kept * mass + count
            moods[at, mood] = (total - mass * totals[at + 1] / (at + 1)) / (mass + _SHRINKAGE)
            first = at + 1
    return totals, moods


@kernel
def _count_up_to(values: Longs, limit: int) -> int:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) // 2
        if values[middle] <= limit:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _pause_class(pause: int) -> int:
    kind = 0
    for longest in _PAUSES:
        kind += pause > longest
    return kind


@kernel
def _add_products(indptr: Longs, time: Longs, errors: Floats, out: Doubles) -> None:
    """Sums of products of the moods at each moment and the errors that followed it.

    Those errors are taken from the mean so far too, since a fitted bias makes a user's errors
    sum to about zero, which would set the future against the past.
    """
    terms = np.empty(len(_SPANS) + 1)
    for user in range(len(indptr) - 1):
        start, stop = indptr[user], indptr[user + 1]
        times = time[start:stop]
        totals, moods = _moods(times, errors[start:stop])
        for past in range(1, len(times)):
            if times[past] == times[past - 1] or times[past - 1] == NO_TIME:
                continue
            moment_end = _count_up_to(times, times[past])
            horizon_end = min(max(moment_end, past + int(_HORIZON * past)), len(times))
            for kind in (0, _pause_class(times[past] - times[past - 1])):
                end = moment_end if kind else horizon_end
                for mood in range(len(_SPANS)):
                    terms[mood] = moods[past - 1, mood]
                terms[-1] = (totals[end] - totals[past]) / (end - past) - totals[past] / past
                for a in range(len(terms)):
                    for b in range(len(terms)):
                        out[kind, a, b] += (moment_end - past) * terms[a] * terms[b]


@kernel
def _faded_sums(times: Longs, errors: Floats) -> Doubles:
    """Earlier and later x ratings x reaches x (errors, count). Each rating is in its own sums."""
    sums = np.empty((2, len(times), len(_REACHES), 2))
    for side in range(2):
        for reach in range(len(_REACHES)):
            total, mass, previous = 0.0, 0.0, times[-side]
            for step in range(len(times)):
                at = len(times) - 1 - step if side else step
                kept = _kept(times[at] - previous, reach)
                total, mass, previous = kept * total + errors[at], kept * mass + 1, times[at]
                sums[side, at, reach, 0], sums[side, at, reach, 1] = total, mass
    return sums


@kernel
def _kept(seconds: int, reach: int) -> float:
    spans = abs(seconds) / _REACHES[reach]
    return float(np.exp(-spans)) if spans < _FORGOTTEN else 0.0


@kernel
def _mood_around(
    times: Longs, sums: Doubles, sides: tuple[int, int], when: int, reach: int, usual: float
) -> float:
    """From the ratings up to the first of `sides`, and from the second on."""
    total, mass = 0.0, 0.0
    for side in range(2):
        at = sides[side]
        if 0 <= at < len(times):
            kept = _kept(times[at] - when, reach)
            total += kept * sums[side, at, reach, 0]
            mass += kept * sums[side, at, reach, 1]
    return (total - mass * usual) / (mass + _SHRINKAGE)


@kernel
def _add_products_around(indptr: Longs, time: Longs, errors: Floats, out: Doubles) -> None:
    """Sums of products of each error and the moods that the user's other ratings give for it."""
    terms = np.empty(len(_REACHES) + 1)
    for user in range(len(indptr) - 1):
        times, own = time[indptr[user] : indptr[user + 1]], errors[indptr[user] : indptr[user + 1]]
        if len(times) < 2:
            continue
        sums, total = _faded_sums(times, own), own.sum()
        for at in range(_count_up_to(times, NO_TIME), _count_up_to(times, times[-1] - 1)):
            usual = (total - own[at]) / (len(times) - 1)
            for reach in range(len(_REACHES)):
                terms[reach] = _mood_around(times, sums, (at - 1, at + 1), times[at], reach, usual)
            terms[-1] = own[at] - usual
            for a in range(len(terms)):
                for b in range(len(terms)):
                    out[a, b] += terms[a] * terms[b]


@kernel
def _read(
    indptr: Longs,
    asked: Longs,
    time: Longs,
    errors: Floats,
    weights: Doubles,
    around: Doubles,
    order: Longs,
    when: Longs,
    out: Floats,
) -> None:
    no_sums = np.empty((0, 0, 0, 0))
    for user in range(len(indptr) - 1):
        start, stop = indptr[user], indptr[user + 1]
        if asked[user] == asked[user + 1] or stop - start < 2:
            continue
        times = time[start:stop]
        totals, moods = _moods(times, errors[start:stop])
        sums, usual = no_sums, totals[-1] / len(times)
        for at in range(asked[user], asked[user + 1]):
            pair = order[at]
            last = _count_up_to(times, when[pair]) - 1
            if len(around) and NO_TIME < when[pair] < times[-1]:
                if not len(sums):
                    sums = _faded_sums(times, errors[start:stop])
                for reach in range(len(_REACHES)):
                    near = _mood_around(times, sums, (last, last + 1), when[pair], reach, usual)
                    out[pair] += around[reach] * near
            elif last >= 0:
                kind = _pause_class(when[pair] - times[last])
                for mood in range(len(_SPANS)):
                    out[pair] += weights[kind, mood] * moods[last, mood]
