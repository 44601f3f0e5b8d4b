"""The one loop that compares models, for the flow and for `recsys.compare`."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from recsys.errors import RecsysError
from recsys.evaluation.plan import YARDSTICKS, RunPlan, Search
from recsys.models.registry import model_settings

Result = TypeVar("Result")

log = logging.getLogger("recsys")


@dataclass(frozen=True)
class Compared(Generic[Result]):
    results: dict[str, Result]
    failures: dict[str, str]
    """Why each model that was left out failed."""


def compare_models(
    plan: RunPlan,
    tune_weights: Callable[[dict[str, list[float]]], dict[str, float]],
    evaluate: Callable[[str, dict[str, Any], Search, dict[str, Result]], Result],
) -> Compared[Result]:
    """Train and measure each planned model. One that fails is left out, unless it is a yardstick.

    Args:
        tune_weights: Picks the kinds' weights from a grid, where the data has weaker kinds.
        evaluate: Trains and measures a model, given its name, fixed settings and search, and the
            results of the models that it builds on.
    """
    if plan.weights:
        plan = plan.weighted(tune_weights(plan.weights))
    compared: Compared[Result] = Compared({}, {})
    for name, search in plan.searches.items():
        try:
            wanted = model_settings(name, **plan.fixed[name]).builds_on
            earlier = {one: result for one, result in compared.results.items() if one in wanted}
            compared.results[name] = evaluate(name, plan.fixed[name], search, earlier)
        except OSError:
            raise  # a full disk is no fault of the model's, and the next run would choose otherwise
        except Exception as error:
            if name in YARDSTICKS:
                raise
            reason = str(error) if isinstance(error, RecsysError) else f"{name} failed: {error!r}"
            compared.failures[name] = reason
            log.warning("%s is left out: %s", name, reason)
    return compared
