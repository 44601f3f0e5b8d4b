"""The Python interface. None of it imports Prefect."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from recsys.core.resources import limits
from recsys.data.dataset import RATINGS
from recsys.data.downsize import downsize
from recsys.data.interactions import Interactions
from recsys.data.profile import Profile
from recsys.data.split import TRAIN, VALIDATION, SplitSettings, split
from recsys.errors import InputError, SettingsError
from recsys.evaluation.comparison import compare_models
from recsys.evaluation.evaluate import Evaluation
from recsys.evaluation.evaluate import evaluate as evaluate_model
from recsys.evaluation.experiment import Experiment, context_for, hold_out, with_test_set
from recsys.evaluation.later import score_lists
from recsys.evaluation.leaderboard import ALL_USERS, decide, leaderboard_table
from recsys.evaluation.plan import Search, plan_run
from recsys.evaluation.settings import ComparisonSettings, EvaluationSettings
from recsys.evaluation.tuning import Earlier, tune_and_train, tune_weights
from recsys.models.base import ModelSettings
from recsys.models.registry import model_settings, name_and_settings
from recsys.models.trained import Trained, train
from recsys.publishing.release import MANIFEST, Release
from recsys.publishing.workspace import DEFAULT_WORKSPACE, Workspace
from recsys.reading.loading import read_dataset, read_lists, read_source
from recsys.reading.settings import InputSettings
from recsys.recommender import Recommender
from recsys.serving.roles import Models
from recsys.serving.rules import Rules, RuleSettings
from recsys.serving.server import ListServer
from recsys.settings import Settings

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd
    import pyarrow as pa

    OneSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pa.Table
    Source: TypeAlias = OneSource | Sequence[OneSource]

__all__ = ["Recommender", "Settings", "compare", "evaluate", "fit", "load", "read_ratings"]


def read_ratings(source: Source, **settings: Any) -> Interactions:
    """Read ratings, orders or clicks, and say on standard error how they were read.

    Args:
        source: A file, folder, glob, URL, data set's name or table, or a list of them.
        **settings: Those of the `[input]` table.
    """
    return read_source(source, InputSettings.parse(settings, "read_ratings")).data


def fit(
    ratings: Source | Interactions,
    model: str | ModelSettings,
    *,
    items: Source | None = None,
    user_info: Source | None = None,
    input: dict[str, Any] | None = None,
    validation: Source | Interactions | float | None = None,
    start: Recommender | None = None,
    allow_repeats: bool | None = None,
    seed: int = 0,
    threads: int | None = None,
    **settings: Any,
) -> Recommender:
    """Train one model, with no tuning.

    Args:
        ratings: What `read_ratings` returns or takes.
        model: Its name, such as "ease" or "blend", or an instance of your own `ModelSettings`.
        items: A catalogue. By default, one found beside the ratings.
        user_info: A table of users' attributes.
        input: Settings of the `[input]` table.
        validation: Ratings to stop early on, or a share to hold out for that.
        start: An earlier fit of the same model, whose training is continued.
        allow_repeats: Let lists hold what a user has. By default, if the model is made for that.
        seed: One seed gives one result, at any number of threads.
        threads: By default, as many as there are processors to use.
        **settings: The model's own.
    """
    name, fixed = name_and_settings(model)
    settings = fixed | settings
    if allow_repeats and name == "blend":
        settings = {"repeats": True} | settings
    chosen = model_settings(name, **settings)
    repeats = chosen.knows_repeats if allow_repeats is None else allow_repeats
    rules = RuleSettings(allow_repeats=repeats)
    with limits(threads):
        dataset = read_dataset(ratings, items, user_info, input)
        data, held = _training_and_validation(dataset.ratings, validation, seed)
        earlier = None
        if start is not None:
            before = start.server.dataset.ratings
            codes = data.users.codes(before.users.ids), data.items.codes(before.items.ids)
            earlier = start.server.models.ranker.recoded(*codes, data.n_users, data.n_items)
        trained = train(chosen, data, context_for(dataset, seed, held), earlier)
    return Recommender(ListServer(dataset, Models(trained), Rules.resolve(rules, dataset)))


def compare(
    ratings: Source | Interactions,
    *,
    test: Source | Interactions | None = None,
    models: str | Sequence[str | ModelSettings] = (),
    items: Source | None = None,
    user_info: Source | None = None,
    input: dict[str, Any] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Tune and judge models as a run does, with nothing cached or published.

    Args:
        ratings: What `read_ratings` returns or takes.
        test: Your own test set. Then only validation is held out of `ratings`.
        models: Names, or instances with the settings to fix. By default, those that suit.
        items: A catalogue. By default, one found beside the ratings.
        user_info: A table of users' attributes.
        input: Settings of the `[input]` table.
        **settings: The run's: `effort`, `split`, `tuning`, `rules` and so on.

    Returns:
        A row for each model, with a column for each part ("validation", "test") and metric, the
        `settings` to give `fit`, and what it `wins`.
    """
    how = _comparison(models, settings)
    judged = how.evaluation
    dataset = read_dataset(ratings, items, user_info, input).with_liked_from(judged.liked)
    own_test = None
    if test is not None:
        if how.split.test or how.split.cutoff:
            raise SettingsError("compare: `test` takes the place of split.test and split.cutoff.")
        how = how.replace(split=how.split.replace(test=0))
        given = read_dataset(test, items, None, input).ratings
        dataset, own_test = with_test_set(dataset, given)
    core = downsize(dataset.ratings, how.downsize)
    parts = hold_out(dataset.ratings, core, how.split, judged.dropped_users, how.seed)
    plan, best = plan_run(how, Profile.of(dataset)), {}
    experiment = Experiment(
        dataset, core, parts, judged.max_users, how.seed, plan.allow_repeats, given_test=own_test
    )

    def run(
        name: str, fixed: dict[str, Any], search: Search, fitted: dict[str, Trained]
    ) -> Trained:
        given = model_settings(name, **fixed)
        model = tune_and_train(given, experiment, search, earlier=Earlier(fitted)).model
        best[name] = model.settings.for_refit(model.scorer).model_dump(exclude_defaults=True)
        evaluations[name] = evaluate_model(model, experiment, judged.k)
        return model

    evaluations: dict[str, Evaluation] = {}
    compared = compare_models(plan, partial(tune_weights, experiment), run)
    rows = leaderboard_table(evaluations).to_pandas()
    if rows.empty:
        raise InputError("nothing could be held out to compare on. Users need several rows each.")
    rows = rows[rows["activity"] == ALL_USERS]
    board = rows.pivot_table("value", "model", ["part", "metric"], sort=False)
    selection = decide(evaluations, *plan.surviving(compared.failures))
    board["wins", ""] = list(map(selection.won_by, board.index))
    board["settings", ""] = [best[name] for name in board.index]
    return board


