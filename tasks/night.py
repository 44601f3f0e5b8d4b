"""Continuing the last release's winners where that will do, and else comparing all the models."""

from dataclasses import dataclass, field
from pathlib import Path

from recsys.core import storage
from recsys.data.dataset import RATINGS
from recsys.data.files import read_interactions
from recsys.data.split import Method, Split
from recsys.evaluation.leaderboard import Selection
from recsys.evaluation.plan import RunPlan
from recsys.evaluation.seen import following
from recsys.models.registry import model_class
from recsys.models.trained import Trained
from recsys.publishing.lineage import Conditions, Lineage
from recsys.publishing.night import Tonight, has_slipped, kind_of_data, winners_alone
from recsys.publishing.release import MEASURING, Release
from recsys.publishing.sketch import SKETCH, Sketch
from recsys.serving.roles import Models
from recsys.settings import Settings
from tasks.cache import code_fingerprint, digest
from tasks.engine import SIDES, Engine, load_dataset, read_sides, write_sides
from tasks.reading import Data
from tasks.references import File, Folder, write_json
from tasks.run import current_run
from tasks.stage import stage
from tasks.training import MODEL, SUMMARY, ModelFiles, choose, split_summary, train_and_evaluate

_PUBLISHED = "published/"


@dataclass(frozen=True)
class Measured:
    """The winners, as they were trained without the held-out rows."""

    lineage: Lineage
    models: ModelFiles
    selection: Folder
    published: dict[str, File] = field(default_factory=dict)
    """By model, the last release's fits on all the data, for the final fits to continue."""

    @property
    def chosen(self) -> Selection:
        return Selection.model_validate(self.selection[SUMMARY].read_json())

    def for_next_night(self, settings: Settings) -> dict[str, File]:
        """Under their names in a release: the fits to continue, and what was held out of them."""
        chosen = self.chosen
        kept = {
            f"{MEASURING}{name}.npz": folder[MODEL]
            for name, folder in self.models.trained.items()
            if chosen.won_by(name) and _continues(name, settings)
        }
        return kept and kept | {MEASURING + SIDES: self.models.setup.split[SIDES]}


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
        version=code_fingerprint(),
        settings=digest(settings.for_comparison()),
        forgotten=data.forgotten.digest,
        kind_of_data=digest(kind_of_data(data.profile, plan, method)),
    )
    tonight = Tonight(conditions, digest(data.ratings), Sketch.read(data.folder[SKETCH].path))
    lineage = tonight.compared("asked") if is_asked else tonight.in_store(store, settings.night)

    if last := store.find(lineage.continues):
        short = winners_alone(plan, last.manifest)
        own_parts, measuring, published = _starts(last, data, parts, method, settings)
        models = train_and_evaluate(short, data, core, own_parts, settings, engine, measuring)
        if not models.failures:
            selection = choose(models, short.rankers, short.rating_models)
            measured = Measured(lineage, models, selection, published)
            if not has_slipped(measured.chosen, lineage, last.manifest):
                return measured
        lineage = tonight.compared("failure" if models.failures else "quality")

    models = train_and_evaluate(plan, data, core, parts, settings, engine, {})
    return Measured(lineage, models, choose(models, *plan.surviving(models.failures)))


def _continues(model: str, settings: Settings) -> bool:
    return settings.engine == "local" and model_class(model).continues


def _starts(
    last: Release, data: Data, parts: Folder, method: Method, settings: Settings
) -> tuple[Folder, dict[str, File], dict[str, File]]:
    """Tonight's split, and by model the measuring fits and the published ones to continue."""
    fits, stand_ins = {}, Models.STAND_INS
    for role, name in (last.manifest.winners | stand_ins).items():
        # A winner is published as it is measured: continued both times, or neither.
        files = {_PUBLISHED + name: Models.file_of(role)}
        files |= {} if role in stand_ins else {MEASURING + name: f"{MEASURING}{name}.npz"}
        if _continues(name, settings) and all(
            (last.folder / one).exists() for one in files.values()
        ):
            fits |= files
    if not fits:
        return parts, {}, {}
    carried = carry_over(last.folder, fits, data.ratings, parts, method)
    measuring, published = (
        {Path(name).name: file for name, file in carried.only(start).files.items()}
        for start in (MEASURING, _PUBLISHED)
    )
    return (carried.only(SIDES, SUMMARY) if measuring else parts), measuring, published


@stage("carry over")
def carry_over(
    output: Path, last: Path, fits: dict[str, str], ratings: Folder, parts: Folder, method: Method
) -> None:
    """Give a release's fits tonight's codes, and hold out no row that they were measured with."""
    before, data = read_interactions(last / RATINGS), load_dataset(ratings).ratings
    codes = data.users.codes(before.users.ids), data.items.codes(before.items.ids)
    for to, file in fits.items():
        model = storage.load(last / file, Trained).recoded(*codes, data.n_users, data.n_items)
        (output / to).parent.mkdir(exist_ok=True)
        storage.save(model, output / to)
    if (sides := last / MEASURING / SIDES).exists():
        usual = Split(data, method, read_sides(parts[SIDES].path))
        split = following(usual, Split(before, method, read_sides(sides)))
        write_json(output / SUMMARY, split_summary(method, write_sides(split, output / SIDES)))
