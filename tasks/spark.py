"""The Spark engine: the same stages, with their work done on ratings in parts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from recsys.core import storage
from recsys.core.arrays import Longs
from recsys.data.attributes import Attributes
from recsys.data.dataset import CATALOGUE, RATINGS, Dataset
from recsys.data.downsize import DownsizeSettings
from recsys.data.files import read_attributes, read_items
from recsys.data.profile import Profile
from recsys.data.split import Method, SplitSettings
from recsys.evaluation.companions import CompanionMetrics, evaluate_companions
from recsys.evaluation.evaluate import Evaluation
from recsys.evaluation.plan import RunPlan, Search
from recsys.evaluation.served import Rivals, ServedUsers
from recsys.evaluation.tuning import Earlier, Tuned, tune_weights
from recsys.models.base import ModelSettings
from recsys.models.trained import Trained
from recsys.publishing.publish import Inspection
from recsys.publishing.release import MEASURING
from recsys.reading.settings import InputSettings
from recsys.reading.summary import ReadSummary
from recsys.serving.reach import Reach
from recsys.serving.rules import Rules
from recsys.settings import Settings
from recsys.spark import carrying, dataset, holding, inspection, reading, serving, support, training
from recsys.spark.cluster import Cluster
from recsys.spark.experiment import SpreadExperiment
from recsys.spark.parts import ItemCore, Parts, Totals
from recsys.spark.sample import Sample
from tasks.engine import CODES, SIDES, Described, Engine, ServingFiles, Setup, trial_memory
from tasks.references import File, Folder
from tasks.run import current_run


class SparkEngine(Engine):
    reads_user_info = False  # no model here would use it

    def __init__(self, settings: Settings) -> None:
        support.check_supported(settings, settings.user_info is not None)
        self.cluster = Cluster(settings.spark, settings.workspace)

    def __str__(self) -> str:
        """Another cluster, or other options, must not undo the cache."""
        how = self.cluster.settings
        return f"spark, in parts of {how.partition_rows} rows, sampling {how.sample_rows}"

    def parts(self, data: Folder) -> Parts:
        return Parts(self.cluster, data.path / RATINGS)

    def convert(
        self,
        paths: list[Path],
        how: InputSettings,
        rejects: Path,
        parents: Attributes | None,
        to: Path,
    ) -> tuple[ReadSummary, Attributes | None]:
        return reading.read_ratings(self.cluster, paths, how, to, rejects, parents)

    def join(
        self, ratings: Folder, described: Described, liked: float | None, to: Path
    ) -> tuple[Profile, list[str]]:
        catalogue, _, variants = described
        return dataset.join(self.parts(ratings), catalogue, variants, liked, to)

    def plan(self, settings: Settings, profile: Profile) -> RunPlan:
        return support.plan_run(settings, profile)

    def outline(self, data: Folder, pairs: Sequence[pa.Table] = ()) -> Dataset:
        items = dataset.outline(data.path)
        if not pairs:
            return items
        return dataset.with_users(items, self.parts(data), pa.concat_tables(pairs)["user"])

    def downsize(self, ratings: Folder, settings: DownsizeSettings, to: Path) -> dict[str, int]:
        core = holding.downsize(self.parts(ratings), settings)
        storage.save(core, to)
        return core.summary()

    def split(
        self, ratings: Folder, core: File, how: SplitSettings, dropped: bool, seed: int, to: Path
    ) -> tuple[Method, Longs]:
        return holding.split(self.parts(ratings), _core(core), how, dropped, seed, to)

    def tune_and_train(
        self, setup: Setup, given: ModelSettings, search: Search, earlier: Earlier
    ) -> Tuned:
        memory = trial_memory(given, (setup, str(self)), search)
        return self._experiment(setup).tune_and_train(given, search, memory, earlier)

    def tune_weights(self, setup: Setup, grid: dict[str, list[float]]) -> dict[str, float]:
        return tune_weights(self._experiment(setup).on_the_sample, grid)

    def evaluate(self, setup: Setup, model: Trained, k: int) -> Evaluation:
        return self._experiment(setup).evaluate(model, k)

    def measure_served(self, setup: Setup, rivals: Rivals, rules: Rules, k: int) -> ServedUsers:
        return self._experiment(setup).measure_served(rivals, rules, k)

    def item_sizes(self, data: Folder) -> Longs:
        return Totals.read(data.path / RATINGS).sizes

    def evaluate_companions(self, ratings: Folder, k: int) -> CompanionMetrics | None:
        return evaluate_companions(Sample.drawn(self.parts(ratings)).data, k)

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
        parts = replace(self.parts(data), split=split.path / SIDES if split else None)
        catalogue = read_attributes(data.path / CATALOGUE)
        return training.refit(settings, parts, catalogue, _core(core), take_back, seed, start)

    def fit_stand_in(
        self, settings: ModelSettings, ratings: Folder, start: Trained | None
    ) -> Trained:
        return training.train(settings, self.parts(ratings), start)

    def fold_in(self, release: Path, data: Folder, to: Path) -> None:
        carrying.fold_in(release, self.parts(data), to)

    def carry_over(
        self, last: Path, ratings: Folder, usual: Folder, method: Method, to: Path
    ) -> Longs | None:
        """No model here continues what it knew of a user, so users get no codes."""
        parts = replace(self.parts(ratings), split=usual.path / SIDES)
        before = Parts(self.cluster, last / RATINGS, split=last / MEASURING / SIDES)
        items = read_items(parts.folder)
        sizes = [parts.first_users[-1], len(items)]
        np.savez(to / CODES, items=items.codes(read_items(before.folder).ids), sizes=sizes)
        if not (last / MEASURING / SIDES).exists():
            return None
        return carrying.following(parts, before, method, to / SIDES)

    def write_tables(self, served: ServingFiles, top: int, folder: Path) -> Reach:
        models = {role: file.path for role, file in served.models.items()}
        stored = serving.StoredServer.of_files(served.data.path, models, served.rules.path)
        return serving.write_tables(self.cluster, stored, top, folder)

    def inspect(self, draft: Path) -> Inspection:
        return inspection.inspect(self.cluster, draft)

    def _experiment(self, setup: Setup) -> SpreadExperiment:
        def assemble() -> SpreadExperiment:
            sides = setup.split.path / SIDES
            rows = replace(self.parts(setup.data).of_people(), core=_core(setup.core), split=sides)
            return SpreadExperiment(
                rows, setup.method, setup.max_users, setup.seed, setup.allow_repeats
            )

        return current_run().held("experiment", (setup.data.path, setup.split.path), assemble)


def _core(core: File) -> ItemCore:
    return storage.load(core.path, ItemCore)