def evaluate(
    lists: Source,
    later: Source | Interactions,
    *,
    earlier: Source | Interactions | None = None,
    k: int = 10,
    liked: float | None = None,
    items: Source | None = None,
    input: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Score anyone's lists on later events, with the leaderboard's metrics.

    Args:
        lists: A table or file of `user, rank, item`.
        later: The events that came after the lists were made.
        earlier: Those before. With them, what a user already had is not wanted again.
        k: The places of each list that are judged.
        liked: The least rating that counts as liked.
        items: A catalogue that folds variants.
        input: Settings of the `[input]` table.

    Returns:
        Each metric by name, their 95% `intervals`, and how many `users` were judged.
    """
    how = EvaluationSettings.parse({"k": k, "liked": liked}, "evaluate")
    ranked = read_lists(lists)
    dataset = read_dataset(later, items, None, input).with_liked_from(how.liked)
    before = None if earlier is None else read_dataset(earlier, items, None, input).ratings
    return score_lists(ranked, dataset, how.k, before).as_dict()


def load(path: str | os.PathLike[str] = DEFAULT_WORKSPACE) -> Recommender:
    """Open what a run published, or `Recommender.save` wrote.

    Args:
        path: A workspace, for its current release; the folder or URL of a `release` destination;
            one release's folder; or a saved model.
    """
    from recsys.publishing.destinations.storage import place_of
    from recsys.publishing.mirror import downloaded

    if isinstance(folder := place_of(path), str):
        with downloaded(folder) as copy:
            return Recommender(ListServer.read(copy))
    if (folder / "current" / MANIFEST).exists():
        folder /= "current"
    if not (folder / RATINGS / "rows.parquet").exists():
        folder = Workspace(folder).store.require_current().folder
    folder = folder.resolve()  # `current` may move on while we read
    if (folder / MANIFEST).exists():
        Release(folder).require_whole()
    return Recommender(ListServer.read(folder))


def _comparison(
    models: str | Sequence[str | ModelSettings], settings: dict[str, Any]
) -> ComparisonSettings:
    how = ComparisonSettings.parse(settings, "compare")
    if isinstance(models, str):
        return how.replace(models=models)
    named = list(map(name_and_settings, models))
    if len(dict(named)) < len(named):
        raise SettingsError(
            "compare: a model is named twice. To try several settings, use tuning.grid."
        )
    fixed = {name: own | how.model.get(name, {}) for name, own in named if own}
    return how.replace(models=[*dict(named)], model=how.model | fixed)


def _training_and_validation(
    data: Interactions, validation: Source | Interactions | float | None, seed: int
) -> tuple[Interactions, Interactions | None]:
    if validation is None:
        return data, None
    if isinstance(validation, int | float):
        parts = split(data, SplitSettings.parse({"validation": validation, "test": 0}, "fit"), seed)
        return parts.rows(TRAIN), parts.rows(VALIDATION)
    held = validation if isinstance(validation, Interactions) else read_ratings(validation)
    return data, held.coded_like(data)
