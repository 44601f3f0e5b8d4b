"""The winners' final fit, and the tables made from them."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from recsys.core import storage
from recsys.data.dataset import Dataset
from recsys.evaluation.refit import on_the_most_that_fits
from recsys.models.registry import model_class, model_settings
from recsys.publishing.release import Release
from recsys.publishing.tables import TABLE_FILES
from recsys.serving.roles import Models, roles_needed, roles_played
from recsys.serving.rules import Rules
from recsys.serving.server import RULES
from recsys.settings import Settings
from tasks.engine import Engine, ServingFiles, StartFiles
from tasks.night import Measured
from tasks.reading import Data
from tasks.references import File, Folder, write_json
from tasks.stage import stage
from tasks.training import CORE, MODEL, SUMMARY, data_for

log = logging.getLogger("recsys")


def refit_winners(
    measured: Measured, data: Data, core: Folder, settings: Settings, engine: Engine
) -> dict[str, File]:
    compared, winners = measured.models, measured.chosen.winners
    was_downsized = core[SUMMARY].read_json()["ratings"] < data.profile.ratings
    fits, take_back = {}, settings.downsize.take_back and was_downsized
    for name in dict.fromkeys(winners.values()):
        tuned = compared.trained[name][SUMMARY].read_json()["refit"]
        start = measured.published.get(name)
        if not start and model_class(name).trains_once:
            start = StartFiles(compared.trained[name][MODEL], compared.setup.split)
        # Each try is a stage of its own, so that a run with more memory tries the whole again.
        fit = partial(refit, name, tuned, data_for(name, data), core, settings.seed, start, engine)
        fits[name] = on_the_most_that_fits(fit, name, take_back)
    models = {role: fits[name][MODEL] for role, name in winners.items()}
    played = fits[winners["ranker"]][SUMMARY].read_json()["roles"]
    for role in roles_needed(data.profile.activity):
        if role not in played:
            last = measured.published.get(Models.STAND_INS[role])
            models[role] = fit_stand_in(role, data.ratings, last, engine)[MODEL]
    return models


@stage("refit {model}")
def refit(
    output: Path,
    model: str,
    tuned: dict[str, Any],
    data: Folder,
    core: Folder,
    seed: int,
    start: StartFiles | None,
    engine: Engine,
    take_back: bool,
) -> None:
    """Fit a winner on all the data. An earlier run's fit is only brought up to date."""
    earlier, split = (start.load(), start.split) if start else (None, None)
    settings = earlier.for_night() if earlier and not split else model_settings(model, **tuned)
    fitted = engine.refit(settings, data, core[CORE], take_back, seed, earlier, split)
    storage.save(fitted, output / MODEL)
    write_json(output / SUMMARY, {"roles": roles_played(fitted)})


@stage("fit {role}")
def fit_stand_in(
    output: Path, role: str, ratings: Folder, start: StartFiles | None, engine: Engine
) -> None:
    """Fit a model for a table that the ranker cannot make."""
    earlier = start.load() if start else None
    settings = earlier.for_night() if earlier else model_settings(Models.STAND_INS[role])
    storage.save(engine.fit_stand_in(settings, ratings, earlier), output / MODEL)


def fold_into(release: Release, data: Data, engine: Engine) -> tuple[Folder, dict[str, File]]:
    """The data set and models with which `release` serves the new ratings."""
    release.require_whole(but=TABLE_FILES)  # those are made anew, which repairs them
    folded = fold_in(release.folder, data.whole, engine)
    roles = {role: Models.file_of(role) for role in Models.ROLES}
    models = {role: folded[name] for role, name in roles.items() if name in folded.files}
    return folded.only(*Dataset.FILES), models


@stage("fold in")
def fold_in(output: Path, release: Path, data: Folder, engine: Engine) -> None:
    """Carry a release's models over to the new ratings, without training."""
    engine.fold_in(release, data, output)


def make_lists(served: ServingFiles, top: int, engine: Engine) -> tuple[ServingFiles, Folder]:
    """The tables, and what they were made from.

    An empty table is never published, so `exclude_recent` would never move on from it.
    """
    while True:
        lists = recommend(served, top, engine)
        if lists[SUMMARY].read_json()["rows"] or not storage.load(served.rules.path, Rules).recent:
            return served, lists
        log.warning("exclude_recent leaves nobody an item, so it counts one release less.")
        served = replace(served, rules=drop_oldest_release(served.rules)[RULES])


@stage("shorten exclude_recent")
def drop_oldest_release(output: Path, rules: File) -> None:
    """Let the main list hold again what the oldest of its recent releases did."""
    before = storage.load(rules.path, Rules)
    storage.save(replace(before, recent=before.recent[:-1]), output / RULES)


@stage("recommend")
def recommend(output: Path, served: ServingFiles, top: int, engine: Engine) -> None:
    """Write the published tables."""
    write_json(output / SUMMARY, engine.write_tables(served, top, output))
