"""The night after: whether a run continues the last release's winners, or compares all models.

The choice rests on the releases, the data and the settings, and never on the clock. So a run on
unchanged ratings makes the same choice again, and finds all its stages in the cache.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from recsys.data.profile import Profile
from recsys.evaluation.leaderboard import Figure, Selection
from recsys.evaluation.plan import YARDSTICKS, RunPlan, Search
from recsys.models.registry import model_settings
from recsys.publishing.checksums import first_changed
from recsys.publishing.continuity import share_changed
from recsys.publishing.decline import declined, quality_of
from recsys.publishing.lineage import Conditions, Lineage, Reason
from recsys.publishing.manifest import Comparison
from recsys.publishing.release import MEASURING, Release
from recsys.publishing.settings import NightSettings
from recsys.publishing.sketch import SKETCH, Sketch
from recsys.publishing.store import ReleaseStore
from recsys.publishing.tables import TABLE_FILES

# Of the drop that the gate would hold. A comparison costs only time, so it comes sooner.
_SLIP = 0.5


@dataclass(frozen=True)
class Last:
    """The release that a run may start from."""

    id: str
    lineage: Lineage
    quality: dict[str, Figure]
    sketch: Sketch


@dataclass(frozen=True)
class Tonight:
    """What a run knows before it trains."""

    conditions: Conditions
    ratings: str
    """A digest of them."""
    sketch: Sketch

    def compared(self, reason: Reason) -> Lineage:
        return Lineage(
            mode="compared", reason=reason, conditions=self.conditions, ratings=self.ratings
        )

    def after(self, last: Last, settings: NightSettings) -> Lineage:
        """Continue, unless there is a reason to compare."""
        before = last.lineage
        for name, value in self.conditions:
            if getattr(before.conditions, name) != value:
                return self.compared(name)  # type: ignore[arg-type]
        if before.mode == "compared" and before.ratings == self.ratings:
            return self.compared("same_data")
        if before.nights >= settings.compare_after:
            return self.compared("cadence")
        changed = before.changed + share_changed(self.sketch, last.sketch)
        if changed > settings.max_change:
            return self.compared("new_data")
        return Lineage(
            mode="continued",
            continues=last.id,
            compared_in=before.compared_in or last.id,
            nights=before.nights + 1,
            changed=round(changed, 6),
            quality=before.quality or last.quality,
            conditions=self.conditions,
            ratings=self.ratings,
        )

    def in_store(self, store: ReleaseStore, settings: NightSettings) -> Lineage:
        """The choice, given a workspace's releases."""
        release = _last_trained(store)
        if release is None:
            return self.compared("unusable" if store.releases() else "first")
        if (lineage := release.manifest.lineage) is None:
            return self.compared("version")
        if lineage.ratings == self.ratings:
            # The same night again, which starts where it did before.
            release = _if_usable(store.find(lineage.continues)) or release
        found, sketch = release.manifest, Sketch.read(release.folder / SKETCH)
        assert found.lineage
        return self.after(Last(release.id, found.lineage, quality_of(found), sketch), settings)


def kind_of_data(profile: Profile, plan: RunPlan, split_method: str) -> object:
    """All about the data that shapes the comparison, other than its rows."""
    facts = profile.model_dump(include={"has_times", "describes_items", "scale", "liked"})
    kinds = sorted(profile.activity.kinds)
    return facts, kinds, split_method, plan.rankers, plan.rating_models, plan.allow_repeats


def winners_alone(plan: RunPlan, last: Comparison) -> RunPlan:
    """The winners and their yardsticks, with the settings that tuning found and no search."""
    names = [name for name in plan.searches if last.won_by(name) or name in YARDSTICKS]
    tuned = {name: model_settings(name, **last.model_settings[name]) for name in names}
    return replace(
        plan,
        searches=dict.fromkeys(names, Search()),
        fixed={name: one.shortened().model_dump(mode="json") for name, one in tuned.items()},
        rankers=[last.ranker],
        rating_models=[last.rating_model] if last.rating_model else [],
        weights={},
    )


def has_slipped(found: Selection, lineage: Lineage, last: Selection) -> bool:
    """Since the comparison, so that small losses add up, or since the night before."""
    now = quality_of(found)
    return any(any(declined(now, before, _SLIP)) for before in (lineage.quality, quality_of(last)))


def _last_trained(store: ReleaseStore) -> Release | None:
    """The run whose models are current. A refresh or a restock has only copies of them."""
    current = store.current()
    if not (current and current.has_manifest()):
        return None
    runs = [one for one in store.releases() if one.id <= current.id and one.kind == "full"]
    alike = [one for one in runs if one.record.get("lineage") == current.record.get("lineage")]
    return _if_usable(alike[-1] if alike else None)


def _if_usable(release: Release | None) -> Release | None:
    """Its tables do not matter, as they are made anew."""
    if not (release and release.is_whole(but=TABLE_FILES)):
        return None
    kept = release.folder / MEASURING
    return None if kept.exists() and first_changed(kept) else release
