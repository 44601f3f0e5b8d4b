"""Which members a blend has, and training them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from recsys.compute.parallel import map_jobs
from recsys.data.crowd import Crowd
from recsys.data.interactions import Interactions
from recsys.models.base import Context, ModelSettings, RankerSettings
from recsys.models.blend.features import BlendFeatures
from recsys.models.blend.habits import Habits
from recsys.models.blend.members import Members
from recsys.models.content import describes_items
from recsys.models.registry import model_settings
from recsys.models.trained import Trained, train

# Other models cost users x items to retrieve, so beyond this many pairs they only give features.
_MOST_DENSE_PAIRS = 5e9
_MOST_ROWS_FOR_ALL = 3_000_000
_FEW_ROWS = 200_000
_MOST_FOR_OTHERS = 10_000
# The graph filter's aspects take long for each user, so for more of them rp3beta stands in.
_MOST_USERS_FOR_ASPECTS = 250_000

USUAL_MEMBERS = ("graph-filter", "ease", "rp3beta", "sequence", "ials", "content", "matfac-als")


class _Variant(NamedTuple):
    """A model with other settings, to score the candidates. Its label ends in the model's name."""

    settings: dict[str, Any]
    most_rows: float = _MOST_ROWS_FOR_ALL
    """Beyond these it is not worth its time."""


_OF_MEMBERS = {
    "just now sequence": _Variant({"recency": 2, "window": 10, "backward": 0}, math.inf),
    "niche ease": _Variant({"regularization": 20}),
    "any rating ease": _Variant({"ignore_ratings": True}, _FEW_ROWS),
    "any rating graph-filter": _Variant({"ignore_ratings": True}),
    "any rating sequence": _Variant(
        {"ignore_ratings": True, "recency": 1.5, "window": 20}, _FEW_ROWS
    ),
}
# Where the graph filter suffices as a retriever, these still tell a little about its candidates.
_BESIDE_THE_FILTER = {
    "niche graph-filter": _Variant({"beta": 0.5, "activity": 1, "factors": 16}),
    "niche ease": _Variant({"regularization": 40}),
    "wide ials": _Variant({"factors": 128, "confidence": 18, "shrinkage": 0.4}),
}


