"""Sums by item in a small hash table, inside a kernel.

In a table as long as a huge catalogue, nearly every addition waits for memory. `keys` and `total`
start as zeros and are left so.
"""

import numpy as np

from recsys.compute.parallel import inlined, kernel
from recsys.compute.simd import prefetch
from recsys.core.arrays import Codes, Floats

_FEWEST_ITEMS = 1 << 18  # a shorter catalogue's own table stays in the cache
_MOST_SLOTS = 1 << 19
_ENTRIES_AHEAD, _ENTRIES_IN_A_LINE = 128, 16


@inlined
def empty_keys(n_items: int) -> Codes:
    return np.zeros(0 if n_items < _FEWEST_ITEMS else min(n_items // 4, _MOST_SLOTS), np.int32)


@inlined
def mask_for(terms: int, keys: Codes) -> int:
    """The last slot of a table for so many terms, or 0 where it would gain nothing."""
    slots = 16
    while slots < 4 * terms:
        slots *= 2
    return slots - 1 if slots <= len(keys) else 0


@inlined
def slot_of(keys: Codes, mask: int, item: int) -> np.uint64:
    """The item's slot, or else the empty one that it would take."""
    slot = (np.uint64(item) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) & np.uint64(mask)
    while min(np.uint32(keys[slot]), np.uint32(keys[slot] ^ (item + 1))):
        slot = (slot + np.uint64(1)) & np.uint64(mask)
    return slot


@kernel
def add_terms(
    item: Codes,
    value: Floats,
    weight: float,
    keys: Codes,
    total: Floats,
    mask: int,
    used: Codes,
    found: int,
) -> int:
    """The first `found` of `used` are the slots that are taken. Returns their new number."""
    for at in range(len(item)):
        slot = slot_of(keys, mask, item[at])
        used[np.uint64(found)] = slot
        found += keys[slot] == 0
        keys[slot] = item[at] + 1
        total[slot] += weight * value[at]
    return found


@kernel
def take_sums(keys: Codes, total: Floats, used: Codes, out: Floats) -> None:
    """Replace each used slot with its item, and put its sum in `out`."""
    for at in range(len(used)):
        slot = np.uint32(used[at])
        used[at], out[at] = keys[slot] - 1, total[slot]
        keys[slot], total[slot] = 0, 0


@inlined
def fetch_ahead(item: Codes, value: Floats, start: int, stop: int) -> None:
    """Begin to load a run of terms, which is too short for the processor to foresee."""
    for at in range(start, min(stop, start + _ENTRIES_AHEAD), _ENTRIES_IN_A_LINE):
        prefetch(item, at)
        prefetch(value, at)
