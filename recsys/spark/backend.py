"""Amending a release whose ratings are in parts: on a cluster, or here and a part at a time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from recsys.data.dataset import RATINGS, Dataset
from recsys.publishing.publish import Inspection
from recsys.serving.reach import Reach
from recsys.spark import dataset, inspection, serving
from recsys.spark.cluster import Cluster, Job, Parcel, Result
from recsys.spark.parts import Parts


class OneMachine(Cluster):
    """Does a cluster's jobs in turn, so that it needs neither Spark nor Java."""

    def map(self, function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        return [function(job) for job in jobs]

    def reduce(
        self,
        function: Callable[[Job], Result],
        jobs: Sequence[Job],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        return reduce(combine, (function(job) for job in jobs))

    def shuffle(
        self,
        send: Callable[[Job], Iterable[tuple[int, Parcel]]],
        jobs: Sequence[Job],
        receive: Callable[[int, Iterator[Parcel]], Result],
        receivers: int,
    ) -> list[Result]:
        """All is sent anew for each receiver, so that nothing has to be held."""

        def parcels_for(number: int) -> Iterator[Parcel]:
            return (parcel for job in jobs for to, parcel in send(job) if to == number)

        return [receive(number, parcels_for(number)) for number in range(receivers)]


@dataclass(frozen=True)
class PartsBackend:
    cluster: Cluster

    def outline(self, folder: Path) -> Dataset:
        return dataset.outline(folder)

    def write_tables(self, folder: Path, top: int) -> Reach:
        stored = serving.StoredServer.of_release(folder)
        return serving.write_tables(self.cluster, stored, top, folder)

    def recount(self, folder: Path) -> None:
        Parts(self.cluster, folder / RATINGS).count()

    def inspect(self, folder: Path) -> Inspection:
        return inspection.inspect(self.cluster, folder)
