"""The Spark engine: the same stages, with their work done on ratings in parts."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from recsys import storage
from recsys.arrays import Longs
from recsys.data import files
from recsys.data.attributes import Attributes
from recsys.data.dataset import RATINGS, Dataset
from recsys.data.downsize import DownsizeSettings
from recsys.data.split import Method, SplitSettings
from recsys.evaluation.judge import Evaluation
from recsys.evaluation.plan import Search
from recsys.evaluation.tuning import Tuned
from recsys.io.settings import InputSettings
from recsys.io.summary import ReadSummary
from recsys.lists.reach import Reach
from recsys.models.base import ModelSettings
from recsys.models.registry import model_settings
from recsys.models.trained import Trained
from recsys.settings import Settings
from recsys.spark import dataset, holding, inspection, reading, serving, support, training
from recsys.spark.cluster import Cluster
from recsys.spark.experiment import SpreadExperiment
from recsys.spark.parts import ItemCore, Parts
from tasks.backend import SIDES, Backend, Service, Setup
from tasks.engines import Engine
from tasks.publishing import publish
from tasks.reading import Data, Inputs, UserFiles, convert_by, read_by, record_join
from tasks.references import File, Folder
from tasks.run import current_run
from tasks.serving import recommend, refit_winners, rules_for
from tasks.stage import stage
from tasks.training import downsize, split, train_and_evaluate


class SparkBackend(Backend):
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    def __str__(self) -> str:
        """Another cluster, or other options, must not undo the cache."""
        return f"spark, in parts of {self.cluster.settings.partition_rows} rows"

    def parts(self, data: Folder) -> Parts:
        return Parts(self.cluster, data.path / RATINGS)

    def outline(self, data: Folder) -> Dataset:
        return dataset.outline(data.path)

    def downsize(self, ratings: Folder, settings: DownsizeSettings, to: Path) -> dict[str, int]:
        core = holding.downsize(self.parts(ratings), settings)
        storage.save(core, to)
        return core.summary()

    def split(
        self, ratings: Folder, core: File, how: SplitSettings, dropped: bool, seed: int, to: Path
    ) -> tuple[Method, Longs]:
        return holding.split(self.parts(ratings), _core(core), how, dropped, seed, to)

    def tune_and_train(self, setup: Setup, given: ModelSettings, search: Search) -> Tuned:
        return self._experiment(setup).tune_and_train(given, search)

    def evaluate(self, setup: Setup, model: Trained, k: int) -> Evaluation:
        return self._experiment(setup).evaluate(model, k)

    def refit(
        self, settings: ModelSettings, data: Folder, core: File, take_back: bool, seed: int
    ) -> Trained:
        return training.refit(settings, self.parts(data), _core(core), take_back, seed)

    def fit_neighbours(self, ratings: Folder) -> Trained:
        settings = model_settings(support.ALS, implicit=True, factors=16)
        return training.train(settings, self.parts(ratings), seed=0)

    def write_tables(self, service: Service, top: int, folder: Path) -> Reach:
        models = {role: file.path for role, file in service.models.items()}
        stored = serving.StoredServer(service.data.path, models, service.rules.path)
        return serving.write_tables(self.cluster, stored, top, folder)

    def _experiment(self, setup: Setup) -> SpreadExperiment:
        def assemble() -> SpreadExperiment:
            sides = setup.split.path / SIDES
            rows = replace(self.parts(setup.data), core=_core(setup.core), split=sides)
            return SpreadExperiment(rows, setup.method, setup.max_users, setup.seed)

        return current_run().held("experiment", (setup.data.path, setup.split.path), assemble)


def spark_engine(settings: Settings) -> Engine:
    support.check_supported(settings)
    spark = SparkBackend(Cluster(settings.spark, settings.workspace))
    return Engine(
        read=partial(read, on=spark),
        rules_for=partial(rules_for, on=spark),
        plan_run=support.plan_run,
        downsize=partial(downsize, on=spark),
        split=partial(split, on=spark),
        train_and_evaluate=partial(train_and_evaluate, on=spark),
        refit_winners=partial(refit_winners, on=spark),
        recommend=partial(recommend, on=spark),
        publish=partial(publish, inspect=partial(inspection.inspect, spark.cluster)),
    )


def read(inputs: Inputs, settings: Settings, on: SparkBackend) -> Data:
    """A user file that lies beside the ratings is left there, as no model here reads one."""
    inputs = replace(inputs, by_role=inputs.by_role | {"user_info": []})
    return read_by(partial(convert, on=on), partial(join, on=on), inputs, settings)


@stage("convert")
def convert(
    output: Path, sources: UserFiles, how: InputSettings, parents: File | None, on: SparkBackend
) -> None:
    """Read the ratings into parts by ranges of users, with repeats merged."""

    def write(paths: list[Path], rejects: Path, variants: Attributes | None) -> ReadSummary:
        return reading.read_ratings(on.cluster, paths, how, output / RATINGS, rejects, variants)

    convert_by(write, output, sources, parents)


@stage("join")
def join(
    output: Path,
    ratings: Folder,
    catalogue: File | None,
    user_info: None,
    liked: float | None,
    on: SparkBackend,
) -> None:
    """Give the ratings and the catalogue one set of item codes."""
    described = files.read_attributes(catalogue.path) if catalogue else None
    record_join(output, *dataset.join(on.parts(ratings), described, liked, output))


def _core(core: File) -> ItemCore:
    return storage.load(core.path, ItemCore)
