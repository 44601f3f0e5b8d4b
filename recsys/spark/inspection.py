"""A draft in parts: executors check it, and the report gets tallies and a few users' rows."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from recsys.core import storage
from recsys.data import files
from recsys.data.dataset import CATALOGUE, RATINGS, Dataset
from recsys.data.hashing import id_hashes
from recsys.data.interactions import Interactions
from recsys.data.vocabulary import Vocabulary
from recsys.publishing.contract import emptiness, table_breaches
from recsys.publishing.publish import Inspection
from recsys.publishing.release import Release
from recsys.publishing.tables import PublishedTable, tables_in
from recsys.report import render
from recsys.report.samples import USERS_EACH
from recsys.report.shapes import Shape
from recsys.serving.rules import Rules
from recsys.spark.cluster import Cluster
from recsys.spark.dataset import outline
from recsys.spark.parts import Parts
from recsys.spark.sample import only
from recsys.spark.serving import StoredServer

# The report shows the most and least active users, and compares some others' lists with before.
_OTHERS, _PARTS_SAMPLED = 2048, 32


@dataclass(frozen=True)
class _Findings:
    breaches: list[str]
    shape: Shape
    extremes: Interactions
    others: list[Interactions]

    def __add__(self, other: _Findings) -> _Findings:
        return _Findings(
            list(dict.fromkeys(self.breaches + other.breaches)),
            self.shape + other.shape,
            _extremes(_together([self.extremes, other.extremes])),
            self.others + other.others,
        )


def inspect(cluster: Cluster, draft: Path) -> Inspection:
    stored, parts = StoredServer.of_release(draft), Parts(cluster, draft / RATINGS)
    sampled = np.unique(np.arange(_PARTS_SAMPLED) * len(parts) // _PARTS_SAMPLED)
    by_user = [table for table in tables_in(draft) if table.owner == "user"]

    def of_users(part: int) -> _Findings:
        data, rules = parts.read(part), storage.load(stored.rules, Rules)
        drawn = np.sort(np.argsort(id_hashes(data.users, 0))[: _OTHERS // len(sampled)])
        others = [_only(data, drawn)] if part in sampled else []
        broken = [
            breach
            for table in by_user
            for breach in table_breaches(
                table, files.part_path(draft / table.file, part), data, rules
            )
        ]
        return _Findings(broken, Shape.of(data), _extremes(data), others)

    def of_items(job: tuple[PublishedTable, Path]) -> list[str]:
        return table_breaches(*job, outline(draft).ratings, storage.load(stored.rules, Rules))

    found = cluster.reduce(of_users, range(len(parts)))
    rest = [(t, part) for t in tables_in(draft) if t.owner != "user" for part in t.parts(draft)]
    broken = found.breaches + cluster.reduce(of_items, rest)

    def report(release: Release, previous: Release | None) -> str:
        few = _together([found.extremes, *found.others])
        server = stored.of(Dataset(few, files.read_attributes(draft / CATALOGUE)))
        return render(release, server, previous, found.shape)

    return Inspection([*dict.fromkeys(broken), *emptiness(draft)], report)


def _extremes(data: Interactions) -> Interactions:
    least, most = (np.argsort(sign * data.user_sizes, kind="stable") for sign in (1, -1))
    return _only(data, np.union1d(least[: 2 * USERS_EACH], most[: 2 * USERS_EACH]))


def _only(data: Interactions, users: np.ndarray) -> Interactions:
    return only(data, np.isin(np.arange(data.n_users), users))


def _together(groups: list[Interactions]) -> Interactions:
    """Groups of users with the same item codes. A user may be in several."""
    users, _ = Vocabulary.encode(pa.concat_arrays([group.users.ids for group in groups]))
    user = np.concatenate([users.codes(group.users.ids)[group.user] for group in groups])
    item, *values = (
        np.concatenate([getattr(group, name) for group in groups])
        for name in ("item", "rating", "count", "time")
    )
    _, once = np.unique(user.astype(np.int64) * groups[0].n_items + item, return_index=True)
    user, item, rating, count, time = (column[once] for column in (user, item, *values))
    items, scale = groups[0].items, groups[0].scale
    return Interactions.from_sorted(users, items, user, item, rating, count, time, scale)
