"""The stages' work on the ratings, as one machine does it. Spark's is in `tasks.spark`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.core import storage
from recsys.core.arrays import UNKNOWN, Longs
from recsys.data import files
from recsys.data.attributes import Attributes
from recsys.data.dataset import RATINGS, Dataset
from recsys.data.downsize import Core, DownsizeSettings, downsize
from recsys.data.profile import Profile
from recsys.data.split import TRAIN, Method, Parts, Split, SplitSettings
from recsys.evaluation.companions import CompanionMetrics, evaluate_companions
from recsys.evaluation.evaluate import Evaluation, evaluate
from recsys.evaluation.experiment import Experiment, hold_out
from recsys.evaluation.plan import RunPlan, Search, plan_run
from recsys.evaluation.refit import refit
from recsys.evaluation.seen import following
from recsys.evaluation.served import Rivals, ServedUsers, measure_served
from recsys.evaluation.tuning import Earlier, Tuned, tune_and_train, tune_weights
from recsys.models.base import ModelSettings
from recsys.models.trained import Trained, train
from recsys.publishing.publish import Inspection
from recsys.publishing.release import MEASURING
from recsys.publishing.sketch import SKETCH, Sketch
from recsys.publishing.tables import write_tables
from recsys.reading.joining import join_checked
from recsys.reading.settings import InputSettings
from recsys.reading.summary import ReadSummary
from recsys.serving.fold_in import carry_over
from recsys.serving.reach import Reach
from recsys.serving.roles import Models
from recsys.serving.rules import Rules
from recsys.serving.server import RULES, ListServer
from recsys.settings import Settings
from recsys.spark import session
from tasks.references import File, Folder
from tasks.run import current_run

SIDES, CODES = "parts.parquet", "codes.npz"

Described = tuple[Attributes | None, Attributes | None, Attributes | None]
"""The catalogue, the user info, and the variants that the ratings name."""


@dataclass(frozen=True)
class Setup:
    """An experiment on disk."""

    data: Folder
    core: File
    split: Folder
    method: Method
    max_users: int
    seed: int
    allow_repeats: bool


@dataclass(frozen=True)
class StartFiles:
    """A fit to continue."""

    model: File
    split: Folder | None = None
    """Where this run made it, on the training part of this split."""
    codes: File | None = None
    """Where an earlier run made it: today's code for each of that run's users and items."""

    def load(self) -> Trained:
        """In the codes of today's data."""
        model = storage.load(self.model.path, Trained)
        if self.codes is None:
            return model
        with np.load(self.codes.path) as codes:
            users = codes.get("users", np.broadcast_to(np.int32(UNKNOWN), model.n_users))
            return model.recoded(users, codes["items"], *codes["sizes"].tolist())


@dataclass(frozen=True)
class ServingFiles:
    """A `ListServer` on disk."""

    data: Folder
    models: dict[str, File]
    """By role."""
    rules: File

    def files(self) -> dict[str, File]:
        """Under their names in a release."""
        models = {Models.file_of(role): file for role, file in self.models.items()}
        return self.data.files | models | {RULES: self.rules}


