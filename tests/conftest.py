import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

import flows  # noqa: F401  (before Prefect, to turn its analytics off)
from recsys.core.resources import thread_count
from tests.prefect_server import reporting_to

# Named here, as a fixture that is imported is a new one, and would start a server of its own.
pytest_plugins = [f"tests.{part}" for part in ("browser", "postgres", "mariadb", "s3", "website")]

# Idle threads would spin, on cores that the other workers need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
gc.set_threshold(100_000)  # imports and Numba make many objects and little garbage

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

# The first three need different kernels, so that on a fresh clone no two workers compile the same.
FIRST = ("contract", "reading", "tests/sources/", "spark", "served", "service", "tests/flows/")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """One real Prefect server for every flow run, as each takes seconds to start."""
    with reporting_to(tmp_path_factory.mktemp("history")) as url:
        yield url


@pytest.fixture
def shop(tmp_path, prefect_api):
    from tests.flows.shop import Shop

    return Shop(tmp_path, prefect_api)


def pytest_xdist_auto_num_workers():
    """One more than the cores, as a test that drives a server spends much of its time waiting."""
    return thread_count() + 1


def pytest_collection_modifyitems(items):
    """Each group goes to one worker. The long ones go first, so that the workers end together."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    items.sort(key=lambda item: [*map(group_of(item).startswith, FIRST), True].index(True))
    gc.freeze()


def group_of(item):
    """Its file, unless it shares with other files a JVM, a server, fitted models or kernels."""
    file = item.nodeid.partition("::")[0]
    if file.startswith("tests/spark/") or "spark-als" in item.name:
        return "spark"
    if "served" in item.fixturenames and file.startswith("tests/flows/server/"):
        return "served"
    if {"books", "clicks"} & {*item.fixturenames} and file.startswith("tests/flows/service/"):
        return "service"
    if file in ("tests/models/test_contract.py", "tests/models/test_erasure.py"):
        return "contract"
    return "reading" if file.startswith("tests/reading/") else file


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """In CI every real part is installed, so a skip there is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true" and "shared_data" not in item.fixturenames:
        report.outcome = "failed"
    return report
