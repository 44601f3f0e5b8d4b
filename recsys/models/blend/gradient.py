"""The gradient of the re-ranker's listwise loss.

A step is too small for NumPy: its calls hold the interpreter's lock, so that several networks would
learn no faster side by side than in turn.
"""

from typing import Any

import numpy as np

from recsys.compute.parallel import inlined, vector_kernel
from recsys.compute.simd import LANES, fma, load, spread, store, total
from recsys.core.arrays import Floats, Longs

UNITS = 3 * LANES
"""A network has a multiple of this many."""
_ROWS = 4  # with the units' lanes, their sums fill the registers


@vector_kernel
def loss_gradient(
    features: Floats,
    gain: Floats,
    offset: Floats,
    users: Longs,
    linear: Floats,
    hidden: Floats,
    bias: Floats,
    output: Floats,
) -> tuple[Floats, Floats, Floats, Floats]:
    """Of these users' mean of -sum(gain x log softmax(score + offset)), by each of the weights."""
    _, places, width = features.shape
    zero, n_units = np.float32(0), len(output)
    weights = np.empty((width, n_units), np.float32)
    for unit in range(n_units):
        for column in range(width):
            weights[column, unit] = hidden[unit, column]
    units = np.zeros((places + _ROWS, n_units), np.float32)
    through = np.zeros((places + _ROWS, n_units), np.float32)
    flat_units, flat_through = units.ravel(), through.ravel()
    of_linear = np.zeros(width, np.float32)
    of_hidden = np.zeros((width + _ROWS, n_units), np.float32)
    of_bias, of_output = np.zeros(n_units, np.float32), np.zeros(n_units, np.float32)
    error = np.empty(places, np.float32)

    for user in users:
        own = features[user]
        for place in range(places):
            for unit in range(0, n_units, LANES):
                store(units, place * n_units + unit, load(bias, unit))
        _add_product(own, width, 1, places, weights, width, units)
        for at in range(len(flat_units)):
            flat_units[at] = max(flat_units[at], zero)
        for place in range(places):
            score, sums = offset[user, place], spread(0)
            for column in range(width):
                score += linear[column] * own[place, column]
            for unit in range(0, n_units, LANES):
                sums = fma(load(output, unit), load(units, place * n_units + unit), sums)
            error[place] = score + total(sums)
        _softmax_slope(error, gain[user], len(users))

        for place in range(places):
            for column in range(width):
                of_linear[column] += error[place] * own[place, column]
            for unit in range(0, n_units, LANES):
                at, slope = place * n_units + unit, spread(error[place])
                store(of_output, unit, fma(slope, load(units, at), load(of_output, unit)))
                store(through, at, slope * load(output, unit))
        for at in range(len(flat_units)):
            flat_through[at] = flat_through[at] if flat_units[at] > 0 else zero
        for place in range(places):
            for unit in range(0, n_units, LANES):
                term = load(through, place * n_units + unit)
                store(of_bias, unit, fma(term, spread(1), load(of_bias, unit)))
        _add_product(own, 1, width, width, through, places, of_hidden)
    return of_linear, of_hidden[:width].T, of_bias, of_output


@inlined
def _softmax_slope(score: Floats, gain: Floats, n_users: int) -> None:
    """Turn one user's scores into the slope of the loss along each."""
    best, chances, wanted = np.float32(-np.inf), np.float32(0), np.float32(0)
    for place in range(len(score)):
        best = max(best, score[place])
    for place in range(len(score)):
        score[place] = np.exp(score[place] - best)
        chances, wanted = chances + score[place], wanted + gain[place]
    for place in range(len(score)):
        score[place] = (score[place] * wanted / chances - gain[place]) / np.float32(n_users)


@inlined
def _add_product(
    left: Floats, row_step: int, step: int, rows: int, right: Floats, length: int, out: Floats
) -> None:
    """out += left @ right, where `left` is read by these steps. `out` has spare rows."""
    flat, width = left.ravel(), out.shape[1]
    for row in range(0, rows, _ROWS):
        first, second = row * row_step, min(row + 1, rows - 1) * row_step
        third, fourth = min(row + 2, rows - 1) * row_step, min(row + 3, rows - 1) * row_step
        for unit in range(0, width, UNITS):
            at = row * width + unit
            a, b = _units(out, at), _units(out, at + width)
            c, d = _units(out, at + 2 * width), _units(out, at + 3 * width)
            for inner in range(length):
                term = _units(right, inner * width + unit)
                a = _added(a, flat[np.uint64(first + inner * step)], term)
                b = _added(b, flat[np.uint64(second + inner * step)], term)
                c = _added(c, flat[np.uint64(third + inner * step)], term)
                d = _added(d, flat[np.uint64(fourth + inner * step)], term)
            for part in range(3):
                to = at + part * LANES
                store(out, to, a[part])
                store(out, to + width, b[part])
                store(out, to + 2 * width, c[part])
                store(out, to + 3 * width, d[part])


@inlined
def _units(table: Floats, at: int) -> Any:
    return load(table, at), load(table, at + LANES), load(table, at + 2 * LANES)


@inlined
def _added(sums: Any, factor: np.float32, term: Any) -> Any:
    times = spread(factor)
    return fma(times, term[0], sums[0]), fma(times, term[1], sums[1]), fma(times, term[2], sums[2])
