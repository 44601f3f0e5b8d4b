"""The whole flow on a real standalone cluster, which runs the wheel and loses a worker."""

import json
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import recsys
from benchmarks.spark_cluster import standalone
from flows.cli import releases
from recsys.data.files import part_path, parts_of
from recsys.publishing.release import RECOMMENDATIONS, Release
from recsys.settings import Settings
from recsys.spark import inspection, session
from recsys.spark.cluster import Cluster
from recsys.spark.session import ClusterError
from recsys.spark.settings import SparkSettings
from tests.flows.shop import RATINGS, Shop, computed, traces

ROOT = Path(__file__).resolve().parents[2]
SHUFFLED = "spark-*/executor-*/blockmgr-*/*/shuffle_*.index"
SETTINGS = """
source = "ratings.csv"
items = "catalogue.csv"
models = ["rp3beta"]
effort = "quick"
top = 10
downsize.min_ratings = 12
model.baseline.epochs = 1
rules = { max_per_category = 4, exclude_categories = ["g0"] }
"""
ON_SPARK = """
engine = "spark"
destinations = [{{ kind = "sqlite", path = "shop.db" }}, {{ kind = "neo4j", path = "graph" }}]
[spark]
master = "{master}"
partition_rows = 2500
sample_rows = 1000
[spark.options]
spark.executor.memory = "600m"
spark.pyspark.python = "{python}"
spark.scheduler.minRegisteredResourcesRatio = 1
spark.cores.max = 2
"""


def python_with_the_wheel(folder):
    """It has our libraries, but not the editable install, which is a `.pth` file."""
    installed, libraries = folder / "installed", sysconfig.get_path("purelib")
    build = "hatchling", "build", "--target", "wheel", "--directory", folder
    subprocess.run([sys.executable, "-m", *build], cwd=ROOT, check=True)
    install = "uv", "pip", "install", "--python", sys.executable, "--no-deps", "--no-index"
    wheel = "--no-cache", "--target", installed, *folder.glob("*.whl")
    subprocess.run([sys.executable, "-m", *install, *wheel], check=True)
    # Compiled kernels go by the content of their source, so these spare a minute's compiling.
    for kernel in ROOT.glob("recsys/**/__pycache__/*.nb[ic]"):
        (copy := installed / kernel.relative_to(ROOT)).parent.mkdir(exist_ok=True)
        shutil.copyfile(kernel, copy)
    (python := folder / "python").write_text(
        f"#!/bin/sh\nunset PYTHONDONTWRITEBYTECODE\n"
        f"PYTHONPATH='{installed}:{libraries}' exec '{sys.executable}' -S -P \"$@\"\n"
    )
    python.chmod(0o755)
    return python


def kill_while_links_are_counted(worker, shop, folder, over):
    """As soon as users' lines have been written for the shuffle."""
    while not list(shop.workspace.glob("cache/.unfinished-*train-rp3beta*")):
        if over.wait(0.1):
            return
    before = set(folder.glob(SHUFFLED))
    while not set(folder.glob(SHUFFLED)) - before:
        if over.wait(0.02):
            return
    worker.kill()


@pytest.fixture(scope="module")
def runs(spark_installed, prefect_api, tmp_path_factory):
    """The same shop on the local engine, and through the installed command on a cluster."""
    local, spread = (Shop(tmp_path_factory.mktemp(name), prefect_api) for name in ("one", "many"))
    for shop in (local, spread):
        shop.export(pd.concat([RATINGS, RATINGS[:300].assign(rating=2)]))
    (local.folder / "run.toml").write_text(SETTINGS)
    local.call("run", "--config", "run.toml")

    folder, over = tmp_path_factory.mktemp("cluster"), threading.Event()
    python = python_with_the_wheel(folder)
    with standalone(folder, workers=2, cores=1, memory="1g") as cluster:
        config = spread.folder / "run.toml"
        config.write_text(SETTINGS + ON_SPARK.format(master=cluster.url, python=python))
        saboteur = threading.Thread(
            target=kill_while_links_are_counted, args=(cluster.workers[0], spread, folder, over)
        )
        saboteur.start()
        try:
            done = spread.command("run", "--config", config, "--json")
        finally:
            over.set()
            saboteur.join()
        log = (spread.workspace / session.LOG).read_text()
        yield SimpleNamespace(
            local=local, folder=folder, spread=spread, done=done, log=log, cluster=cluster
        )


def test_counts_core_and_split_equal_the_local_engines(runs):
    ours, theirs = (Release(shop.current).record for shop in (runs.spread, runs.local))
    for fact in ("input", "reading", "downsized", "split", "reach"):
        assert ours[fact] == theirs[fact]
    assert ours["downsized"]["ratings"] < ours["input"]["ratings"]
    assert len(parts_of(runs.spread.current / RECOMMENDATIONS)) > 2


