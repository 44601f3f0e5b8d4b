"""The machine's arithmetic. It shares a file because Numba's cache misses edits in other files.

A case is a user and a unit is an item, or the reverse. `weights` is units x levels x hidden, and
`place` gives each rating as a position among the levels. A hidden unit's state is held as -1/2 or
1/2, and the last one is always on, so that its weights are the visible biases.
"""

import numpy as np

from recsys.compute.parallel import inlined, vector_kernel
from recsys.core.arrays import Codes, Floats, Longs

_HALF, _ONE = np.float32(0.5), np.float32(1)


@vector_kernel
def _share(place: float, level: int) -> np.float32:
    return max(_ONE - abs(np.float32(place) - np.float32(level)), np.float32(0))


@vector_kernel
def _squash(hidden: Floats, count: int, tempering: float) -> None:
    """From the sum over `count` ratings to the hidden units' means."""
    gain = np.float32(1 / np.sqrt(1 + count * tempering))
    for at in range(len(hidden) - 1):
        hidden[at] = _ONE / (_ONE + np.exp(-gain * hidden[at])) - _HALF
    hidden[len(hidden) - 1] = _ONE


@vector_kernel
def _infer(
    weights: Floats,
    hidden_bias: Floats,
    tempering: float,
    units: Codes,
    places: Floats,
    hidden: Floats,
) -> None:
    for at in range(len(hidden)):
        hidden[at] = hidden_bias[at]
    for row in range(len(units)):
        unit, below = units[row], int(places[row])
        for level in range(below, below + 1 + (places[row] > below)):
            share = _share(places[row], level)
            for at in range(len(hidden)):
                hidden[at] += share * weights[unit, level, at]
    _squash(hidden, len(units), tempering)


@vector_kernel
def _reconstruct(
    weights: Floats, unit_logits: Floats, case_logits: Floats, hidden: Floats, chances: Floats
) -> np.float32:
    """Fills in one unit's softmax, and returns its expected place."""
    highest = np.float32(-np.inf)
    for level in range(len(chances)):
        logit = unit_logits[level] + case_logits[level]
        for at in range(len(hidden)):
            logit += weights[level, at] * hidden[at]
        chances[level] = logit
        highest = max(highest, logit)
    total = expected = np.float32(0)
    for level in range(len(chances)):
        chances[level] = np.exp(chances[level] - highest)
        total += chances[level]
    for level in range(len(chances)):
        chances[level] /= total
        expected += np.float32(level) * chances[level]
    return expected


@vector_kernel
def infer_hidden(
    weights: Floats,
    hidden_bias: Floats,
    tempering: float,
    indptr: Codes,
    unit: Codes,
    place: Floats,
    out: Floats,
) -> None:
    for case in range(len(out)):
        start, stop = indptr[case], indptr[case + 1]
        _infer(weights, hidden_bias, tempering, unit[start:stop], place[start:stop], out[case])


@vector_kernel
def expected_places(
    weights: Floats,
    unit_logits: Floats,
    case_logits: Floats,
    hidden: Floats,
    unit: Codes,
    case: Codes,
    out: Floats,
) -> None:
    chances = np.empty(weights.shape[1], np.float32)
    for pair in range(len(out)):
        u, c = unit[pair], case[pair]
        out[pair] = _reconstruct(weights[u], unit_logits[u], case_logits[c], hidden[c], chances)


@vector_kernel
def run_chains(
    weights: Floats,
    hidden_bias: Floats,
    tempering: float,
    unit_logits: Floats,
    case_logits: Floats,
    indptr: Codes,
    unit: Codes,
    place: Floats,
    noise: Floats,
    before: Floats,
    after: Floats,
    chances: Floats,
) -> float:
    """Gibbs steps from each case's ratings, one for each of its rows of uniform `noise`.

    Leaves the hidden units' means `before` and `after`, and each rating's reconstruction in
    `chances`. Returns the squared error of the first reconstruction.
    """
    state = np.ones(weights.shape[2], np.float32)
    error = 0.0
    for case in range(len(before)):
        start, stop = indptr[case], indptr[case + 1]
        _infer(weights, hidden_bias, tempering, unit[start:stop], place[start:stop], before[case])
        for step in range(noise.shape[1]):
            means = after[case] if step else before[case]
            for at in range(len(state) - 1):
                state[at] = _HALF if noise[case, step, at] - _HALF < means[at] else -_HALF
            for at in range(len(state)):
                after[case, at] = hidden_bias[at]
            for row in range(start, stop):
                u = unit[row]
                expected = _reconstruct(
                    weights[u], unit_logits[u], case_logits[case], state, chances[row]
                )
                if step == 0:
                    error += (expected - place[row]) ** 2
                for level in range(weights.shape[1]):
                    chance = chances[row, level]
                    for at in range(len(state)):
                        after[case, at] += chance * weights[u, level, at]
            _squash(after[case], stop - start, tempering)
    return error


