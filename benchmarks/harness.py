"""What every benchmark shares: the generated data, the timer and the printed table."""

import argparse
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from rich.console import Console
from rich.table import Table

import recsys
from recsys.data.generate import planted
from recsys.data.interactions import Interactions
from recsys.data.split import TEST, TRAIN, SplitSettings, split

Result = TypeVar("Result")

# Users, items, ratings. The first two are the shapes of MovieLens 1M and 10M.
SHAPES = {
    "1m": (6_040, 3_700, 1_000_000),
    "10m": (70_000, 10_700, 10_000_000),
    "wide": (100_000, 40_000, 2_000_000),
    "100k": (1_000, 1_700, 100_000),
}


@dataclass(frozen=True)
class Comparison:
    job: str
    peer: str
    our_seconds: float
    peer_seconds: float
    target: float | None
    """How many times as fast as the peer we mean to be."""
    accuracy: str = ""
    """Ours and then the peer's, as in "RMSE 0.701 / 0.704"."""


def add_data_options(parser: argparse.ArgumentParser) -> None:
    """Either one sets `data`."""
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--shape", dest="data", choices=SHAPES, default="1m", help="generated data")
    choice.add_argument("--ratings", dest="data", type=Path, metavar="FILE", help="your own data")


def ratings_of(data: str | Path) -> Interactions:
    """Those of a file, or generated in one of the `SHAPES`."""
    return recsys.read_ratings(data) if isinstance(data, Path) else planted(*SHAPES[data]).ratings


def train_and_test(data: str | Path) -> tuple[Interactions, Interactions]:
    """Split 90/10 at random."""
    halves = split(ratings_of(data), SplitSettings(method="rows", validation=0, test=0.1))
    return halves.rows(TRAIN), halves.rows(TEST)


def rmse_of(predicted: ArrayLike, test: Interactions) -> float:
    """Of predictions that are kept within the scale, as ours are."""
    assert test.scale
    return float(np.sqrt(np.mean((test.scale.clip(np.asarray(predicted)) - test.rating) ** 2)))


def best_time(function: Callable[[], Result], repeats: int = 3) -> tuple[float, Result]:
    """The shortest of a few runs, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def show(comparisons: Iterable[Comparison]) -> None:
    table = Table(
        "job", "peer", "ours (s)", "peer (s)", "speed-up", "target", "ours / peer", box=None
    )
    for row in comparisons:
        speed_up = row.peer_seconds / row.our_seconds
        verdict = (
            f"{row.target:.3g}x {'met' if speed_up >= row.target else 'MISSED'}"
            if row.target
            else ""
        )
        times = f"{row.our_seconds:.3f}", f"{row.peer_seconds:.3f}", f"{speed_up:.2f}x"
        table.add_row(row.job, row.peer, *times, verdict, row.accuracy)
    Console(width=160, markup=False).print(table)
