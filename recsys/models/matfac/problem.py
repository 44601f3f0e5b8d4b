"""What SGD and ALS both minimise, where they start, and what they return.

    sum over ratings (r_ui - mean - b_u - b_i - p_u . q_i)^2
        + sum over users (penalty_u |p_u|^2 + bias_penalty_u b_u^2) + the same over items

Training works in stars: ratings on any other scale are shrunk or stretched to a span of 4.
"""

import math
from collections.abc import Callable

import numpy as np

from recsys.compute import simd
from recsys.compute.least_squares import Unknowns
from recsys.core.arrays import UNKNOWN, Codes, Floats, Longs
from recsys.data.interactions import Interactions
from recsys.errors import ModelError
from recsys.models.base import Context, Start
from recsys.models.common.factors import FactorScorer, Penalty
from recsys.models.common.stopping import EpochLoop, run_epochs
from recsys.models.matfac.penalties import Penalties, suited_penalties
from recsys.models.matfac.settings import MatFac
from recsys.scoring.dense import ItemVectors

# With no biases, a penalty on the vectors also drags the mean down, so it is kept lighter.
_UNBIASED_SHRINKAGE = 0.4
# In stars. No model that is still learning is this far out.
_DIVERGED = 1e3


class MatFacProblem:
    def __init__(self, settings: MatFac, data: Interactions, context: Context) -> None:
        self._settings, self._data, self._context = settings, data, context
        self._mean = float(data.rating.mean(dtype=np.float64))
        self._offset = self._mean if settings.biases else 0.0
        span = data.scale.high - data.scale.low if data.scale else 0
        self._star = 1.0 if 4 <= span <= 5 else (span or abs(self._mean) or 4) / 4
        self.values = data.rating - np.float32(self._offset)
        self.values /= np.float32(self._star)
        """The ratings in stars, less the mean if there are biases."""
        self.level = (self._mean - self._offset) / self._star
        """The mean of `values`."""

        shrinkage = settings.shrinkage * (1 if settings.biases else _UNBIASED_SHRINKAGE)
        self.suited, for_items = suited_penalties(data, self.values, shrinkage)
        """The users' penalties where none is set."""
        self.for_users = self._overridden(
            self.suited, settings.user_regularization, settings.user_bias_regularization
        )
        for_items = self._overridden(
            for_items, settings.item_regularization, settings.item_bias_regularization
        )
        random = np.random.default_rng(context.seed % 2**64)
        self.users = self._side(data.user_sizes, self.for_users, random)
        self.items = self._side(data.item_sizes, for_items, random, np.sign(self.level))
        self.epochs_before = self._resume(context.start) if context.start else 0

    def solve(self, epoch: Callable[[int], float], remedy: str, fold_in: Penalties) -> FactorScorer:
        """Run `epoch`, which improves both sides and returns the sum of squared errors."""
        settings = self._settings
        training = EpochLoop(
            settings.name,
            lambda number: self._star * math.sqrt(epoch(number) / len(self.values)),
            lambda: (self._learned(self.users), self._learned(self.items)),
            None if self._context.validation is None else self._validation_error,
            remedy=remedy,
            ceiling=_DIVERGED * self._star * (1 + abs(self.level)),
        )
        (users, items), epochs = run_epochs(
            training,
            self._context,
            settings.epochs,
            patience=settings.patience if settings.early_stopping else None,
            tolerance=settings.tolerance,
        )
        return FactorScorer(
            mean=self._mean,
            user_vectors=users[0],
            item_vectors=items[0],
            user_bias=users[1],
            item_bias=items[1],
            penalty=Penalty(fold_in.vector.weight * self._star, fold_in.vector.power),
            bias_penalty=fold_in.bias,
            epochs=self.epochs_before + epochs,
        )

    def _overridden(self, suited: Penalties, vector: float | None, bias: float | None) -> Penalties:
        shared = self._settings.regularization
        return suited.overridden(shared, shared).overridden(vector, bias)

    def _side(
        self, sizes: Longs, penalties: Penalties, random: np.random.Generator, sign: float = 1
    ) -> Unknowns:
        factors = self._settings.factors
        bias_penalty = penalties.bias if self._settings.biases else Penalty(math.inf)
        vectors, bias = simd.table(len(sizes), factors), np.zeros(len(sizes), np.float32)
        side = Unknowns(vectors, bias, penalties.vector.of(sizes), bias_penalty.of(sizes))
        side.scatter(factors, self._settings.start_length, random)
        if self.level:
            # With no biases, start with every product at the mean rating.
            vectors[:, :factors] += np.float32(sign * math.sqrt(abs(self.level) / factors))
        vectors[sizes == 0] = 0
        return side

    def _resume(self, start: Start) -> int:
        earlier, settings = start.scorer, self._settings
        assert isinstance(earlier, FactorScorer)
        factors, biases = earlier.item_vectors.shape[1], earlier.item_bias is not None
        if (factors, biases) != (settings.factors, settings.biases):
            raise ModelError(
                f"{settings.name} can only continue with the earlier fit's factors = {factors} "
                f"and biases = {str(biases).lower()}. Set those, or fit it afresh."
            )
        self._copy_in(self.users, start.users, earlier.user_vectors, earlier.user_bias)
        self._copy_in(self.items, start.items, earlier.item_vectors, earlier.item_bias)
        return earlier.epochs

    def _copy_in(self, side: Unknowns, code: Codes, vectors: Floats, bias: Floats | None) -> None:
        known = code != UNKNOWN
        side.vectors[known, : vectors.shape[1]] = vectors[code[known]] / math.sqrt(self._star)
        if bias is not None:
            side.bias[known] = bias[code[known]] / self._star

    def _learned(self, side: Unknowns) -> tuple[Floats, Floats | None]:
        """Back on the ratings' own scale."""
        vectors = side.vectors[:, : self._settings.factors] * math.sqrt(self._star)
        return vectors, side.bias * self._star if self._settings.biases else None

    def _validation_error(self) -> float:
        held, scale = self._context.validation, self._data.scale
        assert held is not None and scale is not None
        items = ItemVectors(self.items.vectors, self.items.bias)
        stars = items.scores(self.users.vectors, self.users.bias).at(held.user, held.item)
        errors = (scale.clip(stars * self._star + self._offset) - held.rating) / self._star
        return self._star * math.sqrt(np.square(errors).mean(dtype=np.float64))
