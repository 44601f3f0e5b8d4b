"""A crowd's groups on a cluster: one for each part, made anew from its file by every job."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeVar

import numpy as np

from recsys.compute.groups import Finish, Groups, Lines, added
from recsys.core.arrays import Longs
from recsys.data.interactions import Interactions
from recsys.spark.parts import Parts

Value = TypeVar("Value")
Result = TypeVar("Result")

# These three bound a task's memory.
_PAIRS_IN_A_RANGE = 32_000_000
_LINES_IN_A_BATCH = 4_000_000
_RANGES_A_SENDER = 32
_VISITS_FOR_A_PAIR = 256  # so that a range is not too long a task either


@dataclass(frozen=True, eq=False)
class Spread(Groups[Value]):
    parts: Parts
    make: Callable[[Interactions], Value]

    @staticmethod
    def of(parts: Parts) -> Spread[Interactions]:
        return Spread(parts.light(), lambda rows: rows)

    def value(self, part: int) -> Value:
        return self.make(self.parts.read(part))

    def map(self, function: Callable[[Value], Result]) -> Groups[Result]:
        make = self.make
        return Spread(self.parts, lambda rows: function(make(rows)))

    def sum(self, function: Callable[[Value], Result]) -> Result:
        return self.parts.sum(lambda rows: function(self.make(rows)), added)

    def by_items(self: Any, visits: Longs, finish: Finish[Result]) -> list[Result]:
        """Users' lines are shuffled, and not their pairs, of which there are far more."""
        edges, most_lines = _ranges(visits), _LINES_IN_A_BATCH
        numbers = np.arange(len(edges) - 1)
        shares = np.array_split(numbers, -(-len(numbers) // _RANGES_A_SENDER))

        def send(job: tuple[int, Longs]) -> Iterator[tuple[int, tuple[int, Lines]]]:
            part, lines = job[0], self.value(job[0])
            for number in job[1].tolist():
                yield number, (part, lines.touching(*edges[number : number + 2]))

        def receive(number: int, parcels: Iterator[tuple[int, Lines]]) -> Result:
            return finish(_batches(parcels, most_lines), *edges[number : number + 2])

        jobs = list(product(range(len(self.parts)), shares))
        results: list[Result] = self.parts.cluster.shuffle(send, jobs, receive, len(numbers))
        return results


def _ranges(visits: Longs) -> list[int]:
    """The edges of two or more ranges of items, of about equal cost."""
    cost = np.cumsum(np.minimum(visits, len(visits)) + visits / _VISITS_FOR_A_PAIR)
    count = max(int(np.ceil(cost[-1] / _PAIRS_IN_A_RANGE)), 2)
    inner = np.searchsorted(cost, cost[-1] * np.arange(1, count) / count)
    return sorted({0, *inner.tolist(), len(visits)})


def _batches(parcels: Iterator[tuple[int, Lines]], most_lines: int) -> Iterator[Lines]:
    """Parcels come in any order. Each batch is in the parts' order, so that sums repeat."""
    waiting: dict[int, Lines] = {}
    for part, lines in parcels:
        if waiting and sum(map(len, waiting.values())) + len(lines) > most_lines:
            yield Lines.joined([waiting.pop(one) for one in sorted(waiting)])
        waiting[part] = lines
    yield Lines.joined([waiting.pop(one) for one in sorted(waiting)])