class Engine:
    reads_user_info = True

    def __str__(self) -> str:
        """All that a stage's cache key holds of it."""
        return "local"

    def convert(
        self,
        paths: list[Path],
        how: InputSettings,
        rejects: Path,
        parents: Attributes | None,
        to: Path,
    ) -> tuple[ReadSummary, Attributes | None]:
        """Write the ratings. Also returns the parents and titles that they give."""
        from recsys.reading.ratings import read_ratings

        reading = read_ratings(paths, how, rejects, parents)
        files.write_interactions(reading.data, to)
        return reading.summary, reading.items

    def join(
        self, ratings: Folder, described: Described, liked: float | None, to: Path
    ) -> tuple[Profile, list[str]]:
        """Write a data set and its sketch. Also returns sentences on how well its tables match."""
        dataset, lines = join_checked(files.read_interactions(ratings.path / RATINGS), *described)
        dataset = dataset.with_liked_from(liked)
        dataset.write(to)
        Sketch.of(dataset).write(to / SKETCH)
        return Profile.of(dataset), lines

    def plan(self, settings: Settings, profile: Profile) -> RunPlan:
        return plan_run(settings, profile)

    def outline(self, data: Folder, pairs: Sequence[pa.Table] = ()) -> Dataset:
        """At least the catalogue, a row for each item that has any, and the users in `pairs`."""
        return load_dataset(data)

    def downsize(self, ratings: Folder, settings: DownsizeSettings, to: Path) -> dict[str, int]:
        core = downsize(load_dataset(ratings).ratings, settings)
        storage.save(core, to)
        return core.summary()

    def split(
        self, ratings: Folder, core: File, how: SplitSettings, dropped: bool, seed: int, to: Path
    ) -> tuple[Method, Longs]:
        """Write each row's side. Returns the method, and each side's size."""
        kept = storage.load(core.path, Core)
        made = hold_out(load_dataset(ratings).ratings, kept, how, dropped, seed)
        return made.method, write_sides(made, to)

    def tune_and_train(
        self, setup: Setup, given: ModelSettings, search: Search, earlier: Earlier
    ) -> Tuned:
        memory = trial_memory(given, setup, search)
        return tune_and_train(given, _experiment(setup), search, memory, earlier)

    def tune_weights(self, setup: Setup, grid: dict[str, list[float]]) -> dict[str, float]:
        return tune_weights(_experiment(setup), grid)

    def evaluate(self, setup: Setup, model: Trained, k: int) -> Evaluation:
        return evaluate(model, _experiment(setup), k)

    def measure_served(self, setup: Setup, rivals: Rivals, rules: Rules, k: int) -> ServedUsers:
        return measure_served(rivals, _experiment(setup), rules, k)

    def item_sizes(self, data: Folder) -> Longs:
        return load_dataset(data).ratings.item_sizes

    def evaluate_companions(self, ratings: Folder, k: int) -> CompanionMetrics | None:
        return evaluate_companions(self.outline(ratings).ratings, k)

    def refit(
        self,
        settings: ModelSettings,
        data: Folder,
        core: File,
        take_back: bool,
        seed: int,
        start: Trained | None,
        split: Folder | None,
    ) -> Trained:
        """`split` is given if `start` was fitted on its training part."""
        unseen = read_sides(split[SIDES].path) != TRAIN if split else None
        kept = storage.load(core.path, Core)
        return refit(settings, load_dataset(data), kept, take_back, seed, start, unseen)

    def fit_stand_in(
        self, settings: ModelSettings, ratings: Folder, start: Trained | None
    ) -> Trained:
        return train(settings, load_dataset(ratings).ratings, start=start)

    def fold_in(self, release: Path, data: Folder, to: Path) -> None:
        """Write the release's models and the new data set, in one set of codes."""
        before = files.read_interactions(release / RATINGS)
        models, dataset = carry_over(Models.read(release), before, load_dataset(data))
        models.write(to)
        dataset.write(to)

    def carry_over(
        self, last: Path, ratings: Folder, usual: Folder, method: Method, to: Path
    ) -> Longs | None:
        """Write `CODES`. If `last` kept its split, also write tonight's, and return its sizes."""
        before, data = files.read_interactions(last / RATINGS), load_dataset(ratings).ratings
        users, items = data.users.codes(before.users.ids), data.items.codes(before.items.ids)
        np.savez(to / CODES, users=users, items=items, sizes=[data.n_users, data.n_items])
        if not (sides := last / MEASURING / SIDES).exists():
            return None
        tonight = Split(data, method, read_sides(usual[SIDES].path))
        return write_sides(following(tonight, Split(before, method, read_sides(sides))), to / SIDES)

    def write_tables(self, served: ServingFiles, top: int, folder: Path) -> Reach:
        loaded = {file.path: storage.load(file.path, Trained) for file in served.models.values()}
        models = Models(**{role: loaded[file.path] for role, file in served.models.items()})
        server = ListServer(
            load_dataset(served.data), models, storage.load(served.rules.path, Rules)
        )
        return write_tables(server, top, folder)

    def inspect(self, draft: Path) -> Inspection:
        from recsys.report.inspection import inspect_whole

        return inspect_whole(draft)


@contextmanager
def engine_for(settings: Settings) -> Iterator[Engine]:
    """Spark, which `spark-als` starts on the local engine too, ends with the block."""
    try:
        if settings.engine == "local":
            yield Engine()
        else:
            from tasks.spark import SparkEngine

            yield SparkEngine(settings)
    finally:
        session.stop()


def trial_memory(model: ModelSettings, experiment: object, search: Search) -> Path:
    sample = None if search.grid else search.most_ratings
    return current_run().cache.entry(f"trials {model.name}", experiment, sample, search.folds)


def load_dataset(folder: Folder) -> Dataset:
    return current_run().held("dataset", folder.path, lambda: Dataset.read(folder.path))


def read_sides(path: Path) -> Parts:
    sides: Parts = files.read_table(path)["part"].to_numpy()
    return sides


def write_sides(split: Split, path: Path) -> Longs:
    """Returns each side's size."""
    pq.write_table(pa.table({"part": split.parts}), path)
    return np.bincount(split.parts, minlength=3)


def _experiment(setup: Setup) -> Experiment:
    def assemble() -> Experiment:
        dataset = load_dataset(setup.data)
        split = Split(dataset.ratings, setup.method, read_sides(setup.split[SIDES].path))
        core = storage.load(setup.core.path, Core)
        return Experiment(dataset, core, split, setup.max_users, setup.seed, setup.allow_repeats)

    return current_run().held("experiment", (setup.data.path, setup.split.path), assemble)
