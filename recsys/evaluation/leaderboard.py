"""What the comparison found: the winners, and tables of metrics, learning curves and trials."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from recsys.evaluation.evaluate import Evaluation, PartMetrics
from recsys.evaluation.measure import Estimate
from recsys.evaluation.selection import choose_ranker, choose_rating_model
from recsys.evaluation.trials import Trial
from recsys.models.base import Epoch

PARTS = ("validation", "test")
ALL_USERS = "all"
# By the size of a user's history: the name, the least and the first beyond.
_ACTIVITY = (("0-4", 0, 5), ("5-19", 5, 20), ("20-99", 20, 100), ("100+", 100, 2**62))

_TEXT, _REAL, _WHOLE = pa.string(), pa.float64(), pa.int64()
_LEADERBOARD = pa.schema(
    dict.fromkeys(("model", "part", "activity", "metric"), _TEXT)
    | {"value": _REAL, "low": _REAL, "high": _REAL, "users": _WHOLE}
)
_CURVES = pa.schema(
    {"model": _TEXT, "epoch": _WHOLE, "metric": _TEXT, "train": _REAL, "validation": _REAL}
)
_TRIALS = pa.schema(
    {"model": _TEXT, "trial": _WHOLE, "settings": _TEXT, "state": _TEXT}
    | {"loss": _REAL, "error": _TEXT, "seconds": _REAL}
)


class Figure(BaseModel):
    """A value with its 95% confidence interval."""

    value: float
    low: float
    high: float
    users: int

    @classmethod
    def of(cls, estimate: Estimate, *, signed: bool = False) -> Figure:
        low = estimate.low if signed else max(estimate.low, 0)
        return cls(value=estimate.value, low=low, high=estimate.high, users=estimate.users)


class Selection(BaseModel):
    ranker: str
    rating_model: str | None
    metrics: dict[str, dict[str, dict[str, Figure]]]
    """By model, then "validation" or "test", then metric."""
    gain_over_popular: Figure | None
    """The ranker's test nDCG less the popular list's, user by user."""
    gain_over_most_bought: Figure | None = None
    """The same against each user's own items, where repeats count."""

    @property
    def yardstick(self) -> str:
        """The plainest rival of the published lists."""
        return "most-bought" if self.gain_over_most_bought else "popular"

    @property
    def gain(self) -> Figure | None:
        return self.gain_over_most_bought or self.gain_over_popular

    @property
    def winners(self) -> dict[str, str]:
        """By role."""
        roles = {"ranker": self.ranker, "rating_model": self.rating_model}
        return {role: name for role, name in roles.items() if name}

    def won_by(self, model: str) -> str:
        roles = {"lists": self.ranker, "ratings": self.rating_model}
        return ", ".join(role for role, winner in roles.items() if winner == model)

    def figure(self, model: str | None, part: str, metric: str) -> Figure | None:
        return self.metrics.get(model or "", {}).get(part, {}).get(metric)


def decide(
    evaluations: Mapping[str, Evaluation], rankers: Sequence[str], rating_models: Sequence[str]
) -> Selection:
    ranker = choose_ranker({name: evaluations[name].validation for name in rankers})
    raters = {name: evaluations[name].validation for name in rating_models}
    ours = evaluations[ranker].test.measures

    def gain_over(rival: str) -> Figure | None:
        if not ours["ndcg"].estimate():
            return None
        return Figure.of(ours["ndcg"].minus(evaluations[rival].test.measures["ndcg"]), signed=True)

    return Selection(
        ranker=ranker,
        rating_model=choose_rating_model(raters) if raters else None,
        metrics={
            name: {part: dict(_figures(getattr(evaluation, part))) for part in PARTS}
            for name, evaluation in evaluations.items()
        },
        gain_over_popular=gain_over("popular"),
        gain_over_most_bought=gain_over("most-bought") if "repeat_ndcg" in ours else None,
    )


def leaderboard_table(evaluations: Mapping[str, Evaluation]) -> pa.Table:
    rows: list[dict[str, Any]] = []
    for name, evaluation in evaluations.items():
        for part in PARTS:
            for activity, metrics in _by_activity(getattr(evaluation, part)):
                key = {"model": name, "part": part, "activity": activity}
                rows += (key | {"metric": m} | f.model_dump() for m, f in _figures(metrics))
    return pa.Table.from_pylist(rows, _LEADERBOARD)


def curves_table(curves: Mapping[str, Sequence[Epoch]]) -> pa.Table:
    rows = [{"model": name} | asdict(point) for name, curve in curves.items() for point in curve]
    return pa.Table.from_pylist(rows, _CURVES)


def trials_table(trials: Mapping[str, Sequence[Trial]]) -> pa.Table:
    rows = [
        {"model": name, "trial": number, "settings": json.dumps(trial.changes)}
        | trial.model_dump(exclude={"changes", "curve"})
        for name, tried in trials.items()
        for number, trial in enumerate(tried, 1)
    ]
    return pa.Table.from_pylist(rows, _TRIALS)


def _figures(metrics: PartMetrics) -> Iterator[tuple[str, Figure]]:
    for metric, measure in metrics.measures.items():
        if estimate := measure.estimate():
            yield metric, Figure.of(estimate)


def _by_activity(metrics: PartMetrics) -> Iterator[tuple[str, PartMetrics]]:
    yield ALL_USERS, metrics
    for name, least, beyond in _ACTIVITY:
        users = (metrics.activity >= least) & (metrics.activity < beyond)
        # Coverage belongs to all the lists together.
        measures = {m: v.among(users) for m, v in metrics.measures.items() if m != "coverage"}
        yield name, PartMetrics(measures, metrics.activity[users])
