"""How much each item was being chosen at any moment, knowing nothing later.

The clock ticks with the data, not the calendar: each tick holds an equal share of the rows. So one
half-life suits a shop with a busy year and one with twenty quiet ones.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from recsys.compute.parallel import kernel, map_chunks
from recsys.core.arrays import Codes, Floats, Longs
from recsys.core.storage import Stored
from recsys.data.crowd import Crowd
from recsys.data.interactions import Interactions
from recsys.data.log import PURCHASE
from recsys.models.common.weights import strengths

_TICKS = 1024


@dataclass(frozen=True, eq=False)
class Timeline(Stored):
    tag = "timeline"

    ends: Longs
    """The time of each tick's last row. Rows with no time are in the first tick."""
    clock: Floats
    """The share of all rows that have happened by the end of each tick."""
    amounts: sparse.csr_array
    """Items x ticks."""

    @classmethod
    def of(cls, crowd: Crowd) -> Timeline:
        """Each purchase counts at its own time, however many came before it."""
        times = np.sort(crowd.sample.unmerged.time)
        shares = np.arange(1, _TICKS) / _TICKS
        ends = times[np.ceil(shares * len(times)).astype(np.int64) - 1] if len(times) else times
        ends = np.unique(np.append(ends, crowd.end))
        del times
        sizes, amounts = crowd.sum(partial(_by_tick, ends))
        return cls(ends, (np.cumsum(sizes) / sizes.sum()).astype(np.float32), amounts)

    def tick(self, time: Longs) -> Codes:
        """The last tick that was over by each time; -1 before the first."""
        return (np.searchsorted(self.ends, time, side="right") - 1).astype(np.int32)

    def faded(self, *half_lives: float) -> FadedSums:
        """A half-life is a share of all rows."""
        rates = (np.log(2) / np.array(half_lives)).astype(np.float32)
        sums = np.empty((self.amounts.nnz, len(rates)), np.float32)
        amounts = self.amounts
        _run_up(amounts.indptr, amounts.indices, amounts.data, self.clock, rates, sums)
        return FadedSums(self, rates, sums)


def _by_tick(ends: Longs, data: Interactions) -> tuple[Longs, sparse.csr_array]:
    """Each tick's events, and each item's amount in it."""
    if data.log is None:
        amount = strengths(data)
    else:
        counts = data.log.columns().get("kind", PURCHASE) == data.log.strongest
        amount = (data.per_event(data.liked) & counts).astype(np.float32)
        data = data.unmerged
    tick = np.searchsorted(ends, data.time).astype(np.int32)
    amounts = sparse.csr_array((amount, (data.item, tick)), (data.n_items, len(ends)))
    return np.bincount(tick, minlength=len(ends)), amounts


@dataclass(frozen=True, eq=False)
class FadedSums:
    timeline: Timeline
    rates: Floats
    running: Floats
    """For each entry of the timeline, the item's sums just after it."""

    def at(self, item: Codes, tick: Codes) -> Floats:
        """Pairs x half-lives: each item's amounts up to a tick, faded by their age."""
        sums = np.empty((len(item), len(self.rates)), np.float32)
        line = self.timeline
        known = line.amounts.indptr, line.amounts.indices, line.clock, self.rates, self.running
        map_chunks(lambda a, b: _read(*known, item[a:b], tick[a:b], sums[a:b]), len(item), 1 << 16)
        return sums


@kernel
def _run_up(
    indptr: Codes, ticks: Codes, amount: Floats, clock: Floats, rates: Floats, out: Floats
) -> None:
    for item in range(len(indptr) - 1):
        for entry in range(indptr[item], indptr[item + 1]):
            for n in range(len(rates)):
                out[entry, n] = amount[entry]
                if entry > indptr[item]:
                    passed = clock[ticks[entry]] - clock[ticks[entry - 1]]
                    out[entry, n] += out[entry - 1, n] * np.exp(-rates[n] * passed)


@kernel
def _read(
    indptr: Codes,
    ticks: Codes,
    clock: Floats,
    rates: Floats,
    running: Floats,
    item: Codes,
    tick: Codes,
    out: Floats,
) -> None:
    for pair in range(len(item)):
        first, high = indptr[item[pair]], indptr[item[pair] + 1]
        low = high if tick[pair] == len(clock) - 1 else first
        while low < high:
            middle = (low + high) // 2
            if ticks[middle] <= tick[pair]:
                low = middle + 1
            else:
                high = middle
        for n in range(len(rates)):
            out[pair, n] = 0
            if low > first:
                passed = clock[tick[pair]] - clock[ticks[low - 1]]
                out[pair, n] = running[low - 1, n] * np.exp(-rates[n] * passed)
