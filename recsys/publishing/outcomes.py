"""`outcomes.parquet`: how the lists that were live did on the events that came since.

Each release repeats the rows of the one that it replaces and adds its own, so they outlive pruned
releases. They are means over users, and name none.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.core import storage
from recsys.core.arrays import UNKNOWN
from recsys.data import files
from recsys.data.dataset import RATINGS
from recsys.data.hashing import text_hashes
from recsys.data.interactions import Interactions
from recsys.evaluation.evaluate import accuracy, lists_by
from recsys.evaluation.later import history_of
from recsys.evaluation.leaderboard import Figure
from recsys.evaluation.measure import Measure
from recsys.models.popular import popularity
from recsys.publishing.arrivals import arrivals, parts_in
from recsys.publishing.checksums import first_changed
from recsys.publishing.coded import first_places
from recsys.publishing.release import OUTCOMES, Release
from recsys.publishing.snapshots import Snapshot
from recsys.publishing.store import ReleaseStore
from recsys.publishing.tables import PublishedTable, tables_in
from recsys.scoring.metrics import RANKING_METRICS
from recsys.scoring.shared import SharedScores
from recsys.serving.control import in_control
from recsys.serving.maker import ListMaker
from recsys.serving.rules import Rules
from recsys.serving.server import RULES

_TIME = pa.timestamp("ms", "UTC")
SCHEMA = pa.schema(
    {"release": pa.string(), "start": _TIME, "end": _TIME, "list": pa.string()}
    | {"metric": pa.string(), "k": pa.int64(), "users": pa.int64()}
    | dict.fromkeys(("value", "low", "high", "best_sellers", "gain_low", "gain_high"), pa.float64())
)
NO_OUTCOMES = SCHEMA.empty_table()

Measures = dict[str, Measure]


def read_outcomes(release: Release) -> pa.Table:
    """Oldest first. Format 1 has none."""
    path = release.folder / OUTCOMES
    return files.read_table(path) if path.exists() else NO_OUTCOMES


def outcomes_so_far(store: ReleaseStore) -> pa.Table:
    """Those of the current release or, where its table is damaged, of the newest that is sound."""
    for release in filter(None, [store.current(), *reversed(store.releases())]):
        if not first_changed(release.folder, [OUTCOMES]):
            return read_outcomes(release)
    return NO_OUTCOMES


def write_outcomes(
    draft: Path, earlier: pa.Table, live: Release | None, end: int | None, k: int
) -> None:
    """`live` must be whole, and `end` is the time of the draft's newest event."""
    rows = list(_Scoring(live, k).rows(draft, end)) if live else []
    pq.write_table(
        pa.concat_tables([earlier, pa.Table.from_pylist(rows, SCHEMA)]), draft / OUTCOMES
    )


def as_moment(seconds: int | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


@dataclass(frozen=True)
class _Scoring:
    live: Release
    k: int

    def rows(self, draft: Path, end: int | None) -> Iterator[dict[str, Any]]:
        snapshot = Snapshot.of(self.live)
        assert snapshot  # as the release is whole
        start = snapshot.sketch.newest(self.live.manifest.created.timestamp())
        tables = [table for table in tables_in(self.live.folder) if table.serves_everyone]
        found: dict[PublishedTable, list[tuple[Measures, Measures]]] = defaultdict(list)
        for before, since in arrivals(self.live.folder / RATINGS, draft / RATINGS, start):
            for table in tables if len(since) else ():
                found[table].append(self._measured(table, before, since))
        period = {"release": self.live.id, "start": as_moment(start), "end": as_moment(end)}
        for table, groups in found.items():
            for metric in RANKING_METRICS:
                ours, theirs = (Measure.joined([one[n][metric] for one in groups]) for n in (0, 1))
                if (value := ours.estimate()) and (rival := theirs.estimate()):
                    gain = ours.minus(theirs)
                    yield (
                        period
                        | {"list": table.name, "metric": metric, "k": self._places(table)}
                        | Figure.of(value).model_dump()
                        | {
                            "best_sellers": rival.value,
                            "gain_low": gain.low,
                            "gain_high": gain.high,
                        }
                    )

    def _measured(
        self, table: PublishedTable, before: Interactions, since: Interactions
    ) -> tuple[Measures, Measures]:
        """The published lists and the best-sellers, for the users outside any control group."""
        rules, places, users = self._rules_of(table), self._places(table), before.users
        hashes, items = text_hashes(users.ids), before.items.union(since.items)
        known, held = (history_of(one, users, items) for one in (before, since))
        held = held.select(~in_control(hashes, rules.control)[held.user])
        maker = ListMaker((), self._popular, replace(rules, control=0))
        code = np.append(items.codes(before.items.ids), np.int32(UNKNOWN))
        best_sellers = code[lists_by(maker, before.history(), places, hashes)]
        published = first_places(self.live.folder / table.file, users, items, places)
        ours, theirs = (
            accuracy(top, held, known, rules.allow_repeats, places)
            for top in (published, best_sellers)
        )
        return ours, theirs

    def _places(self, table: PublishedTable) -> int:
        return min(self.k, self._rules_of(table).top or self.live.manifest.settings["top"])

    def _rules_of(self, table: PublishedTable) -> Rules:
        return self._rules.named[table.list_name] if table.list_name else self._rules

    @cached_property
    def _rules(self) -> Rules:
        return storage.load(self.live.folder / RULES, Rules)

    @cached_property
    def _popular(self) -> SharedScores:
        return SharedScores(np.sum(list(map(popularity, parts_in(self.live.folder / RATINGS))), 0))
