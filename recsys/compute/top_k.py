"""Finding the largest few of many values, inside a kernel."""

import numpy as np

from recsys.compute.parallel import kernel
from recsys.compute.simd import LANES, at_least, load, lowest_bit, spread
from recsys.core.arrays import Codes, Floats

# Sums for this share of the catalogue are quicker to find by reading all of it than by revisiting.
CROWDED = 0.25
_LEAST_POSITIVE = np.finfo(np.float32).smallest_subnormal


@kernel
def lower_bound(values: Floats, rank: int) -> np.float32:
    """It is positive. At least `rank` values reach it, if so many are positive, and few more do.

    It is the rank-th largest of the maxima of twice as many groups, which one SIMD pass finds.
    """
    groups = 2 * rank
    if len(values) < 2 * groups:
        return _LEAST_POSITIVE
    maxima = np.zeros(groups, np.float32)
    for first in range(0, len(values), groups):
        some = values[first : first + groups]
        for group in range(len(some)):
            maxima[group] = some[group] if some[group] > maxima[group] else maxima[group]
    return max(largest(maxima, rank), _LEAST_POSITIVE)


@kernel
def largest(values: Floats, rank: int) -> np.float32:
    """The rank-th largest of values that are not negative, found bit by bit from the highest.

    Such floats sort as their bits do, and counting in SIMD lanes is quicker than Hoare's branches.
    """
    bits, found = values.view(np.int32), np.zeros(1, np.int32)
    for place in range(30, -1, -1):
        trial, reach = np.int32(found[0] | 1 << place), np.int32(0)
        for at in range(len(bits)):
            reach = np.int32(reach + (bits[at] >= trial))
        found[0] = trial if reach >= rank else found[0]
    return np.float32(found.view(np.float32)[0])


@kernel
def reaching(values: Floats, floor: np.float32, places: Codes) -> int:
    """Write down the places of the values that reach the floor, and tell how many there are."""
    count, whole, floors = 0, len(values) // LANES * LANES, spread(floor)
    for first in range(0, whole, LANES):
        lanes = np.int64(at_least(load(values, first), floors))
        while lanes:
            places[np.uint64(count)] = first + lowest_bit(lanes)
            count, lanes = count + 1, lanes & (lanes - 1)
    for at in range(whole, len(values)):
        if values[at] >= floor:
            places[count], count = at, count + 1
    return count
