"""A trained causal transformer, in NumPy. `sasrec_network` has the same sums in PyTorch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recsys.compute.parallel import map_jobs
from recsys.core.arrays import Floats, Longs
from recsys.core.storage import Stored
from recsys.models.deep.sequences import Sequences

NEVER = -1e4
"""A logit that a softmax turns to 0."""
EPSILON = 1e-5

_EVENTS_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class Transformer(Stored):
    tag = "transformer"

    marks: Floats
    """What an event's kind and timing add to its item's vector."""
    matrices: Floats
    """Blocks x 8 squares: query, key, value, output, and two into and two out of the perceptron."""
    nearness: Floats
    """Blocks x heads x window: what the steps back to an event add to its attention."""

    @property
    def window(self) -> int:
        return int(self.nearness.shape[2])

    def __call__(self, item_vectors: Floats, sequences: Sequences) -> Floats:
        """Each user's vector after their last event, or zeros. All vectors have length 1."""
        out = np.zeros((len(sequences.sizes), item_vectors.shape[1]), np.float32)
        sizes, marks = np.minimum(sequences.sizes, self.window), sequences.marks

        def run(users: Longs) -> None:
            back = np.arange(sizes[users[-1]], 0, -1)
            absent = back > sizes[users, None]
            at = sequences.indptr[users + 1, None] - np.where(absent, 1, back)
            values = item_vectors[sequences.item[at]] * out.shape[1] ** 0.5
            for mark in np.moveaxis(marks[at], 2, 0):
                values += self.marks[mark]
            out[users] = self._last(values, absent)

        # Users of much the same length go together, so that little is padding.
        users = np.argsort(sizes, kind="stable")[np.count_nonzero(sizes == 0) :]
        cuts = np.flatnonzero(np.diff(np.cumsum(sizes[users]) // _EVENTS_AT_ONCE)) + 1
        map_jobs(run, np.split(users, cuts) if len(users) else [])
        return out

    def _last(self, values: Floats, absent: np.ndarray) -> Floats:
        """`values` are users x places x width."""
        (blocks, heads, _), (users, places, width) = self.nearness.shape, values.shape
        back = np.subtract.outer(np.arange(places), np.arange(places))
        padding = (np.float32(NEVER) * absent)[:, None, None]

        def by_head(flat: Floats) -> Floats:
            return flat.reshape(users, -1, heads, width // heads).swapaxes(1, 2)

        values = values.reshape(-1, width)
        for block, (query, key, value, output, *perceptron) in enumerate(self.matrices):
            asking = shown = _normalised(values)
            if block == blocks - 1:  # nothing reads what it makes of the earlier places
                last = slice(places - 1, None, places)
                values, asking, back = values[last], shown[last], back[-1:]
            queries = by_head(asking @ query) * (width // heads) ** -0.5
            attention = queries @ by_head(shown @ key).swapaxes(2, 3)
            attention += np.where(back < 0, np.float32(NEVER), self.nearness[block][:, back])
            attention += padding
            attention -= attention.max(axis=3, keepdims=True)
            np.exp(attention, out=attention)
            mixed = attention @ by_head(shown @ value) / attention.sum(axis=3, keepdims=True)
            values = values + mixed.swapaxes(1, 2).reshape(-1, width) @ output
            shown, half = _normalised(values), len(perceptron) // 2
            for into, out_of in zip(perceptron[:half], perceptron[half:], strict=True):
                values += np.maximum(shown @ into, 0) @ out_of
        return _normalised(values) * width**-0.5


def _normalised(values: Floats) -> Floats:
    values = values - values.mean(axis=-1, keepdims=True)
    values *= (np.vecdot(values, values)[..., None] / values.shape[-1] + EPSILON) ** -0.5
    return values