@dataclass(frozen=True)
class Recipe:
    models: dict[str, ModelSettings]
    retrievers: frozenset[str]
    """The labels of those that find candidates. The others only score them."""
    depth: int
    by_time: bool
    repeats: bool
    has_kinds: bool
    context: Context

    @classmethod
    def suited(
        cls,
        data: Crowd,
        context: Context,
        names: tuple[str, ...] | None,
        tuned: dict[str, dict[str, Any]],
        depth: int,
        by_time: bool,
        repeats: bool,
        weights: dict[str, Any],
    ) -> Recipe:
        given = {name: model.settings for name, model in context.fitted.items()}
        given |= {name: model_settings(name, **settings) for name, settings in tuned.items()}
        costly = [name for name, member in given.items() if member.trains_once]
        members = {
            name: given.get(name) or model_settings(name)
            for name in names or [*_usual_members(data, context, by_time), *costly]
        }
        members = {name: _weighted(member, weights) for name, member in members.items()}
        context = Context(context.seed, catalogue=context.catalogue, user_info=context.user_info)
        counts = data.counts()
        roomy = counts["users"] * counts["items"] <= _MOST_DENSE_PAIRS
        retrievers = {
            name: member
            for name, member in members.items()
            if not member.predicts_ratings and (roomy or member.scales_with_rows)
        } or members
        others = {name: member for name, member in members.items() if name not in retrievers}
        if not names:
            others |= _variants(data, members, weights)
        has_kinds = bool(data.sample.weak.any())
        models = retrievers | others
        return cls(models, frozenset(retrievers), depth, by_time, repeats, has_kinds, context)

    @property
    def costly(self) -> list[str]:
        """The members that are trained once, and not for every fold."""
        return [label for label, member in self.models.items() if member.trains_once]

    def is_covered_by(self, members: Members) -> bool:
        """Whether these members give all the features that ours would."""
        by_time = members.features.timeline is not None
        has_kinds = bool(members.habits and members.habits.has_kinds)
        is_alike = (by_time, has_kinds, members.allow_repeats) == (
            self.by_time,
            self.has_kinds,
            self.repeats,
        )
        return is_alike and members.models.keys() >= self.models.keys()

    def like(self, members: Members) -> Recipe:
        """Of just these members, whatever the data now suits, so that their re-ranker fits."""
        models = {
            label: self.models.get(label, member.settings)
            for label, member in members.models.items()
        }
        retrievers, by_time = frozenset(members.retrievers), members.features.timeline is not None
        return replace(self, models=models, retrievers=retrievers, by_time=by_time)

    def without(self, labels: list[str]) -> Recipe:
        models = {label: member for label, member in self.models.items() if label not in labels}
        return replace(self, models=models, retrievers=self.retrievers - set(labels))

    def train(
        self,
        data: Crowd,
        fitted: Mapping[str, Trained] = {},
        earlier: Mapping[str, Trained] = {},
    ) -> Members:
        """Members that are `fitted` on these rows are taken. Costly ones go on from `earlier`."""

        def trained(label: str) -> Trained:
            member = self.models[label]
            if label in fitted and fitted[label].settings.model_dump() == member.model_dump():
                return fitted[label]
            start = earlier.get(label) if member.trains_once else None
            return train(member, data.sample, replace(self.context, whole=data), start)

        # On few rows a fit cannot keep the threads busy, so the usual members run side by side.
        is_small = data.spread is None and len(data) <= _FEW_ROWS
        quick = [label for label in self.models if is_small and _model_of(label) in USUAL_MEMBERS]
        done = dict(zip(quick, map_jobs(trained, quick), strict=True))
        models = {label: done.get(label) or trained(label) for label in self.models}
        retrievers = {label: models.pop(label) for label in self.models if label in self.retrievers}
        features = BlendFeatures.fit(data, self.by_time)
        habits = None
        if self.repeats or self.has_kinds:
            habits = Habits.fit(data, self.repeats, self.has_kinds)
        return Members(retrievers, models, features, self.depth, habits)

    def can_train_on(self, data: Interactions) -> bool:
        """A fold may hold out all of the few ratings, or purchases."""
        return all(len(member.shown(data)) for member in self.models.values())


def graph_filter_suffices(users: int, items: int, has_times: bool) -> bool:
    """Without times, and with so many users and items, no other finds better candidates."""
    return not has_times and min(users, items) > _MOST_FOR_OTHERS


def _model_of(label: str) -> str:
    return label.split()[-1]


def _weighted(member: ModelSettings, weights: dict[str, Any]) -> ModelSettings:
    return member.replace(**weights) if isinstance(member, RankerSettings) else member


def _usual_members(data: Crowd, context: Context, by_time: bool) -> list[str]:
    counts, is_large = data.counts(), len(data) > _MOST_ROWS_FOR_ALL
    needs_others = not graph_filter_suffices(counts["users"], counts["items"], by_time)
    is_crowded = by_time and is_large and counts["users"] > _MOST_USERS_FOR_ASPECTS
    suits = {
        "graph-filter": not is_crowded,
        "ease": needs_others,
        "rp3beta": needs_others and (is_crowded or not is_large),
        "sequence": by_time,
        "ials": needs_others,
        "content": describes_items(context) and not is_large,
        "matfac-als": data.sample.rated.any() and not is_large,
    }
    return [name for name in USUAL_MEMBERS if suits.get(name, True)]


def _variants(
    data: Crowd, members: dict[str, ModelSettings], weights: dict[str, Any]
) -> dict[str, ModelSettings]:
    offered = {label: one for label, one in _OF_MEMBERS.items() if _model_of(label) in members}
    if "ease" not in members:
        offered |= _BESIDE_THE_FILTER
    variants = {
        label: model_settings(_model_of(label), **weights | settings)
        for label, (settings, most_rows) in offered.items()
        if len(data) <= most_rows and ("ignore_ratings" not in settings or data.sample.rated.any())
    }
    if data.sample.weak.any():
        variants["strongest kind rp3beta"] = model_settings(
            "rp3beta", **weights | {"cart_weight": 0, "view_weight": 0}
        )
    return variants
