"""Large runs: `python -m benchmarks.scale --help`.

books: a default run on data of Amazon Books' shape (22.5M ratings, 8.0M users, 2.3M items).
amazon: a default run with lists of 10, on the shape of all Amazon's 2014 reviews (142M ratings).
growth: each stage's time at one size and at ten times the users and ratings, on one catalogue.

The first two need Linux. They delete a finished run's workspace, unless KEEP_WORKSPACE is set.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks import command
from recsys.core.atomic import replacing
from recsys.data.generate import numbered, planted
from recsys.data.vocabulary import Vocabulary

_BOOKS = (8_000_000, 2_750_000, 22_500_000)  # some items draw no rating, which leaves 2.3M
_AMAZON = (21_000_000, 10_500_000, 142_000_000)
_ITEMS_IN_A_GENRE = 2750
_AMAZON_PARTS = 8
_STAGE = re.compile(r"(.+) took ([\d.]+) s")


def books(folder: Path, share: float) -> None:
    shape = (int(size * share) for size in _BOOKS)
    _whole_run(_made(folder / f"books-{share}.csv", _generate, *shape))


def amazon(folder: Path, share: float) -> None:
    """In parts, each with users of its own, since generating takes more memory than reading."""
    users, items, ratings = (int(size * share) for size in _AMAZON)
    parts = folder / f"amazon-{share}"
    shape = users // _AMAZON_PARTS, items, ratings // _AMAZON_PARTS
    first = _made(parts / "part-0.csv", _generate, *shape)
    for part in range(1, _AMAZON_PARTS):
        _made(parts / f"part-{part}.csv", _shuffle, first, items, part)
    _whole_run(parts, "--top", "10")


def growth(folder: Path, share: float) -> None:
    """With the same models and no tuning at both sizes."""
    flags = "--models", "rp3beta,ease,ials,matfac-sgd,matfac-als,fm,blend", "--effort", "quick"
    runs = []
    for users in (int(size * share) for size in (10_000, 10_000, 100_000)):  # the first compiles
        source = _made(folder / f"growth-{users}.csv", _generate, users, 5000, 40 * users)
        runs.append(_stage_seconds(source, *flags))
    _, before, after = runs
    for name in (name for name in before if name in after):
        small, large = before[name], after[name]
        print(f"{name:24} {small:7.2f} s {large:7.2f} s {large / small:5.1f}x")


def _whole_run(source: Path, *flags: str) -> None:
    """A run that fails leaves its workspace, and the next try goes on from the cache in it."""
    workspace, stages = source.with_name(f"{source.name}.workspace"), _Stages()
    words = command.RECSYS, "run", source, *flags, "--verbose", "--json", "--workspace", workspace
    done = command.run(*words, on_message=stages.show)
    outcome = done.outcome
    rows = pq.read_metadata(Path(outcome["folder"], "recommendations.parquet")).num_rows
    print("input: {ratings:,} ratings, {users:,} users, {items:,} items".format(**outcome["input"]))
    print("core:", outcome["downsized"])
    print(f"{rows:,} rows published, by {outcome['ranker']} and {outcome['rating_model']}")
    for name, metrics in outcome["metrics"].items():
        print(f"test nDCG@10 of {name}: {metrics['test']['ndcg']['value']:.4f}")
    if cached := [stage["name"] for stage in outcome["stages"] if stage["cached"]]:
        print("This was no whole run. From the cache:", ", ".join(cached))
    peak, cpu = max(done.peak_gb, stages.peak_gb), stages.cpu_seconds
    print(f"{done.seconds / 60:.1f} minutes, {cpu / 60:.1f} of CPU, {peak:.1f} GB at the peak")
    if not os.environ.get("KEEP_WORKSPACE"):
        shutil.rmtree(workspace)


@dataclass
class _Stages:
    """Shows each stage as it ends, with what Linux has counted of the process."""

    cpu_seconds: float = 0
    peak_gb: float = 0

    def show(self, pid: int, message: str) -> None:
        process, stage = Path(f"/proc/{pid}"), _STAGE.fullmatch(message)
        sizes = re.findall(r"Vm(?:HWM|RSS):\s*(\d+) kB", (process / "status").read_text())
        if not (stage and sizes):  # a process that has ended has no sizes
            print(message, flush=True)
            return
        peak, held = (int(size) * 1024 / 1e9 for size in sizes)
        ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
        cpu = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") - self.cpu_seconds
        self.cpu_seconds, self.peak_gb = self.cpu_seconds + cpu, max(self.peak_gb, peak)
        with suppress(OSError):
            (process / "clear_refs").write_text("5")  # the next stage's peak starts afresh
        times = f"{stage[2]:>7} s, {cpu:7.1f} s of CPU"
        print(f"{stage[1]:24} {times}, {peak:4.1f} GB at the peak, {held:4.1f} after", flush=True)


def _stage_seconds(source: Path, *flags: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir=source.parent) as workspace:
        done = command.run(
            command.RECSYS, "run", source, *flags, "--json", "--workspace", workspace
        )
    return {stage["name"]: stage["seconds"] for stage in done.outcome["stages"]}


def _made(path: Path, write: Callable[..., None], *given: object) -> Path:
    """In a process of its own, since a child's peak memory starts from its parent's."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        writer = ProcessPoolExecutor(1, get_context("spawn"))
        with writer, replacing(path, durable=False) as unfinished:
            writer.submit(write, unfinished, *given).result()
    return path


def _generate(path: Path, users: int, items: int, ratings: int) -> None:
    genres = max(items // _ITEMS_IN_A_GENRE, 12)
    data = planted(users, items, ratings, genres=genres, tail=0.97, activity_spread=2.1).ratings
    renamed = pc.binary_join_element_wise(data.users.ids, *pa.array(["0", "-"], "large_string"))
    command.export(replace(data, users=Vocabulary(renamed)), path)


def _shuffle(path: Path, first: Path, items: int, part: int) -> None:
    """The first part's rows for other users, with each item replaced by another."""
    ids = numbered("I", items).ids.take(np.random.default_rng(part).permutation(items))
    rows = csv.read_csv(first)
    user = pc.utf8_replace_slice(rows["user"], -1, sys.maxsize, str(part))
    item = ids.take(pc.utf8_ltrim(rows["item"], "I").cast(pa.int32()))
    csv.write_csv(rows.set_column(0, "user", user).set_column(1, "item", item), path)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (books, amazon, growth)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", type=Path, help="where generated data is kept between runs")
    parser.add_argument("--share", type=float, default=1.0, help="of the full size")
    given = parser.parse_args()
    jobs[given.job](given.folder, given.share)
