import operator

import cloudpickle
import pytest

from recsys.data.dataset import RATINGS
from recsys.errors import MissingExtraError
from recsys.reading.ratings import read_ratings
from recsys.reading.settings import InputSettings
from recsys.spark import reading, session
from recsys.spark.backend import OneMachine
from recsys.spark.dataset import join
from recsys.spark.parts import Parts
from recsys.spark.settings import SparkSettings

# A JVM that lives for seconds is quicker without its optimising compiler.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def both_ways(machine, folder, rows):
    """The same rows in parts and whole, and what was said of them."""
    rows.dropna(axis=1, how="all").to_csv(source := folder / "rows.csv", index=False)
    reading.read_ratings(machine, [source], InputSettings(), folder / "read")
    _, lines = join(Parts(machine, folder / "read"), None, None, None, folder)
    parts = Parts(machine, folder / RATINGS)
    assert len(parts) > 2
    return parts, read_ratings([source], InputSettings()).data, lines


def shipped(value):
    return cloudpickle.loads(cloudpickle.dumps(value))


class Shipping(OneMachine):
    """It needs no JVM, but its jobs and their results travel as they would to an executor."""

    def map(self, function, jobs):
        return shipped(super().map(shipped(function), jobs))

    def reduce(self, function, jobs, combine=operator.add):
        return shipped(super().reduce(shipped(function), jobs, combine))

    def shuffle(self, send, jobs, receive, receivers):
        return shipped(super().shuffle(shipped(send), jobs[::-1], shipped(receive), receivers))


@pytest.fixture(scope="session")
def spark_installed():
    try:
        session.require_spark("This test")
    except MissingExtraError as error:
        pytest.skip(str(error))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", QUICK_JVM)
        yield
    session.stop()


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    settings = SparkSettings(partition_rows=1500, sample_rows=2000)
    return Shipping(settings, tmp_path_factory.mktemp("machine"))
