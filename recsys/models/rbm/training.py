"""Contrastive divergence in minibatches.

A batch runs in two threaded phases: chains, case by case, which only read the weights; then
updates, unit by unit, which share no weight. So the thread count changes nothing.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from recsys.compute.parallel import map_jobs
from recsys.core.arrays import Codes, Floats, Longs
from recsys.models.common.factors import Penalty
from recsys.models.rbm import kernels

# Divided among the levels: with few, the gradients are small and a narrow start is slow to leave.
_INITIAL_SPREAD = 0.12
_RATINGS_A_JOB = 2048
# A unit with many more ratings than this in a batch steps by their mean, not their sum.
_CROWD = 10
# The most of the running average that outlasts an epoch.
_MEMORY = 0.7


def _spans(bounds: Longs | Codes, ratings: int) -> list[tuple[int, int]]:
    """Cuts rows, given where each starts, into runs of about this many ratings."""
    cuts = np.searchsorted(bounds, np.arange(0, bounds[-1], ratings))
    return list(pairwise(np.unique(np.append(cuts, len(bounds) - 1)).tolist()))


@dataclass(frozen=True)
class MiniBatch:
    """Some cases' ratings, and the same ratings grouped by visible unit."""

    cases: Codes
    places: sparse.csr_array
    case: Codes
    units: Codes
    bounds: Longs
    rows: Codes

    @classmethod
    def of(cls, places: sparse.csr_array, cases: Codes) -> "MiniBatch":
        own = places[cases]
        case = np.repeat(np.arange(len(cases), dtype=np.int32), np.diff(own.indptr))
        rows = np.argsort(own.indices, kind="stable").astype(np.int32)
        units, starts = np.unique(own.indices[rows], return_index=True)
        return cls(cases, own, case, units, np.append(starts, own.nnz), rows)


class Trainer:
    """`places` is cases x units. The weights have a last row of zeros, for an UNKNOWN unit."""

    def __init__(
        self,
        places: sparse.csr_array,
        case_logits: Floats,
        unit_logits: Floats,
        *,
        hidden: int,
        batch_size: int,
        gibbs_steps: int,
        learning_rate: float,
        penalty: Penalty,
        curve_penalty: float,
        tempering: float,
        averaging: bool,
        seed: int,
    ) -> None:
        self._random = np.random.default_rng(seed % 2**64)
        self._case_logits, self._unit_logits = case_logits, unit_logits
        self._gibbs_steps, self._learning_rate = gibbs_steps, np.float32(learning_rate)
        self._curve_penalty, self._tempering = np.float32(curve_penalty), tempering
        self._n_ratings = places.nnz
        self.weights = self._random.standard_normal((*unit_logits.shape, hidden + 1), np.float32)
        self.weights *= _INITIAL_SPREAD / unit_logits.shape[1]
        self.weights[-1] = self.weights[:, :, -1] = 0
        self.average = self.weights.copy() if averaging else self.weights
        """Of the last few epochs' weights, in which the noise of the sampled steps cancels."""
        self._epochs = 0
        self.hidden_bias = np.zeros(hidden + 1, np.float32)

        sizes = np.bincount(places.indices, minlength=places.shape[1])
        self._penalty_a_rating = penalty.of(sizes) / np.maximum(sizes, 1).astype(np.float32)
        order = self._random.permutation(places.shape[0]).astype(np.int32)
        starts = np.concatenate([[0], np.cumsum(np.diff(places.indptr)[order])])
        self._batches = [MiniBatch.of(places, order[a:b]) for a, b in _spans(starts, batch_size)]

    def epoch(self) -> float:
        """Returns the root mean squared error of the reconstructions, in levels."""
        order = self._random.permutation(len(self._batches))
        error = sum(self._learn(self._batches[at]) for at in order)
        if self.average is not self.weights:
            self.average -= self.weights
            self.average *= min(self._epochs / (self._epochs + 4), _MEMORY)
            self.average += self.weights
        self._epochs += 1
        return float(np.sqrt(error / self._n_ratings))

    def _learn(self, batch: MiniBatch) -> float:
        places, width = batch.places, len(self.hidden_bias)
        noise = self._random.random((len(batch.cases), self._gibbs_steps, width), np.float32)
        before, after = np.empty((2, len(batch.cases), width), np.float32)
        chances = np.empty((places.nnz, self.weights.shape[1]), np.float32)
        logits = self._case_logits[batch.cases]

        def run_chains(span: tuple[int, int]) -> float:
            cases = slice(*span)
            machine = (
                self.weights,
                self.hidden_bias,
                self._tempering,
                self._unit_logits,
                logits[cases],
            )
            rows = places.indptr[cases.start :], places.indices, places.data
            return kernels.run_chains(
                *machine, *rows, noise[cases], before[cases], after[cases], chances
            )

        error = sum(map_jobs(run_chains, _spans(places.indptr, _RATINGS_A_JOB)))

        counts = np.diff(batch.bounds).astype(np.float32)
        steps = (self._learning_rate / (1 + counts / _CROWD)).astype(np.float32)
        pull = steps * counts * self._penalty_a_rating[batch.units]
        decays, curves = np.reciprocal(1 + pull), np.reciprocal(1 + pull * self._curve_penalty)

        def update(span: tuple[int, int]) -> None:
            runs = slice(*span)
            rows = batch.bounds[runs.start :], batch.rows, batch.case, places.data
            chains = before, after, chances
            kernels.update_weights(
                self.weights,
                batch.units[runs],
                *rows,
                *chains,
                steps[runs],
                decays[runs],
                curves[runs],
            )

        map_jobs(update, _spans(batch.bounds, _RATINGS_A_JOB))
        self.hidden_bias += self._learning_rate * (before - after).mean(axis=0)
        return error