def test_a_worker_killed_mid_run_leaves_the_tables_right(runs):
    assert "Lost executor" in runs.log
    assert not json.loads(runs.done.stdout)["failures"]
    for name in ("recommendations", "similar_items", "popular"):
        pd.testing.assert_frame_equal(runs.spread.table(name), runs.local.table(name), atol=1e-3)
    assert not list(runs.spread.workspace.rglob(".unfinished-*"))


def test_executors_ran_the_installed_wheel_with_no_checkout_in_reach(runs):
    assert list((runs.folder / "installed").glob("recsys/spark/__pycache__/spread.*.pyc"))
    script = "import sys; print(*sys.path)"
    assert str(ROOT) not in subprocess.getoutput(f"{runs.folder}/python -c '{script}'").split()


def test_spark_stays_off_the_terminal(runs):
    assert "WARN" not in runs.done.stderr
    assert "Warning" not in runs.done.stderr


def test_the_report_shows_the_whole_data_as_the_local_one_does(runs):
    def shown(shop):
        page = (shop.current / "report.html").read_text()
        words = ("<figcaption", "<summary>User", "The median", "On a scale", "From 20")
        return [line for line in page.splitlines() if any(word in line for word in words)]

    assert len(shown(runs.local)) >= 10
    assert shown(runs.spread) == shown(runs.local)


def test_commands_python_and_destinations_read_the_release(runs):
    shop, table = runs.spread, runs.spread.table()
    last = table[table["user"] == table["user"].iloc[-1]]
    (listed,) = json.loads(shop.call("recommend", last["user"].iloc[0], "--json").stdout)
    assert [row["item"] for row in listed["items"]] == list(last["item"])

    model = recsys.load(shop.workspace)
    assert list(model.recommend(top=10)["item"]) == list(table["item"])
    predicted = model.predict(last["user"], last["item"])
    assert predicted == pytest.approx(last["predicted_rating"].to_numpy(), abs=1e-4)
    assert len(model.similar(last["item"].iloc[0], top=3)) == 3

    with closing(sqlite3.connect(shop.folder / "shop.db")) as database:
        assert database.execute("SELECT count(*) FROM recommendations").fetchone() == (len(table),)
    assert len(pd.read_csv(shop.folder / "graph" / "current" / "rated.csv")) == len(RATINGS)


def test_a_second_run_is_cached_and_starts_no_spark(runs, monkeypatch):
    from flows.pipeline import pipeline

    monkeypatch.delattr(session, "_start")
    settings = Settings.load(runs.spread.folder / "run.toml", workspace=runs.spread.workspace)
    outcome = pipeline(settings.replace(spark=settings.spark.replace(master=None, options={})))
    assert not outcome.new_release
    assert all(name.startswith("publish") for name in computed(outcome))


def test_a_release_in_parts_is_restocked_and_loses_a_user_as_a_local_one_does(runs, tmp_path):
    blocked, user = runs.local.table("popular")["item"][0], "U150"
    (tmp_path / "blocked.txt").write_text(f"item\n{blocked}")
    (config := tmp_path / "plain.toml").write_text('rules.blocked_items = "blocked.txt"')
    tables = []
    for shop in (runs.local, runs.spread):
        home = tmp_path / shop.folder.name
        shutil.copytree(shop.workspace / "published", home / "published", symlinks=True)
        releases.rollback(shop.current.resolve().name, config, home)
        releases.forget([user], config, home)
        assert traces(home, [user]) == []
        tables.append(pd.read_parquet(home / "published/current" / RECOMMENDATIONS))
    assert blocked not in set(tables[1]["item"])
    pd.testing.assert_frame_equal(*tables, atol=1e-3)


def test_a_cluster_with_no_executor_to_give_is_not_waited_for_for_ever(runs, tmp_path):
    options = {"spark.executor.memory": "64g"}
    settings = SparkSettings(master=runs.cluster.url, options=options, wait_seconds=1)
    with pytest.raises(ClusterError, match="gave no executor in 1 s"):
        Cluster(settings, tmp_path).map(abs, [1])


def test_executors_find_a_broken_part(runs, machine, tmp_path):
    draft = shutil.copytree(runs.spread.current, tmp_path / "draft")
    assert inspection.inspect(machine, draft).breaches == []
    rows = pd.read_parquet(part := part_path(draft / RECOMMENDATIONS, 1))
    own = RATINGS[RATINGS["user"] == rows["user"].iloc[-1]]
    rows.loc[rows.index[-1], "item"] = own["item"].iloc[0]
    rows[rows["user"] != rows["user"].iloc[0]].to_parquet(part, index=False)
    found = " ".join(inspection.inspect(machine, draft).breaches)
    assert "a list holds an item that its user has" in found
    assert "a user has no list" in found
