"""Searching for a model's best settings, by a grid or by Optuna, and training it with them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recsys.core import progress
from recsys.errors import ModelError
from recsys.evaluation.evaluate import aim
from recsys.evaluation.experiment import Experiment
from recsys.evaluation.plan import Search
from recsys.evaluation.trials import Pruned, Trial, TrialRunner
from recsys.models.base import Epoch, ModelSettings, Range, SearchSpace
from recsys.models.registry import model_settings
from recsys.models.trained import Trained, train

if TYPE_CHECKING:
    import optuna

_ERRORS_TO_GAIN = 2.5


@dataclass(frozen=True)
class Earlier:
    """Fits to build on, which have seen none of the experiment's held-out rows."""

    fitted: dict[str, Trained] = field(default_factory=dict)
    """Other models, by name."""
    start: Trained | None = None
    """The same model, to continue."""


@dataclass(frozen=True)
class Tuned:
    model: Trained
    trials: list[Trial]


def tune_and_train(
    given: ModelSettings,
    experiment: Experiment,
    search: Search,
    memory: Path | None = None,
    earlier: Earlier = Earlier(),
) -> Tuned:
    """`memory` is a folder for the finished trials of this experiment and these folds."""
    fit = partial(_train, experiment, earlier)
    space = given.search_space(experiment.training)
    space = {key: values for key, values in space.items() if key not in given.model_fields_set}
    if not search.grid and not (space and search.trials):
        return Tuned(fit(given), [])

    sample = experiment if search.grid else experiment.sampled(search.most_ratings)
    runner = TrialRunner(sample, search.folds, memory)
    running: Iterator[Trial]
    if search.grid:
        grid = search.combinations()
        total, running = len(grid), (runner.run(given, one, lambda point: None) for one in grid)
    else:
        total, running = search.trials, _optuna(given, space, search.trials, runner)
    trials = []
    with progress.bar(f"tune {given.name}", total) as advance:
        for trial in running:
            trials.append(trial)
            advance(1)

    if all(trial.state == "failed" for trial in trials):
        raise ModelError(str(trials[0].error))
    judged = [(trial.loss, number) for number, trial in enumerate(trials) if trial.loss is not None]
    best = given.replace(**trials[min(judged)[1]].changes) if judged else given
    kept = runner.best[1] if runner.best and sample is experiment and not earlier.fitted else None

    def fit_or_kept(settings: ModelSettings) -> Trained:
        is_kept = kept and kept.settings.model_dump() == settings.model_dump()
        return kept if kept and is_kept else fit(settings)

    if search.grid or (search.folds and sample is experiment):
        return Tuned(fit_or_kept(best), trials)
    return Tuned(_if_it_gains(given, best, experiment, fit_or_kept), trials)


def tune_weights(experiment: Experiment, grid: dict[str, list[float]]) -> dict[str, float]:
    """The weights of kinds with which a quick ranker best foretells the strongest kind."""
    search = Search(grid=grid)
    if len(search.combinations()) == 1:
        return search.combinations()[0]
    sample = experiment.sampled(search.most_ratings)
    best = tune_and_train(model_settings("rp3beta"), sample, search).model.settings
    return best.model_dump(include=set(grid))


def _train(experiment: Experiment, earlier: Earlier, settings: ModelSettings) -> Trained:
    context = replace(experiment.context(experiment.learning.validation), fitted=earlier.fitted)
    with progress.bar(f"fit {settings.name}", getattr(settings, "epochs", None)) as advance:
        context = replace(context, report=lambda _: advance(1))
        return train(settings, experiment.training, context, earlier.start)


def _if_it_gains(
    given: ModelSettings,
    tuned: ModelSettings,
    experiment: Experiment,
    fit: Callable[[ModelSettings], Trained],
) -> Trained:
    """What wins on a sample may not on all the data: penalties depend on its size.

    And the best of several trials often leads by luck, so a ranker's lead must be beyond noise.
    """
    if tuned.model_dump() == given.model_dump():
        return fit(given)
    fits, failures = [], []
    for settings in (given, tuned):
        try:
            fits.append(fit(settings))
        except ModelError as error:
            failures.append(error)
    if not fits:
        raise failures[0]
    before, after = (aim(model, experiment.learning.holdout) for model in (fits[0], fits[-1]))
    if not before.estimate():
        return fits[0]
    lead = after.minus(before)
    gains = lead.value < 0 if given.predicts_ratings else lead.value > _ERRORS_TO_GAIN * lead.error
    return fits[-1] if gains else fits[0]


def _optuna(
    given: ModelSettings, space: SearchSpace, count: int, runner: TrialRunner
) -> Iterator[Trial]:
    """The first trial is the given settings, so tuning never does worse than they do."""
    import optuna
    from optuna.trial import TrialState

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=runner.experiment.seed % 2**32, n_startup_trials=5),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=8),
    )
    states = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED}
    for number in range(count):
        asked = study.ask()
        reported: set[int] = set()

        def watch(point: Epoch, asked: optuna.Trial = asked, reported: set[int] = reported) -> None:
            if point.validation is not None:
                if point.epoch not in reported:
                    reported.add(point.epoch)
                    asked.report(point.validation, point.epoch)
                if asked.should_prune():
                    raise Pruned

        changes = {key: _suggest(asked, key, values) for key, values in space.items() if number}
        trial = runner.run(given, changes, watch)
        yield trial
        if trial.state == "finished" and trial.loss is None:
            return  # nothing is held out to judge by
        study.tell(asked, trial.loss, states.get(trial.state, TrialState.FAIL))


def _suggest(trial: optuna.Trial, key: str, values: Range | tuple[Any, ...]) -> Any:
    if not isinstance(values, Range):
        return trial.suggest_categorical(key, values)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return trial.suggest_int(key, values.low, values.high, log=values.log)
    value = float(f"{trial.suggest_float(key, values.low, values.high, log=values.log):.3g}")
    return min(max(value, values.low), values.high)
