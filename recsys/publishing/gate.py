"""The reasons to hold a release back that --force may override, and the remedy for them."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from recsys.core import storage
from recsys.core.arrays import UNKNOWN
from recsys.data import files
from recsys.data.dataset import RATINGS
from recsys.publishing.continuity import breaks, repeats, wrong_dates
from recsys.publishing.decline import METRICS, declined, quality_of
from recsys.publishing.manifest import Findings, Manifest
from recsys.publishing.release import lists_in
from recsys.publishing.settings import PublishSettings
from recsys.publishing.sketch import Sketch
from recsys.publishing.snapshots import Snapshot, snapshots_before
from recsys.publishing.store import ReleaseStore
from recsys.serving.rule_tables import RULE_FILES
from recsys.serving.rules import Rules
from recsys.serving.server import RULES
from recsys.sources.fetch import DEMOS

LEAST_STOCK_LEFT = 0.1

_DECLINE, _MOVED = "quality dropped", "the lists keep"
_USERS_COMPARED, _PLACES_COMPARED, _FEWEST_COMPARED, _LEAST_KEPT = 200, 10, 200, 0.1
_FORCE = "Mend the input or, if it is as it should be, run again with --force."


@dataclass(frozen=True)
class Gate:
    """Judges one night against the current release."""

    store: ReleaseStore
    new: Findings
    sketch: Sketch
    settings: PublishSettings
    last: Snapshot | None
    is_first: bool
    now: float

    @classmethod
    def of(
        cls, store: ReleaseStore, new: Findings, sketch: Sketch, settings: PublishSettings
    ) -> Gate:
        last = next(snapshots_before(store), None)
        is_first = not store.releases() or bool(last and _follows_the_demo(new, last))
        return cls(store, new, sketch, settings, None if is_first else last, is_first, time.time())

    def objections(self) -> list[str]:
        """All that can be told without the lists."""
        last = self.last
        found = wrong_dates(self.sketch, last.sketch if last else None, self.settings, self.now)
        if last is None:
            return found + ["every release is too damaged to compare with"] * (not self.is_first)
        found += self._breaks(self.sketch, last)
        if last.manifest:
            found += _emptied_stock(self.new, last.manifest, self.settings)
        if self.new.kind == "refresh":
            found += self._held_for_quality(last)
        elif last.manifest and self.new.basis == last.manifest.basis:
            found += _decline(self.new, last.manifest)
        return found

    def moved_lists(self, draft: Path) -> list[str]:
        """The same model, under the same rules, should keep some of what it listed before."""
        if not (self.last and (old := self.last.manifest) and self.last.release.is_whole()):
            return []
        # These rules are there to move the lists, by files that change from night to night.
        moving = ("pinned_items", "boost", "exclude_pairs", "exclude_recent")
        if _recipe(self.new) != _recipe(old) or any(map(self.new.settings["rules"].get, moving)):
            return []
        with pq.ParquetFile(files.parts_of(draft / RATINGS / files.USERS)[0]) as file:
            users = [one["id"] for one in next(file.iter_batches(_USERS_COMPARED)).to_pylist()]
        now = {(row["user"], row["item"]) for row in lists_in(draft, users)}
        before = lists_in(self.last.release.folder, [user for user, _ in now])
        pairs = [(row["user"], row["item"]) for row in before if row["rank"] <= _PLACES_COMPARED]
        codes = files.read_items(draft / RATINGS).codes([item for _, item in pairs])
        allowed = (codes != UNKNOWN) & storage.load(draft / RULES, Rules).allowed[codes]
        kept = [pair in now for pair, may in zip(pairs, allowed, strict=True) if may]
        if len(kept) < _FEWEST_COMPARED or sum(kept) >= _LEAST_KEPT * len(kept):
            return []
        return [f"{_MOVED} {sum(kept) / len(kept):.0%} of the items that were at their top"]

    def peak(self, is_forced: bool) -> dict[str, int]:
        """For the new release. One that is forced starts afresh."""
        before = {} if is_forced or not self.last else self.last.peak
        return {what: max(size, before.get(what, 0)) for what, size in self.sketch.sizes.items()}

    def remedy(self) -> str:
        """A night that is at odds with the current release may be the one that is right."""
        last = self.last
        if last is None or not self._breaks(self.sketch, last):
            return _FORCE
        for earlier in snapshots_before(self.store, last.release):
            if (
                self._breaks(last.sketch, earlier)
                and not self._breaks(self.sketch, earlier)
                and earlier.release.is_whole()
            ):
                return (
                    f"This input continues {earlier.release.id}, and {last.release.id} does not. "
                    f"If that release is the wrong one, run `recsys rollback "
                    f"{earlier.release.id}`, and then run again."
                )
        if self.new.kind == "refresh" and self.sketch.sizes["ratings"] < last.peak["ratings"]:
            return f"A refresh takes the whole history, not just the new rows. {_FORCE}"
        if last.manifest and last.manifest.settings["source"] != self.new.settings["source"]:
            return f"{_FORCE} Other data needs a --workspace of its own."
        return _FORCE

    def _breaks(self, sketch: Sketch, earlier: Snapshot) -> list[str]:
        return breaks(sketch, earlier.sketch, earlier.peak, self.settings, self.now)

    def _held_for_quality(self, last: Snapshot) -> Iterator[str]:
        """A refresh trains nothing, so it goes by what a full run found in the same rows."""
        for held in reversed(self.store.held()):
            if held.id < last.release.id or not held.has_manifest():
                continue
            found = re.search(f"({_DECLINE}|{_MOVED})[^;]*", ";".join(held.manifest.held))
            suspect = Snapshot.of(held) if found else None
            if found and suspect and repeats(self.sketch, suspect.sketch, last.sketch):
                yield f"{held.id} was held for the same new rows, as {found[0]}"
                return


def _follows_the_demo(new: Findings, last: Snapshot) -> bool:
    """Nobody serves the demo's lists, so the first run on real data need not continue them."""
    before = last.manifest and last.manifest.settings["source"]
    was_demo = any(before == [name] for name in DEMOS)
    return was_demo and new.kind == "full" and new.settings["source"] != before


def rules_asked(settings: dict[str, Any]) -> object:
    """What was asked for, whatever the files of stock and blocks are called."""
    rules = settings["rules"]
    return settings["top"], {
        name: bool(value) if name in RULE_FILES else value
        for name, value in rules.items()
        if value  # an older release lacks the newer rules
    }


def _recipe(run: Findings) -> object:
    return run.ranker, run.model_settings.get(run.ranker), run.seed, rules_asked(run.settings)


def _emptied_stock(new: Findings, current: Manifest, settings: PublishSettings) -> Iterator[str]:
    """Stock comes and goes, but not nearly all at once: that is a table which was half loaded."""
    now, before = new.reach, current.reach
    if (
        new.settings["rules"]["allowed_items"]
        and rules_asked(new.settings) == rules_asked(current.settings)
        and now.recommendable_items < LEAST_STOCK_LEFT * before.recommendable_items
        and now.mean_length < (1 - settings.max_shrink) * before.mean_length
    ):
        yield (
            f"the allowed items fell from {before.recommendable_items:,} to "
            f"{now.recommendable_items:,}, which cannot fill the lists"
        )


def _decline(new: Findings, current: Manifest) -> Iterator[str]:
    now, before = quality_of(new), quality_of(current)
    for role in declined(now, before):
        yield (
            f"{_DECLINE}: validation {METRICS[role]} went from {before[role].value:.4f} "
            f"({getattr(current, role)}) to {now[role].value:.4f} ({getattr(new, role)})"
        )
