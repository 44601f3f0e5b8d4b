"""The Python interface. None of it imports Prefect."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recsys.data.attributes import Attributes
from recsys.data.dataset import RATINGS, Dataset
from recsys.data.downsize import downsize
from recsys.data.interactions import Interactions
from recsys.data.profile import Profile
from recsys.data.split import TRAIN, VALIDATION, SplitSettings, split
from recsys.errors import InputError, ModelError
from recsys.evaluation.experiment import Experiment, context_for, hold_out
from recsys.evaluation.judge import evaluate
from recsys.evaluation.leaderboard import ALL_USERS, decide, leaderboard_table
from recsys.evaluation.plan import plan_run
from recsys.evaluation.settings import ComparisonSettings
from recsys.evaluation.tuning import tune_and_train
from recsys.io import attributes
from recsys.io import ratings as reader
from recsys.io.fetch import fetch, fetch_files
from recsys.io.joining import join_checked, read_together
from recsys.io.settings import InputSettings
from recsys.lists.rules import Rules, RuleSettings
from recsys.lists.server import Models, Server
from recsys.models.registry import model_settings
from recsys.models.trained import train
from recsys.publishing.release import MANIFEST, Release
from recsys.recommender import Recommender
from recsys.resources import limits
from recsys.settings import Settings
from recsys.workspace import DEFAULT_WORKSPACE, Workspace

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Recommender", "Settings", "compare", "fit", "load", "read_ratings"]

log = logging.getLogger("recsys")

_DOWNLOADS = Workspace(DEFAULT_WORKSPACE).downloads


def read_ratings(source: Any, **settings: Any) -> Interactions:
    """Read a file, folder, glob, URL, data set's name or table, or a list of them.

    `settings` are those of the `[input]` table.
    """
    return _read(source, InputSettings.parse(settings, "read_ratings")).data


def _read(source: Any, how: InputSettings, catalogue: Attributes | None = None) -> reader.Reading:
    reading = reader.read_ratings(_locate(source, "ratings"), how, None, catalogue)
    if rejected := reading.summary.rows_rejected:
        log.warning("%d unreadable rows were left out. `recsys convert` lists them.", rejected)
    return reading


def fit(
    ratings: Any,
    model: str,
    *,
    items: Any = None,
    user_info: Any = None,
    validation: Any = None,
    start: Recommender | None = None,
    seed: int = 0,
    threads: int | None = None,
    **settings: Any,
) -> Recommender:
    """Train one model with these settings, on what `read_ratings` returns or takes.

    `items` and `user_info` are a catalogue and a user table. `validation` holds ratings to stop
    early on, or is a share to hold out. `start` is an earlier fit of the same model, whose
    training is continued.
    """
    chosen = model_settings(model, **settings)
    with limits(threads):
        dataset = _dataset(ratings, items, user_info)
        data, held = _training_and_validation(dataset.ratings, validation, seed)
        earlier = None
        if start is not None:
            before = start.server.dataset.ratings
            codes = data.users.codes(before.users.ids), data.items.codes(before.items.ids)
            earlier = start.server.models.ranker.recoded(*codes, data.n_users, data.n_items)
        trained = train(chosen, data, context_for(dataset, seed, held), earlier)
    return Recommender(Server(dataset, Models(trained), Rules.resolve(RuleSettings(), dataset)))


def compare(
    ratings: Any, *, items: Any = None, user_info: Any = None, **settings: Any
) -> pd.DataFrame:
    """Tune and judge models as a run does, with nothing cached or published.

    `settings` are the run's: `models`, `effort`, `split`, `tuning` and so on. Returns a row for
    each model, with a column for each part ("validation", "test") and metric, the `settings`
    to give `fit`, and what it `wins`.
    """
    how = ComparisonSettings.parse(settings, "compare")
    judged = how.evaluation
    dataset = _dataset(ratings, items, user_info).with_liked_from(judged.liked)
    core = downsize(dataset.ratings, how.downsize)
    parts = hold_out(dataset.ratings, core, how.split, judged.dropped_users, how.seed)
    experiment = Experiment(dataset, core, parts, judged.max_users, how.seed)
    plan, evaluations, best, failures = plan_run(how, Profile.of(dataset)), {}, {}, {}
    for name, search in plan.searches.items():
        try:
            model = tune_and_train(how.given(name), experiment, search).model
            evaluations[name] = evaluate(model, experiment, judged.k)
            best[name] = model.settings.for_refit(model.scorer).model_dump(exclude_defaults=True)
        except ModelError as error:
            failures[name] = str(error)
            log.warning("%s is left out: %s", name, error)
    rows = leaderboard_table(evaluations).to_pandas()
    if rows.empty:
        raise InputError("nothing could be held out to compare on. Users need several rows each.")
    rows = rows[rows["activity"] == ALL_USERS]
    board = rows.pivot_table("value", "model", ["part", "metric"], sort=False)
    verdict = decide(evaluations, *plan.surviving(failures))
    board["wins", ""] = list(map(verdict.won_by, board.index))
    board["settings", ""] = [best[name] for name in board.index]
    return board


def load(path: str | os.PathLike[str] = DEFAULT_WORKSPACE) -> Recommender:
    """Open a workspace's current release, one release's folder, or a saved model."""
    folder = Path(path)
    if not (folder / RATINGS / "rows.parquet").exists():
        folder = Workspace(folder).shelf.require_current().folder
    folder = folder.resolve()  # `current` may move on while we read
    if (folder / MANIFEST).exists():
        Release(folder).require_whole()
    return Recommender(Server.read(folder))


def _training_and_validation(
    data: Interactions, validation: Any, seed: int
) -> tuple[Interactions, Interactions | None]:
    if validation is None:
        return data, None
    if isinstance(validation, int | float):
        parts = split(data, SplitSettings.parse({"validation": validation, "test": 0}, "fit"), seed)
        return parts.rows(TRAIN), parts.rows(VALIDATION)
    held = validation if isinstance(validation, Interactions) else read_ratings(validation)
    return data, held.coded_like(data)


def _dataset(ratings: Any, items: Any, user_info: Any) -> Dataset:
    asked, how = {"items": items, "user_info": user_info}, InputSettings()

    def describe(role: str) -> Attributes | None:
        sources = _locate(ratings, role) if asked[role] is None else _locate(asked[role])
        read = attributes.read_catalogue if role == "items" else attributes.read_user_info
        return read(sources, how) if sources else None

    def convert(catalogue: Attributes | None) -> reader.Reading | None:
        return None if isinstance(ratings, Interactions) else _read(ratings, how, catalogue)

    def join(
        read: reader.Reading | None, catalogue: Attributes | None, users: Attributes | None
    ) -> Dataset:
        if read is None:
            return join_checked(ratings, catalogue, users)[0]
        return join_checked(read.data, catalogue and catalogue.folded(), users, read.variants)[0]

    def do_without(role: str, error: InputError) -> None:
        if asked[role] is not None:
            raise error
        log.warning("A file beside the ratings is not used. %s", error)

    return read_together(describe, convert, join, do_without)[1]


def _locate(source: Any, role: str | None = None) -> list[Any]:
    """Local files and tables. `role` picks what a source of ratings holds, or has beside it."""
    if isinstance(source, list | tuple):
        return [found for one in source for found in _locate(one, role)]
    if not isinstance(source, str | os.PathLike):
        return [source] if role in (None, "ratings") else []
    if role is None:
        return list(fetch_files(os.fspath(source), _DOWNLOADS))
    return list(getattr(fetch(os.fspath(source), _DOWNLOADS), role))
