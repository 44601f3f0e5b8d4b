import pytest

from recsys.errors import MissingExtraError
from recsys.spark import session
from recsys.spark.backend import OneMachine
from recsys.spark.cluster import Cluster
from recsys.spark.settings import SparkSettings

# A JVM that lives for seconds is quicker without its optimising compiler.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@pytest.fixture(scope="session")
def spark_installed():
    try:
        session.require_spark("This test")
    except MissingExtraError as error:
        pytest.skip(str(error))
    yield
    session.stop()


@pytest.fixture(scope="session")
def cluster(spark_installed, tmp_path_factory):
    """On this machine's cores, with parts so small that any data has several."""
    options = {"spark.driver.extraJavaOptions": QUICK_JVM}
    settings = SparkSettings(master="local[2]", partition_rows=1500, options=options)
    return Cluster(settings, tmp_path_factory.mktemp("a shared [folder] 100%"))


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    """It does a cluster's jobs with no JVM, for the tests of what those jobs work out."""
    settings = SparkSettings(partition_rows=1500, sample_rows=2000)
    return OneMachine(settings, tmp_path_factory.mktemp("machine"))