@vector_kernel
def update_weights(
    weights: Floats,
    units: Codes,
    bounds: Longs,
    rows: Codes,
    case: Codes,
    place: Floats,
    before: Floats,
    after: Floats,
    chances: Floats,
    steps: Floats,
    decays: Floats,
    curve_decays: Floats,
) -> None:
    """Each of `units` steps along <v h> before - <v h> after, over `rows` within its `bounds`."""
    line, trend = _line(weights.shape[1]), np.empty((2, weights.shape[2]), np.float32)
    for run in range(len(units)):
        own, step = weights[units[run]], steps[run]
        for level in range(own.shape[0]):
            for link in range(bounds[run], bounds[run + 1]):
                row = rows[link]
                up, down, c = (
                    step * _share(place[row], level),
                    step * chances[row, level],
                    case[row],
                )
                for at in range(own.shape[1]):
                    own[level, at] += up * before[c, at] - down * after[c, at]
        _scale(own, decays[run], curve_decays[run], line, trend)


@vector_kernel
def _line(levels: int) -> Floats:
    """A straight line over the levels, of mean 0 and length 1."""
    line = np.empty(levels, np.float32)
    for level in range(levels):
        line[level] = (level - (levels - 1) / 2) * np.sqrt(12 / (levels**3 - levels))
    return line


@inlined
def _scale(
    own: Floats, straight: np.float32, curved: np.float32, line: Floats, trend: Floats
) -> None:
    """Multiply a unit's weights: their straight line over the levels, and what curves from it."""
    levels, width = own.shape
    for at in range(width):
        trend[0, at] = trend[1, at] = 0
    for level in range(levels):
        for at in range(width):
            trend[0, at] += own[level, at]
            trend[1, at] += line[level] * own[level, at]
    spared = straight - curved
    for level in range(levels):
        mean, slope = spared / np.float32(levels), spared * line[level]
        for at in range(width):
            fitted = mean * trend[0, at] + slope * trend[1, at]
            own[level, at] = curved * own[level, at] + fitted


@vector_kernel
def fit_units(
    hidden: Floats,
    case_logits: Floats,
    indptr: Codes,
    case: Codes,
    place: Floats,
    unit_logits: Floats,
    penalty: Floats,
    curve_penalty: np.float32,
    steps: int,
    weights: Floats,
) -> None:
    """Weights for new units, with the cases' hidden units held: a ridge softmax regression, by
    Nesterov's method from `weights` of zero."""
    levels, width = weights.shape[1:]
    chances = np.empty(levels, np.float32)
    ahead, slope = np.empty((levels, width), np.float32), np.empty((levels, width), np.float32)
    line, trend, pulled = _line(levels), np.empty((2, width), np.float32), np.empty_like(ahead)
    for unit in range(len(weights)):
        # A softmax curves by at most 1/2, so steps of 1 / curvature cannot overshoot.
        curvature = penalty[unit] * curve_penalty + np.float32(1e-6)
        for row in range(indptr[unit], indptr[unit + 1]):
            for at in range(width):
                curvature += _HALF * hidden[case[row], at] ** 2
        ahead[:] = 0
        for step in range(steps):
            slope[:] = 0
            for row in range(indptr[unit], indptr[unit + 1]):
                c = case[row]
                _reconstruct(ahead, unit_logits[unit], case_logits[c], hidden[c], chances)
                for level in range(levels):
                    miss = _share(place[row], level) - chances[level]
                    for at in range(width):
                        slope[level, at] += miss * hidden[c, at]
            for level in range(levels):
                for at in range(width):
                    pulled[level, at] = penalty[unit] * ahead[level, at]
            _scale(pulled, _ONE, curve_penalty, line, trend)
            momentum = np.float32(step / (step + 3))
            for level in range(levels):
                for at in range(width):
                    moved = ahead[level, at] + (slope[level, at] - pulled[level, at]) / curvature
                    ahead[level, at] = moved + momentum * (moved - weights[unit, level, at])
                    weights[unit, level, at] = moved
