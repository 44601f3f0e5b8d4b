"""The published tables, written in parts by executors: lists by users, similar items by items."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from recsys.core import storage
from recsys.core.arrays import UNKNOWN, Codes, Longs
from recsys.core.atomic import remove_unfinished, replacing
from recsys.data.dataset import RATINGS, Dataset
from recsys.data.files import part_path, users_by_part
from recsys.models.trained import Trained
from recsys.publishing.tables import BOUGHT_TOGETHER, tables_for
from recsys.serving.reach import Reach, ReachCounter
from recsys.serving.roles import Models
from recsys.serving.rules import Rules
from recsys.serving.server import RULES, ListServer
from recsys.serving.tables import write_parquet
from recsys.spark.cluster import Cluster
from recsys.spark.companions import bought_together
from recsys.spark.dataset import outline
from recsys.spark.parts import Parts, Totals
from recsys.spark.sample import for_users

_ROWS_FOR_AN_ITEM = 50  # a task on items takes one for every so many rows of a task on users


@dataclass(frozen=True)
class StoredServer:
    """The files of a `ListServer` whose ratings are in parts."""

    data: Path
    models: dict[str, Path]
    rules: Path
    first_users: Longs

    @classmethod
    def of_release(cls, folder: Path) -> StoredServer:
        models = {role: folder / Models.file_of(role) for role in Models.ROLES}
        saved = {role: path for role, path in models.items() if path.exists()}
        return cls.of_files(folder, saved, folder / RULES)

    @classmethod
    def of_files(cls, data: Path, models: dict[str, Path], rules: Path) -> StoredServer:
        return cls(data, models, rules, np.cumsum([0, *users_by_part(data / RATINGS)]))

    def of_part(self, part: int) -> ListServer:
        dataset, first = Dataset.read(self.data, part), self.first_users[part]
        return self.of(dataset, np.arange(first, first + dataset.ratings.n_users))

    def of_items(self) -> ListServer:
        return self.of(outline(self.data))

    def of(self, dataset: Dataset, codes: Longs | None = None) -> ListServer:
        """Without its users' codes in the whole data, they are all folded in."""
        if codes is None:
            codes = np.full(dataset.ratings.n_users, UNKNOWN)
        loaded = {
            path: for_users(storage.load(path, Trained), codes)
            for path in set(self.models.values())
        }
        models = Models(**{role: loaded[path] for role, path in self.models.items()})
        totals, rules = Totals.read(self.data / RATINGS), storage.load(self.rules, Rules)
        dataset = replace(dataset, ratings=replace(dataset.ratings, whole_end=totals.end))
        return ListServer(dataset, models, rules, totals.popularity, totals.activity)


def write_tables(cluster: Cluster, stored: StoredServer, top: int, output: Path) -> Reach:
    server = stored.of_items()
    parts, tables = Parts(cluster, stored.data / RATINGS), tables_for(server)
    if BOUGHT_TOGETHER in tables:
        tables.remove(BOUGHT_TOGETHER)
        write_parquet(bought_together(parts, server, top), output / BOUGHT_TOGETHER.file)

    def of_users(part: int) -> ReachCounter:
        server = stored.of_part(part)
        counter = ReachCounter.of(server)
        for table in tables:
            if table.owner == "user":
                batches = table.counted(table.make(server, top, None), counter)
                _write_part(batches, output / table.file, part)
        return counter

    def of_items(job: tuple[int, Codes]) -> None:
        server = stored.of_items()
        for table in tables:
            if table.owner == "item":
                _write_part(table.make(server, top, job[1]), output / table.file, job[0])

    counter = cluster.reduce(of_users, range(len(parts)))
    items = np.arange(server.dataset.ratings.n_items, dtype=np.int32)
    n_tasks = -(-len(items) * _ROWS_FOR_AN_ITEM // cluster.settings.partition_rows)
    cluster.map(of_items, list(enumerate(np.array_split(items, n_tasks))))
    for table in tables:
        if table.owner:
            remove_unfinished(output / table.file)
        else:
            write_parquet(table.make(server, top, None), output / table.file)
    return counter.reach()


def _write_part(batches: Iterable[pa.Table], table: Path, part: int) -> None:
    with replacing(part_path(table, part), durable=False) as unfinished:
        write_parquet(batches, unfinished)
