"""What `sasrec` learns from: users' events end to end, cut into windows with no padding."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recsys.compute.parallel import kernel
from recsys.core.arrays import Codes, Floats, Longs
from recsys.data.interactions import Interactions
from recsys.models.deep.sasrec import EPOCH_EVENTS, Sasrec
from recsys.models.deep.sequences import Sequences
from recsys.models.deep.transformer import NEVER

_LONGEST = 2048
_FEWEST_STEPS, _FEWEST_EVENTS = 32, 512
# A step is in two parts, for two threads. Their number is fixed, so one seed gives one result.
_PARTS, _WORTH_PARTS = 2, 1024
_RARE_REPEATS = 0.02


@dataclass(frozen=True)
class Batch:
    items: Longs
    """The distinct items. `inputs`, `targets` and `negatives` are positions among them."""
    inputs: Longs
    marks: Longs
    run: Longs
    """Windows x places. It is equal for the events of one user."""
    targets: Longs
    weights: Floats
    negatives: Longs
    offsets: Floats
    """Events x negatives: what to add to each logit."""
    noise: Longs
    """Random numbers for dropout."""


class Batches:
    def __init__(self, settings: Sasrec, data: Interactions, random: np.random.Generator) -> None:
        self.sequences = Sequences.of(data, _LONGEST)
        self._random, self._settings, self.blocks = random, settings, settings.blocks
        self.counts = 1 + np.bincount(self.sequences.item, self.sequences.weight, data.n_items)
        shares = np.sqrt(self.counts) / np.sqrt(self.counts).sum()
        self._chance = np.minimum(settings.negatives * shares, 1)
        self._ladder = np.cumsum(self._chance)
        self.repeats = len(data.unmerged) > (1 + _RARE_REPEATS) * len(data)
        """Whether users come back to items. If not, a seen item is no rival, as in a list."""

    def sample(self) -> Sequences:
        """An epoch's events: of users who have two or more, in a new order."""
        users = self._random.permutation(np.flatnonzero(self.sequences.sizes > 1))
        enough = np.searchsorted(np.cumsum(self.sequences.sizes[users]), EPOCH_EVENTS) + 1
        return self.sequences.take(users[:enough], _LONGEST).shuffled(self._random)

    def epoch(self) -> list[list[Draw]]:
        """The parts of each step."""
        random, window, events = self._random, self._settings.window, self.sample()
        at = np.delete(np.arange(len(events)), events.indptr[1:] - 1)
        if not len(at):
            return []
        windows = random.permutation(np.resize(at, (-(-len(at) // window), window)))
        size = min(self._settings.batch_size, max(len(at) // _FEWEST_STEPS, _FEWEST_EVENTS))
        steps = []
        for step in np.array_split(windows, min(-(-windows.size // size), len(windows))):
            parts = np.array_split(step, min(_PARTS if size >= _WORTH_PARTS else 1, len(step)))
            steps.append([Draw(self, events, part, *random.spawn(1)) for part in parts])
        return steps

    def negatives(self, random: np.random.Generator) -> tuple[Longs, Floats]:
        """Items, ascending, and the log of how many each stands for. The sample is systematic."""
        rungs = np.arange(random.random() * min(self._ladder[-1], 1), self._ladder[-1])
        items = np.searchsorted(self._ladder[:-1], rungs)
        return items, -np.log(self._chance[items], dtype=np.float32)


@dataclass(frozen=True)
class Draw:
    """A batch that is yet to be laid out, which the thread that learns from it does."""

    source: Batches
    events: Sequences
    windows: Longs
    random: np.random.Generator

    def batch(self) -> Batch:
        events, at = self.events, self.windows.ravel()
        negatives, stands_for = self.source.negatives(self.random)
        offsets = np.empty((len(at), len(negatives)), np.float32)
        first = at + 1 if self.source.repeats else events.indptr[events.user[at]]
        _offsets(events.item, at, first, negatives, stands_for, offsets)
        named = np.concatenate([events.item[at], events.item[at + 1], negatives])
        items, place = np.unique(named, return_inverse=True)
        inputs, targets, negatives = np.split(place, [len(at), 2 * len(at)])
        return Batch(
            items=items,
            inputs=inputs,
            marks=events.marks[at].astype(np.int64),
            run=np.cumsum(np.diff(at, prepend=0) != 1).reshape(self.windows.shape),
            targets=targets,
            weights=events.weight[at + 1],
            negatives=negatives,
            offsets=offsets,
            noise=self.random.integers(2**31, size=1 + 2 * self.source.blocks),
        )


@kernel
def _offsets(
    item: Codes, at: Longs, first: Longs, negatives: Longs, stands_for: Floats, out: Floats
) -> None:
    """The items from an event's `first` to its target are no rivals of that target."""
    for row in range(len(at)):
        goes_on = row > 0 and first[row] == first[row - 1] and at[row] == at[row - 1] + 1
        before = out[row - 1] if goes_on else stands_for
        for column in range(len(negatives)):
            out[row, column] = before[column]
        for event in range(at[row] + 1 if goes_on else first[row], at[row] + 2):
            column = np.searchsorted(negatives, item[event])
            if column < len(negatives) and negatives[column] == item[event]:
                out[row, column] = NEVER
