"""Continuing the last release's winners where that will do, and else comparing all the models."""

from dataclasses import dataclass, field
from pathlib import Path

from recsys.evaluation.companions import CompanionMetrics
from recsys.evaluation.leaderboard import Selection
from recsys.evaluation.plan import RunPlan
from recsys.models.registry import model_class
from recsys.publishing.lineage import Conditions, Lineage
from recsys.publishing.night import Tonight, has_slipped, kind_of_data, winners_alone
from recsys.publishing.release import MEASURING, Release
from recsys.publishing.sketch import SKETCH, Sketch
from recsys.serving.roles import Models
from recsys.settings import Settings
from tasks import cache
from tasks.cache import digest
from tasks.engine import CODES, SIDES, Engine, StartFiles
from tasks.reading import Data
from tasks.references import File, Folder, write_json
from tasks.run import current_run
from tasks.stage import stage
from tasks.training import (
    MODEL,
    SUMMARY,
    ModelFiles,
    choose,
    evaluate_companions,
    split_summary,
    train_and_evaluate,
)


@dataclass(frozen=True)
class Measured:
    """The winners, as they were trained without the held-out rows."""

    lineage: Lineage
    models: ModelFiles
    selection: Folder
    bought_together: CompanionMetrics | None
    """The gate does not go by it, so it is measured only in a comparison."""
    published: dict[str, StartFiles] = field(default_factory=dict)
    """By model, the last release's fits on all the data, for the final fits to continue."""

    @property
    def chosen(self) -> Selection:
        return Selection.model_validate(self.selection[SUMMARY].read_json())

    def for_next_night(self) -> dict[str, File]:
        """Under their names in a release: the fits to continue, and what was held out of them."""
        chosen = self.chosen
        kept = {
            _kept_as(name): folder[MODEL]
            for name, folder in self.models.trained.items()
            if chosen.won_by(name) and model_class(name).continues
        }
        sides = self.models.setup.split.only(SIDES).files
        return kept and kept | {MEASURING + name: file for name, file in sides.items()}


def continue_or_compare(
    plan: RunPlan,
    data: Data,
    core: Folder,
    parts: Folder,
    settings: Settings,
    is_asked: bool,
    engine: Engine,
) -> Measured:
    """A night on which the winners fail or slip ends with a comparison, before the gate sees it."""
    store, method = current_run().workspace.store, parts[SUMMARY].read_json()["method"]
    conditions = Conditions(
        version=cache.code_fingerprint(),
        settings=digest(settings.for_comparison()),
        forgotten=data.forgotten.digest,
        kind_of_data=digest(kind_of_data(data.profile, plan, method)),
    )
    tonight = Tonight(conditions, digest(data.ratings), Sketch.read(data.folder[SKETCH].path))
    lineage = tonight.compared("asked") if is_asked else tonight.in_store(store, settings.night)

    if last := store.find(lineage.continues):
        short = winners_alone(plan, last.manifest)
        own_parts, measuring, published = _starts(last, data, parts, engine)
        models = train_and_evaluate(short, data, core, own_parts, settings, engine, measuring)
        if not models.failures:
            selection = choose(models, short.rankers, short.rating_models)
            measured = Measured(
                lineage, models, selection, last.manifest.bought_together, published
            )
            if not has_slipped(measured.chosen, lineage, last.manifest):
                return measured
        lineage = tonight.compared("failure" if models.failures else "quality")

    models = train_and_evaluate(plan, data, core, parts, settings, engine, {})
    selection = choose(models, *plan.surviving(models.failures))
    return Measured(lineage, models, selection, _bought_together(data, settings, engine))


def _bought_together(data: Data, settings: Settings, engine: Engine) -> CompanionMetrics | None:
    if not data.profile.activity.shared_orders:
        return None
    found = evaluate_companions(data.ratings, settings.evaluation.k, engine)[SUMMARY].read_json()
    return CompanionMetrics.model_validate(found) if found else None


def _kept_as(model: str) -> str:
    return f"{MEASURING}{model}.npz"


def _starts(
    last: Release, data: Data, parts: Folder, engine: Engine
) -> tuple[Folder, dict[str, StartFiles], dict[str, StartFiles]]:
    """Tonight's split, and by model the measuring fits and the published ones to continue."""
    kept = {name: last.folder / _kept_as(name) for name in last.manifest.winners.values()}
    measuring = {name: path for name, path in kept.items() if path.exists()}
    # A winner is published as it is measured: continued both times, or neither.
    roles = {role: name for role, name in last.manifest.winners.items() if name in measuring}
    roles |= {role: name for role, name in Models.STAND_INS.items() if model_class(name).continues}
    files = {role: last.folder / Models.file_of(role) for role in roles}
    published = {roles[role]: path for role, path in files.items() if path.exists()}
    if not published:
        return parts, {}, {}
    carried = carry_over(last.folder, data.ratings, parts, engine)

    def starts(paths: dict[str, Path]) -> dict[str, StartFiles]:
        return {name: StartFiles(File.of(one), codes=carried[CODES]) for name, one in paths.items()}

    own_parts = carried.only(SIDES, SUMMARY) if measuring else parts
    return own_parts, starts(measuring), starts(published)


@stage("carry over")
def carry_over(output: Path, last: Path, ratings: Folder, parts: Folder, engine: Engine) -> None:
    """Match a release's users and items with today's, and hold out no row that it trained on."""
    method = parts[SUMMARY].read_json()["method"]
    if (sizes := engine.carry_over(last, ratings, parts, method, output)) is not None:
        write_json(output / SUMMARY, split_summary(method, sizes))
