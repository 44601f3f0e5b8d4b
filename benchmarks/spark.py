"""The Spark engine beside the local engine and plain PySpark: `python -m benchmarks.spark --help`.

`quality` sets the default run's test nDCG beside the local engine's, which goes without `sasrec`.
`memory` shows the driver's peak as the ratings grow, and `als` times ALS beside a plain script.
Those two run on a standalone cluster on loopback, so the driver is apart from the executor.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

import psutil

from benchmarks import command, spark_script
from benchmarks.harness import SHAPES, Comparison, show
from benchmarks.spark_cluster import Standalone, standalone
from flows.connection import connected
from recsys.core.resources import thread_count
from recsys.data.generate import planted
from recsys.publishing.workspace import Workspace
from recsys.settings import Settings
from recsys.spark.backend import OneMachine

_EXECUTOR_MEMORY = "4g"
_PARTS = 5
_JOB = f"""
effort = "quick"
top = {spark_script.TOP}
downsize.min_ratings = {spark_script.MINIMUM}
split.method = "rows"
"""
_FACTORS = f"biases = false, factors = {spark_script.RANK}, epochs = {spark_script.EPOCHS}"
_ON_SPARK = f"""
engine = "spark"
models = ["spark-als"]
model.spark-als = {{ {_FACTORS}, regularization = {spark_script.PENALTY} }}
spark.options.spark.executor.memory = "{_EXECUTOR_MEMORY}"
"""
# The sample is smaller than the data at every size, as the default one is on large data.
_BLEND = f"""
engine = "spark"
models = ["blend"]
model.blend = {{ members = ["rp3beta"], hold_outs = 1 }}
evaluation.max_users = 2000
spark.sample_rows = 200_000
spark.options.spark.executor.memory = "{_EXECUTOR_MEMORY}"
"""
_LOCAL = f"""
models = ["matfac-als"]
model.matfac-als = {{ {_FACTORS} }}
"""


def ratings_file(folder: Path, millions: float) -> Path:
    """Users grow with the ratings, and the catalogue stays the same."""
    users, items, size = SHAPES["10m"]
    if not (path := folder / f"ratings-{millions:g}m.csv").exists():
        share = millions * 1e6 / size
        command.export(planted(int(users * share), items, int(size * share)).ratings, path)
    return path


def ours(source: Path, settings: str, label: str) -> tuple[float, float]:
    """Prints where the time and the memory went. Returns the seconds and the test RMSE."""
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "run.toml")).write_text(_JOB + settings)
        flags = "--config", config, "--json", "--workspace", folder
        seconds, peaks, printed = _watched(command.RECSYS, "run", source, *flags)
    outcome = json.loads(printed)
    stages = Counter[str]()
    for stage in outcome["stages"]:
        stages[stage["name"].split()[0]] += stage["seconds"]
    print(f"{label}, {outcome['input']['ratings']:,} ratings: {seconds:.0f} s; peak {peaks}")
    print("  " + ", ".join(f"{name} {spent:.1f}" for name, spent in stages.items()), flush=True)
    return seconds, outcome["metrics"][outcome["rating_model"]]["test"]["rmse"]["value"]


def plain(source: Path, cluster: Standalone) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        words = "-m", spark_script.__name__, source, folder, cluster.url, _EXECUTOR_MEMORY
        seconds, peaks, printed = _watched(sys.executable, *words)
    print(f"plain PySpark, {source.name}: {seconds:.0f} s; peak {peaks}", flush=True)
    return seconds, float(printed.split()[-1])


def _watched(*words: object) -> tuple[float, str, str]:
    """The seconds, the peak resident memory of the process and of its JVM, and what it printed."""
    peaks = {"Python": 0, "JVM": 0}
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen([*map(str, words)], stdout=output)
        while process.poll() is None:
            with suppress(psutil.Error, OSError, IndexError):
                jvms = [("JVM", one) for one in process.children() if one.name() == "java"]
                for name, one in [("Python", process), *jvms]:
                    status = Path(f"/proc/{one.pid}/status").read_text()
                    peaks[name] = max(peaks[name], int(status.split("VmHWM:")[1].split()[0]))
            time.sleep(0.2)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, str(words[0]))
        output.seek(0)
        shown = ", ".join(f"{name} {peak * 1024 / 1e6:,.0f} MB" for name, peak in peaks.items())
        return time.perf_counter() - started, shown, output.read()


def quality(given: argparse.Namespace) -> None:
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    from flows.pipeline import pipeline

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(connected(Workspace(scratch)))
        stack.enter_context(patch("recsys.evaluation.plan.has_torch", lambda: False))
        if given.no_jvm:
            stack.enter_context(patch("tasks.spark.Cluster", OneMachine))
        for source in given.sources:
            workspace = Path(tempfile.mkdtemp(dir=scratch))
            local = pipeline(Settings.load(source=source, workspace=workspace))
            rows, base = local.input.rows, local.metrics[local.ranker]["test"]["ndcg"]["value"]
            print(f"{source.name}, local: {local.ranker}, test nDCG {base:.4f}", flush=True)
            for share in given.shares:
                spark = {"partition_rows": rows // _PARTS + 1, "sample_rows": int(share * rows)}
                own = {"source": source, "workspace": tempfile.mkdtemp(dir=scratch), "spark": spark}
                found = pipeline(Settings.load(engine="spark", **own))
                ndcg = found.metrics[found.ranker]["test"]["ndcg"]["value"]
                print(
                    f"  Spark, {_PARTS} parts, a sample of {share:.0%}: {found.ranker}, "
                    f"{ndcg:.4f}, which is {ndcg / base:.3f} of it",
                    flush=True,
                )


def memory(given: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sources = [ratings_file(given.data or Path(folder), size) for size in given.millions]
        with standalone(Path(folder, "cluster"), 1, thread_count(), _EXECUTOR_MEMORY) as cluster:
            for source in sources:
                ours(source, f'{_BLEND}spark.master = "{cluster.url}"', "Spark's blend")


def als(given: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sources = [ratings_file(given.data or Path(folder), size) for size in given.millions]
        for source in sources if "local" in given.only else ():
            ours(source, _LOCAL, "local engine")
        if not {"spark", "plain"} & set(given.only):
            return
        with standalone(Path(folder, "cluster"), 1, thread_count(), _EXECUTOR_MEMORY) as cluster:
            settings = f'{_ON_SPARK}spark.master = "{cluster.url}"'
            runs = [ours(one, settings, "Spark engine") for one in sources if "spark" in given.only]
            peer = plain(sources[-1], cluster) if "plain" in given.only else None
    if runs and peer:
        job, accuracy = f"whole run, {sources[-1].name}", f"RMSE {runs[-1][1]:.3f} / {peer[1]:.3f}"
        show([Comparison(job, "plain PySpark", runs[-1][0], peer[0], 1, accuracy)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = parser.add_subparsers(required=True)
    own = {job: jobs.add_parser(job.__name__) for job in (quality, memory, als)}
    for job, one in own.items():
        one.set_defaults(job=job)
    own[quality].add_argument("sources", type=Path, nargs="+")
    own[quality].add_argument(
        "--shares", type=float, nargs="+", default=[1, 0.5], help="of the events, in the sample"
    )
    own[quality].add_argument("--no-jvm", action="store_true", help="do the same jobs in turn")
    for job, sizes in ((memory, [1, 4]), (als, [2, 10])):
        own[job].add_argument("--millions", type=float, nargs="+", default=sizes, help="of ratings")
        own[job].add_argument("--data", type=Path, help="a folder to keep the generated files in")
    sides = ["spark", "plain", "local"]
    own[als].add_argument("--only", choices=sides, nargs="*", default=sides)
    given = parser.parse_args()
    given.job(given)


if __name__ == "__main__":
    main()
