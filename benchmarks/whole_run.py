"""What a user waits for: the default run, and the night after it, on real data.

    python -m benchmarks.whole_run beside CHECKOUT FILE... [--without-deep]
    python -m benchmarks.whole_run night FOLDER... [--without-deep]
    python -m benchmarks.whole_run month FOLDER [--rows N]

`beside` times a first run here and in another checkout of recsys. `night` times a first run and the
run after one more day. `month` continues for thirty nights, and sets the last night's lists beside
those of a full comparison on the same rows, judged on the rows that came later.

A FOLDER is named as in `benchmarks.nights`. `--without-deep` hides PyTorch, and so `sasrec`.
Each is a whole process in a new workspace. Of two tries the quicker counts, as one may compile.
"""

import argparse
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import recsys
from benchmarks import command
from benchmarks.harness import Comparison, show
from benchmarks.nights import LOADERS, NIGHTS, Export
from flows.connection import connected
from recsys.data.rows import DAY
from recsys.evaluation.later import score_lists
from recsys.publishing.release import RECOMMENDATIONS
from recsys.publishing.workspace import Workspace
from recsys.reading.loading import read_dataset, read_lists

HERE = Path(__file__).parents[1]
_TRIES = 2
_MAIN = "from flows.cli import main; main()"
_WITHOUT_DEEP = """
import importlib.util
find = importlib.util.find_spec
importlib.util.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
"""
_MONTH = (0.74, 0.87)  # the shares of the rows that the first run and the last night have


def beside(checkout: Path, files: list[Path], without_deep: bool) -> Iterator[Comparison]:
    for file in files:
        ours, theirs = (
            _quickest(partial(_run, one, without_deep, [file])) for one in (HERE, checkout)
        )
        job = f"default run, {file.parent.name}/{file.name}"
        yield Comparison(job, str(checkout), ours.seconds, theirs.seconds, 1.5, _both(ours, theirs))


def night(folder: Path, without_deep: bool) -> Comparison:
    whole = _in_order(folder)
    days = whole.rows["timestamp"] // DAY
    with tempfile.TemporaryDirectory() as scratch:
        kept = Path(scratch, "first")

        def run(export: Export, workspace: Path) -> command.Finished:
            paths = export.write(Path(scratch), "ratings")
            return _run(HERE, without_deep, [paths["source"], "--items", paths["items"]], workspace)

        def first_run(workspace: Path) -> command.Finished:
            done = run(replace(whole, rows=whole.rows[days < days.max()]), workspace)
            shutil.rmtree(kept, ignore_errors=True)
            shutil.copytree(workspace, kept, symlinks=True, ignore=shutil.ignore_patterns("cache"))
            return done

        def next_run(workspace: Path) -> command.Finished:
            return run(whole, shutil.copytree(kept, workspace, symlinks=True))

        first, after = _quickest(first_run), _quickest(next_run)
    assert after.outcome["lineage"]["mode"] == "continued", after.outcome["lineage"]
    job = f"the night after, {folder.name}"
    return Comparison(job, "a first run", after.seconds, first.seconds, 3, _both(after, first))


def month(folder: Path, most_rows: int | None) -> None:
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    from flows.pipeline import pipeline

    whole = _in_order(folder)
    whole = replace(whole, rows=whole.rows[:most_rows])
    ends = (np.linspace(*_MONTH, NIGHTS + 1) * len(whole.rows)).astype(int)
    known, later = whole.rows[: ends[-1]], whole.rows[ends[-1] :]
    logging.getLogger("recsys").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch, connected(Workspace(Path(scratch))):

        def run(rows: int, compare: bool = False) -> Path:
            paths = replace(whole, rows=whole.rows[:rows]).write(Path(scratch), "ratings")
            settings = recsys.Settings.load(workspace=Path(scratch, "ws"), **paths)
            outcome = pipeline(settings, compare=compare)
            assert outcome.lineage
            how = f"{outcome.lineage.reason or 'night'} {outcome.lineage.nights}"
            print(f"{rows:,} rows, {how}: {_quality(outcome.model_dump())}", flush=True)
            return outcome.folder

        releases = [run(end) for end in ends][-1], run(ends[-1], compare=True)
        lists = [read_lists(release / RECOMMENDATIONS) for release in releases]
    before, after = (read_dataset(rows, None, None) for rows in (known, later))
    for k in (10, 25):
        ours, fresh = (score_lists(one, after, k, before.ratings) for one in lists)
        gap, base = ours.ndcg.minus(fresh.ndcg), fresh.figures["ndcg"].value
        print(
            f"nDCG@{k} on later rows: continued {ours.figures['ndcg'].value:.4f}, compared "
            f"{base:.4f}: {gap.value / base:+.1%} ({gap.low / base:+.1%} to "
            f"{gap.high / base:+.1%}, {gap.users:,} users)"
        )


def _in_order(folder: Path) -> Export:
    whole = LOADERS[folder.name](folder)
    return replace(whole, rows=whole.rows.sort_values("timestamp", kind="stable"))


def _run(checkout: Path, without_deep: bool, words: list[Any], workspace: Path) -> command.Finished:
    # The variable reaches Prefect's server too, and -P keeps the working folder off the path.
    start = "env", f"PYTHONPATH={checkout.absolute()}", sys.executable, "-P", "-c"
    script = _WITHOUT_DEEP * without_deep + _MAIN
    return command.run(*start, script, "run", *words, "--json", "--workspace", workspace)


def _quickest(run: Callable[[Path], command.Finished]) -> command.Finished:
    tries = []
    for _ in range(_TRIES):
        with tempfile.TemporaryDirectory() as scratch:
            tries.append(run(Path(scratch, "workspace")))
    return min(tries, key=lambda done: done.seconds)


def _quality(outcome: dict[str, Any]) -> str:
    winners = (outcome["ranker"], "ndcg"), (outcome["rating_model"], "rmse")
    return ", ".join(
        f"{model} test {metric} {outcome['metrics'][model]['test'][metric]['value']:.4f}"
        for model, metric in winners
        if model
    )


def _both(ours: command.Finished, theirs: command.Finished) -> str:
    return f"{_quality(ours.outcome)} / {_quality(theirs.outcome)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("job", choices=("beside", "night", "month"))
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--without-deep", action="store_true")
    parser.add_argument("--rows", type=int, help="for `month`, take only the earliest rows")
    given = parser.parse_args()
    if given.job == "beside":
        show(beside(given.paths[0], given.paths[1:], given.without_deep))
    elif given.job == "night":
        show(night(folder, given.without_deep) for folder in given.paths)
    else:
        month(given.paths[0], given.rows)
