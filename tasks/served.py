"""Measuring the winner as it is served, under the rules."""

from dataclasses import replace
from pathlib import Path

from recsys.core import storage
from recsys.data.dataset import RATINGS
from recsys.data.files import read_items
from recsys.evaluation.served import Rivals, Served
from recsys.models.trained import Trained
from recsys.serving.rules import Rules
from recsys.settings import Settings
from tasks.engine import Engine, Setup
from tasks.night import Measured
from tasks.reading import Data
from tasks.references import File, write_json
from tasks.run import current_run
from tasks.stage import stage
from tasks.training import MODEL, SUMMARY


def as_served(
    measured: Measured, data: Data, rules: File, settings: Settings, engine: Engine
) -> Served:
    chosen, compared = measured.chosen, measured.models
    names = filter(None, (chosen.ranker, chosen.yardstick, chosen.rating_model))
    models = [compared.trained[name][MODEL] for name in names]
    setup, k = replace(compared.setup, data=data.whole), min(settings.evaluation.k, settings.top)
    found = evaluate_served(models, setup, rules, k, engine)[SUMMARY].read_json()
    current_run().let_go("experiment")
    published = settings.as_published()
    return Served(**found | {"asked": {key: published[key] for key in ("top", "rules")}})


@stage("evaluate as served")
def evaluate_served(
    output: Path, models: list[File], setup: Setup, rules: File, k: int, engine: Engine
) -> None:
    """Measure the ranker and its yardstick on test data, under the rules."""
    rivals = Rivals(*(storage.load(file.path, Trained) for file in models))
    ruled, items = storage.load(rules.path, Rules), read_items(setup.data.path / RATINGS)
    found = engine.measure_served(setup, rivals, ruled, k)
    sizes = engine.item_sizes(setup.data)
    write_json(output / SUMMARY, Served.of(found, rivals, k, ruled, items, sizes))
