"""MLlib's ALS (Zhou et al. 2008), where a user or an item with n rows has the penalty n * lambda.

    explicit:  rating(u, i) = mean + b_u + b_i + p_u . q_i, or p_u . q_i alone without biases
    implicit:  score(u, i) = p_u . q_i, fitted to every pair (Hu, Koren and Volinsky 2008)

MLlib has no biases, so it is given what `baseline` leaves over. Its last step solves for each user
given the items, which is what folding in does. So only the items' side is kept, and every user,
known or not, is scored from their rows, with no JVM. A pair with an unknown item or a user with no
rows gets the biases that are known, or else the mean.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from recsys.compute.least_squares import Entries
from recsys.core.arrays import UNKNOWN, Codes, Floats, Longs
from recsys.core.resources import limits
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.data.rows import Rows
from recsys.data.scale import RatingScale
from recsys.errors import ModelError
from recsys.models.base import Context, ModelSettings, Range, Scorer, SearchSpace
from recsys.models.baseline import Baseline, BaselineScorer, mean_rating
from recsys.models.common.factors import FactorScorer, Penalty
from recsys.models.ials import ImplicitFactors, confidences
from recsys.scoring.dense import DenseScores

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from recsys.spark.spread import Spread

TARGETS = "user int, item int, rating float"

_EXPLICIT_PENALTY, _IMPLICIT_PENALTY = 0.1, 0.3
_ROWS_A_BLOCK, _MOST_BLOCKS = 2_500_000, 200
_WORTH_TWO_BLOCKS = 200_000
_ROWS_A_BATCH = 1 << 16


class _UnlessImplicit:
    """True of the class, and of settings that are not implicit."""

    def __get__(self, settings: SparkAls | None, owner: type) -> bool:
        return settings is None or not settings.implicit


class SparkAls(ModelSettings):
    """Spark's alternating least squares, on this machine or, with the Spark engine, a cluster."""

    name = "spark-als"
    adds_up = True
    predicts_ratings = _UnlessImplicit()

    factors: int = Field(8, ge=1, le=512)
    """The length of each user's and each item's vector: MLlib's rank."""
    epochs: int = Field(10, ge=1)
    """Rounds of solving for the items and then the users."""
    regularization: float | None = Field(None, gt=0, le=1e9)
    """The penalty on a vector for each of its rows; unset, it suits the rating scale."""
    biases: bool = True
    """Fit the vectors to what the mean and each user's and item's bias leave over."""
    implicit: bool = False
    """Learn what users choose, for better lists, and predict no ratings."""
    confidence: float = Field(6, gt=0, le=1e6)
    """If implicit, how much more a purchase or good rating weighs than a pair with no row."""
    blocks: int | None = Field(None, ge=1, le=10_000)
    """The number of tasks in each step; unset, one for every 2.5 million ratings."""

    def fit(self, data: Interactions, context: Context) -> SparkAlsScorer:
        from recsys.spark.session import ClusterError, require_spark, session
        from recsys.spark.settings import SparkSettings
        from recsys.spark.spread import Spread

        require_spark(self.name)
        crowd = context.crowd(data)
        mean = 0.0 if self.implicit else mean_rating(crowd)
        problem = self.problem(data.scale, mean, lambda baseline: baseline.fit(data, context))
        if isinstance(crowd.spread, Spread):
            return problem.solve_spread(crowd.spread, data.n_items, context.seed)
        targets = problem.targets(data)
        try:
            with session(SparkSettings()) as spark:
                frame = spark.createDataFrame(targets, TARGETS)
                return problem.solve(frame, len(targets), data.n_items, context.seed)
        except ClusterError as error:
            raise ModelError(f"{self.name}: {error}") from error

    def problem(
        self, scale: RatingScale | None, mean: float, fit: Callable[[Baseline], BaselineScorer]
    ) -> AlsProblem:
        if self.implicit or scale is None:
            return AlsProblem(self, self.regularization or _IMPLICIT_PENALTY)
        unit = 1.0 if self.regularization else (scale.high - scale.low) / 4
        baseline = fit(Baseline()) if self.biases else None
        return AlsProblem(self, self.regularization or _EXPLICIT_PENALTY, unit, mean, baseline)

    def search_space(self, data: Interactions) -> SearchSpace:
        return {"factors": Range(4, 64)}

    def memory_needed(self, data: Interactions) -> int:
        return 100 * len(data) + 16 * self.factors * (data.n_users + data.n_items)


