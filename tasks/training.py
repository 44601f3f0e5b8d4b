"""Downsizing, splitting, and training and judging each model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from recsys.core import storage
from recsys.core.arrays import Longs
from recsys.data.downsize import DownsizeSettings
from recsys.data.split import Method, SplitSettings
from recsys.evaluation import leaderboard
from recsys.evaluation.comparison import compare_models
from recsys.evaluation.evaluate import Evaluation
from recsys.evaluation.plan import RunPlan, Search
from recsys.evaluation.trials import Trial
from recsys.evaluation.tuning import Earlier
from recsys.models.base import Epoch
from recsys.models.registry import model_class, model_settings
from recsys.models.trained import Trained
from recsys.publishing.release import CURVES, LEADERBOARD, TRIALS
from recsys.settings import Settings
from tasks.engine import SIDES, Engine, Setup, StartFiles
from tasks.reading import Data
from tasks.references import File, Folder, write_json
from tasks.stage import stage

SUMMARY, MODEL, CORE = "summary.json", "model.npz", "core.npz"
_EVALUATION = "evaluation.npz"


@dataclass(frozen=True)
class ModelFiles:
    """What the comparison left on disk, by model."""

    setup: Setup
    trained: dict[str, Folder]
    evaluated: dict[str, Folder]
    failures: dict[str, str]


@stage("downsize")
def downsize(output: Path, ratings: Folder, settings: DownsizeSettings, engine: Engine) -> None:
    """Find the iterated k-core."""
    write_json(output / SUMMARY, engine.downsize(ratings, settings, output / CORE))


@stage("split")
def split(
    output: Path,
    ratings: Folder,
    core: Folder,
    how: SplitSettings,
    dropped_users: bool,
    seed: int,
    engine: Engine,
) -> None:
    """Put each row in train, validation or test."""
    method, sizes = engine.split(ratings, core[CORE], how, dropped_users, seed, output / SIDES)
    write_json(output / SUMMARY, split_summary(method, sizes))


def split_summary(method: Method, sizes: Longs) -> dict[str, Any]:
    named = zip(("train", "validation", "test"), sizes.tolist(), strict=True)
    return {"method": method} | dict(named)


def train_and_evaluate(
    plan: RunPlan,
    data: Data,
    core: Folder,
    parts: Folder,
    settings: Settings,
    engine: Engine,
    starts: dict[str, StartFiles],
) -> ModelFiles:
    """`starts` holds, by model, fits to continue that have seen none of the held-out rows."""
    judging, method = settings.evaluation, parts[SUMMARY].read_json()["method"]
    setup = Setup(
        data.ratings,
        core[CORE],
        parts,
        method,
        judging.max_users,
        settings.seed,
        plan.allow_repeats,
    )

    def weights(grid: dict[str, list[float]]) -> dict[str, float]:
        return dict(weigh_kinds(setup, grid, engine)[SUMMARY].read_json())

    def run(
        name: str, fixed: dict[str, Any], search: Search, earlier: dict[str, tuple[Folder, Folder]]
    ) -> tuple[Folder, Folder]:
        own = replace(setup, data=data_for(name, data))
        fitted = {other: folders[0][MODEL] for other, folders in earlier.items()}
        trained = train(name, fixed, own, search, fitted, starts.get(name), engine)
        return trained, evaluate(name, trained[MODEL], setup, judging.k, engine)

    compared = compare_models(plan, weights, run)
    trained, evaluated = (
        {name: pair[n] for name, pair in compared.results.items()} for n in (0, 1)
    )
    return ModelFiles(setup, trained, evaluated, compared.failures)


def data_for(model: str, data: Data) -> Folder:
    """What a model depends on, so that a new title retrains only models that read titles."""
    return data.whole if model_class(model).uses_attributes else data.ratings


@stage("weigh kinds")
def weigh_kinds(output: Path, setup: Setup, grid: dict[str, list[float]], engine: Engine) -> None:
    """Find on validation data what carts and views should count for."""
    write_json(output / SUMMARY, engine.tune_weights(setup, grid))


@stage("train {model}")
def train(
    output: Path,
    model: str,
    given: dict[str, Any],
    setup: Setup,
    search: Search,
    fitted: dict[str, File],
    start: StartFiles | None,
    engine: Engine,
) -> None:
    """Tune the model's open settings on validation data, and fit it with the best."""
    others = {name: storage.load(file.path, Trained) for name, file in fitted.items()}
    earlier = Earlier(others, start.load() if start else None)
    settings = earlier.start.for_night() if earlier.start else model_settings(model, **given)
    tuned = engine.tune_and_train(setup, settings, search, earlier)
    storage.save(tuned.model, output / MODEL)
    summary = {
        "settings": given if start else tuned.model.settings,  # not those of one short fit
        "refit": tuned.model.settings.for_refit(tuned.model.scorer),
        "curve": tuned.model.curve,
        "trials": tuned.trials,
    }
    write_json(output / SUMMARY, summary)


@stage("evaluate {model}")
def evaluate(output: Path, model: str, trained: File, setup: Setup, k: int, engine: Engine) -> None:
    """Measure the model on validation and test."""
    evaluation = engine.evaluate(setup, storage.load(trained.path, Trained), k)
    storage.save(evaluation, output / _EVALUATION)


@stage("evaluate bought-together")
def evaluate_companions(output: Path, ratings: Folder, k: int, engine: Engine) -> None:
    """Measure the items' companions on the latest orders."""
    write_json(output / SUMMARY, engine.evaluate_companions(ratings, k))


@stage("choose")
def choose(output: Path, models: ModelFiles, rankers: list[str], rating_models: list[str]) -> None:
    """Pick the ranker and the rating model on validation data, and draw up the tables."""
    evaluations = {
        name: storage.load(folder[_EVALUATION].path, Evaluation)
        for name, folder in models.evaluated.items()
    }
    summaries = {name: folder[SUMMARY].read_json() for name, folder in models.trained.items()}
    curves = {name: [Epoch(**point) for point in one["curve"]] for name, one in summaries.items()}
    trials = {name: [Trial(**trial) for trial in one["trials"]] for name, one in summaries.items()}
    pq.write_table(leaderboard.leaderboard_table(evaluations), output / LEADERBOARD)
    pq.write_table(leaderboard.curves_table(curves), output / CURVES)
    pq.write_table(leaderboard.trials_table(trials), output / TRIALS)
    selection = leaderboard.decide(evaluations, rankers, rating_models)
    settings = {name: one["settings"] for name, one in summaries.items()}
    write_json(output / SUMMARY, dict(selection) | {"model_settings": settings})
