"""The re-ranker: score = linear . x + output . relu(hidden x + bias), learned by listwise softmax.

The penalties are fixed while the evidence grows with the users. So with few users the hidden layer
fades away, which leaves a linear mix, and with fewer still that stays at a plain sum of scores.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from recsys.compute.parallel import map_jobs
from recsys.core.arrays import Floats
from recsys.core.storage import Stored
from recsys.models.blend.gradient import UNITS, loss_gradient

_NETWORKS = 4
_USERS_IN_A_STEP = 48
_STEPS = 1400
_FEWEST_STEPS = 100
_STEP_SIZE = 0.005
_LINEAR_PENALTY = 100.0
_HIDDEN_PENALTY = 16.0


@dataclass(frozen=True, eq=False)
class Examples:
    names: tuple[str, ...]
    features: Floats
    """Users x candidates x features."""
    gain: Floats
    """Users x candidates: what it is worth to put each first."""
    offset: Floats
    """Users x candidates: the log of how many each stands for, so minus infinity for padding."""

    @classmethod
    def joined(cls, parts: Sequence[Examples], names: Sequence[str]) -> Examples:
        """With the named features, which every part has."""
        gain, offset = (
            np.concatenate([getattr(part, field) for part in parts]) for field in ("gain", "offset")
        )
        features, start = np.empty((*gain.shape, len(names)), np.float32), 0
        for part in parts:
            columns, stop = [part.names.index(name) for name in names], start + len(part.gain)
            np.take(part.features, columns, 2, features[start:stop], "clip")
            start = stop
        return cls(tuple(names), features, gain / gain.sum(axis=1).mean(), offset)

    def take(self, users: slice) -> Examples:
        return Examples(self.names, self.features[users], self.gain[users], self.offset[users])


@dataclass(frozen=True, eq=False)
class Reranker(Stored):
    tag = "blend.reranker"

    features: tuple[str, ...]
    """The name of each input, in the order of the weights."""
    linear: Floats
    hidden: Floats
    """Units x features."""
    bias: Floats
    output: Floats

    @classmethod
    def plain(cls, weights: dict[str, float]) -> Reranker:
        """A weighted sum of the features."""
        linear, nothing = np.array([*weights.values()], np.float32), np.zeros(0, np.float32)
        return cls(tuple(weights), linear, nothing.reshape(0, len(linear)), nothing, nothing)

    def widened(self, names: tuple[str, ...]) -> Reranker:
        """The same function of these features, which hold ours."""
        places = np.equal.outer(np.array(self.features), np.array(names)).astype(np.float32)
        return replace(
            self, features=names, linear=self.linear @ places, hidden=self.hidden @ places
        )

    def losses(self, examples: Examples) -> Floats:
        """What learning lowers, for each user."""
        score = self.widened(examples.names)(examples.features.transpose(0, 2, 1))
        score += np.maximum(examples.offset, -1e9)
        return -(examples.gain * log_softmax(score, axis=1)).sum(axis=1)

    def __call__(self, features: Floats) -> Floats:
        """From users x features x places to users x places."""
        units = self.hidden @ features
        units += self.bias[:, None]
        return self.linear @ features + self.output @ np.maximum(units, 0, out=units)

    @property
    def parts(self) -> tuple[Floats, ...]:
        return self.linear, self.hidden, self.bias, self.output


def learn(
    examples: Examples, prior: Reranker, regularization: float, seed: int, brief: bool = False
) -> Reranker:
    """The mean of a few new networks, or else the prior's own network trained further.

    It standardises the examples' features in place. `brief` does a quarter of the work.
    """
    features = examples.features
    sample = features[:: 1 + len(features) // 2000]
    mean = sample.mean(axis=(0, 1), dtype=np.float64).astype(np.float32)
    spread = sample.std(axis=(0, 1), dtype=np.float64).astype(np.float32)
    spread[spread < 1e-4] = 1
    features -= mean
    features /= spread
    rest = _rescaled(prior.widened(examples.names), spread, mean)

    most_steps = int(np.clip(len(features) // 6, _STEPS, 2 * _STEPS)) // (1 + brief)
    steps = min(most_steps, _FEWEST_STEPS + 2 * len(features) // 3)

    def one(number: int) -> Reranker:
        return _descend(
            examples, rest, steps, regularization, np.random.default_rng([seed % 2**64, number])
        )

    networks = map_jobs(one, range(1 if len(prior.output) else _NETWORKS // (1 + brief)))
    linear, hidden, bias, output = zip(*(network.parts for network in networks), strict=True)
    joined = np.vstack(hidden), np.concatenate(bias), np.concatenate(output) / len(networks)
    mixed = Reranker(examples.names, np.mean(linear, axis=0), *joined)
    return _rescaled(mixed, 1 / spread, -mean / spread)


def _rescaled(network: Reranker, scale: Floats, shift: Floats) -> Reranker:
    """Of x, where the network is of scale * x + shift. A constant term changes no order."""
    return replace(
        network,
        linear=network.linear * scale,
        hidden=network.hidden * scale,
        bias=network.bias + network.hidden @ shift,
    )


def _descend(
    examples: Examples,
    rest: Reranker,
    steps: int,
    regularization: float,
    random: np.random.Generator,
) -> Reranker:
    """Adam, with a step that falls to zero. The penalties pull towards `rest`."""
    n_users, _, n_features = examples.features.shape
    start, rests = rest.parts, rest.parts
    if not len(rest.output):
        zeros = np.zeros(UNITS, np.float32)
        hidden = random.standard_normal((UNITS, n_features), np.float32) / n_features**0.5
        start = rest.linear, hidden, zeros, random.standard_normal(UNITS, np.float32) * 0.05
        rests = rest.linear, zeros[:, None], zeros, zeros
    network = Reranker(rest.features, *(part.copy() for part in start))
    penalties = _LINEAR_PENALTY, _HIDDEN_PENALTY, 0, _HIDDEN_PENALTY
    pulls = [regularization * penalty / n_users for penalty in penalties]
    moments = [(np.zeros_like(part), np.zeros_like(part)) for part in network.parts]
    given = examples.features, examples.gain, examples.offset
    for step in range(1, steps + 1):
        users = random.integers(n_users, size=_USERS_IN_A_STEP)
        size = _STEP_SIZE * min(1, 2 * (1 - step / steps))
        size *= (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        slopes = loss_gradient(*given, users, *network.parts)
        for part, slope, pull, at_rest, (mean, square) in zip(
            network.parts, slopes, pulls, rests, moments, strict=True
        ):
            slope += pull * (part - at_rest)
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope * slope - square)
            part -= size * mean / (np.sqrt(square) + 1e-8)
    return network