@dataclass(frozen=True)
class AlsProblem:
    """What MLlib is asked to fit, on either engine."""

    settings: SparkAls
    penalty: float
    unit: float = 1.0
    """Ratings are divided by this."""
    mean: float = 0.0
    baseline: BaselineScorer | None = None

    def targets(self, data: Interactions, first_user: int = 0) -> pa.Table:
        """As in TARGETS. Unless the model is implicit, each row of `data` has a rating."""
        value = data.rating
        if self.settings.implicit:
            value = _wanted(data, self.settings.confidence).value
        elif self.baseline:
            value = value - self.baseline.predict(data.history(), data.user, data.item, data.time)
        value = (value / self.unit).astype(np.float32)
        user = data.user + np.int32(first_user)
        table = pa.table({"user": user, "item": data.item, "rating": value})
        return table.filter(value > 0) if self.settings.implicit else table

    def solve(self, targets: DataFrame, size: int, n_items: int, seed: int) -> SparkAlsScorer:
        """`size` is 0 only if there are no targets. An item that has none gets a zero vector."""
        vectors = np.zeros((n_items, self.settings.factors), np.float32)
        if size:
            found = self._als(size, seed).fit(targets).itemFactors.toArrow()
            flat = found["features"].combine_chunks().flatten().to_numpy()
            vectors[found["id"].to_numpy()] = flat.reshape(len(found), -1) * self.unit**0.5
        if not np.isfinite(vectors).all():
            raise ModelError("spark-als diverged. Raise regularization.")
        return SparkAlsScorer(self._scorer(vectors))

    def solve_spread(self, rows: Spread[Interactions], n_items: int, seed: int) -> SparkAlsScorer:
        first_users, n_parts = rows.parts.first_users, len(rows.parts)

        def targets(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            with limits(threads=1):
                for part in (part for batch in batches for part in batch["id"].to_pylist()):
                    own = self.targets(rows.value(part), first_users[part])
                    yield from own.to_batches(_ROWS_A_BATCH)

        size = rows.sum(lambda data: len(self.targets(data)))
        with rows.parts.cluster.session() as spark:
            frame = spark.range(n_parts, numPartitions=n_parts).mapInArrow(targets, TARGETS)
            return self.solve(frame, size, n_items, seed)

    def _als(self, size: int, seed: int) -> Any:
        from pyspark.ml.recommendation import ALS

        # Never by the number of cores: the random start depends on the blocks.
        usual = max(min(size // _ROWS_A_BLOCK, _MOST_BLOCKS), 1 + (size > _WORTH_TWO_BLOCKS))
        return ALS(
            rank=self.settings.factors,
            maxIter=self.settings.epochs,
            regParam=self.penalty,
            implicitPrefs=self.settings.implicit,
            seed=seed % 2**63,
        ).setNumBlocks(self.settings.blocks or usual)

    def _scorer(self, vectors: Floats) -> Scorer:
        penalty = Penalty(self.penalty * self.unit)
        if self.settings.implicit:
            return ChoiceScorer(vectors, self.settings.confidence, penalty)
        nobody = np.zeros((1, vectors.shape[1]), np.float32)
        scorer = FactorScorer(
            mean=self.mean, user_vectors=nobody, item_vectors=vectors, penalty=penalty
        )
        if self.baseline is None:
            return scorer
        return replace(
            scorer,
            user_bias=np.zeros(1, np.float32),
            item_bias=self.baseline.item_bias,
            bias_penalty=Penalty(self.baseline.user_penalty, power=0.0),
        )


@dataclass(frozen=True, eq=False)
class SparkAlsScorer(Scorer):
    """Has every user folded in."""

    tag = "spark-als.explicit"

    items: Scorer

    def scores(self, history: History) -> Any:
        return self.items.scores(_as_strangers(history))

    def predict(self, history: History, user: Codes, item: Codes, time: Longs) -> Floats:
        return self.items.predict(_as_strangers(history), user, item, time)

    def similarity(self, items: Codes) -> Any:
        return self.items.similarity(items)


@dataclass(frozen=True, eq=False)
class ChoiceScorer(ImplicitFactors):
    tag = "spark-als.implicit"

    penalty: Penalty

    def scores(self, history: History) -> DenseScores:
        entries = _wanted(history, self.confidence)
        chosen = np.bincount(history.user[entries.value > 0], minlength=history.n_users)
        return self.items.scores(self.fold_in.solve(entries, self.penalty.of(chosen))[0])


def _wanted(rows: Rows, confidence: float) -> Entries:
    """A dislike counts as no row: MLlib puts no penalty on a user or item that has only those."""
    entries = confidences(rows, confidence)
    return Entries(entries.indptr, entries.column, np.maximum(entries.value, 0))


def _as_strangers(history: History) -> History:
    return replace(history, code=np.full(history.n_users, UNKNOWN, np.int32))
