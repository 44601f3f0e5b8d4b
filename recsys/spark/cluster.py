"""Running the library's functions on executors.

A task may run twice, if its executor is lost, so it writes each file under a temporary name.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from recsys.core.resources import limits
from recsys.errors import RecsysError
from recsys.spark import session as sessions
from recsys.spark.executors import check_executors
from recsys.spark.settings import SparkSettings

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Job = TypeVar("Job")
Result = TypeVar("Result")
Parcel = TypeVar("Parcel")

_FAN_IN = 4


@dataclass(frozen=True)
class Cluster:
    """Spark is started by the first piece of work, so a cached run never starts it."""

    settings: SparkSettings
    workspace: Path

    @contextmanager
    def session(self) -> Iterator[SparkSession]:
        is_new = not sessions.is_started(self.settings, self.workspace)
        with sessions.session(self.settings, self.workspace) as spark:
            if is_new:
                check_executors(spark.sparkContext, self.workspace, self.settings.wait_seconds)
            yield spark

    def map(self, function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        """In order. An error that is the user's to mend is raised here, as it was raised there."""

        def run(job: Job) -> Result | RecsysError:
            try:
                return _on_one_thread(function)(job)
            except RecsysError as error:
                return error

        with self.session() as spark:
            results: list[Any] = spark.sparkContext.parallelize(jobs, len(jobs)).map(run).collect()
        for result in results:
            if isinstance(result, RecsysError):
                raise result
        return results

    def reduce(
        self,
        function: Callable[[Job], Result],
        jobs: Sequence[Job],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """Executors combine the results, so the driver gets a few however many jobs there are."""
        with self.session() as spark:
            context = spark.sparkContext
            spread = context.parallelize(jobs, min(len(jobs), context.defaultParallelism))
            depth = max(math.ceil(math.log(spread.getNumPartitions(), _FAN_IN)), 2)
            return spread.map(_on_one_thread(function)).treeReduce(combine, depth)

    def shuffle(
        self,
        send: Callable[[Job], Iterable[tuple[int, Parcel]]],
        jobs: Sequence[Job],
        receive: Callable[[int, Iterator[Parcel]], Result],
        receivers: int,
    ) -> list[Result]:
        """Each job sends parcels to numbered receivers, which get theirs in any order."""

        def scatter(job: Job) -> Iterator[tuple[int, Parcel]]:
            with limits(threads=1):
                yield from send(job)

        def gather(number: int, parcels: Iterable[tuple[int, Parcel]]) -> list[Result]:
            return [_on_one_thread(receive)(number, (parcel for _, parcel in parcels))]

        with self.session() as spark:
            sent = spark.sparkContext.parallelize(jobs, len(jobs)).flatMap(scatter)
            return sent.partitionBy(receivers, int).mapPartitionsWithIndex(gather).collect()


def _on_one_thread(function: Callable[..., Result]) -> Callable[..., Result]:
    """Spark runs a task on each core."""

    def run(*arguments: Any) -> Result:
        with limits(threads=1):
            return function(*arguments)

    return run
