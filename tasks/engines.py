"""The stages that touch the ratings, as one machine or as Spark runs them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from recsys.errors import SettingsError
from recsys.evaluation.plan import Plan, plan_run
from recsys.publishing.release import Release
from recsys.settings import Settings
from recsys.spark import session
from tasks import publishing, reading, serving, training
from tasks.reading import Stage
from tasks.references import File


@dataclass(frozen=True)
class Engine:
    """The defaults are the local engine."""

    read: Callable[..., reading.Data] = reading.read
    rules_for: Callable[..., File] = serving.rules_for
    plan_run: Callable[..., Plan] = plan_run
    downsize: Stage = training.downsize
    split: Stage = training.split
    train_and_evaluate: Callable[..., training.Contest] = training.train_and_evaluate
    refit_winners: Callable[..., dict[str, File]] = serving.refit_winners
    recommend: Stage = serving.recommend
    publish: Callable[..., tuple[Release, bool]] = publishing.publish


@contextmanager
def engine_for(settings: Settings) -> Iterator[Engine]:
    """Spark, which `spark-als` starts on the local engine too, ends with the block."""
    try:
        if settings.engine == "local":
            yield Engine()
        else:
            from tasks.spark import spark_engine

            yield spark_engine(settings)
    finally:
        session.stop()


def require_local(settings: Settings, work: str) -> None:
    if settings.engine != "local":
        raise SettingsError(f"the Spark engine does not support {work}. Use `recsys run`.")
