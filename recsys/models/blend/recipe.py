"""Which members a blend has, and training them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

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
_CHEAP_TO_RETRIEVE = ("ease", "rp3beta", "sequence", "trending", "popular")
_MOST_ROWS_FOR_ALL = 3_000_000

USUAL_MEMBERS = ("ease", "rp3beta", "sequence", "ials", "content", "matfac-als", "sasrec")

# The same models again, as features. Each label ends with its model's name.
_VARIANTS: dict[str, dict[str, Any]] = {
    "just now sequence": {"recency": 2, "window": 10, "backward": 0},
    "niche rp3beta": {"alpha": 0.9, "beta": 0.7},
    "niche ease": {"regularization": 20},
    "broad ials": {"factors": 12, "shrinkage": 0.5},
    "recent sequence": {"recency": 0.3},
}


@dataclass(frozen=True)
class Recipe:
    retrievers: dict[str, ModelSettings]
    feature_models: dict[str, ModelSettings]
    depth: int
    by_time: bool
    repeats: bool
    has_kinds: bool
    context: Context

    @classmethod
    def suited(
        cls,
        data: Interactions,
        context: Context,
        names: tuple[str, ...] | None,
        tuned: dict[str, dict[str, Any]],
        depth: int,
        by_time: bool,
        repeats: bool,
        weights: dict[str, Any],
    ) -> Recipe:
        members = {
            name: model_settings(name, **tuned.get(name, {}))
            for name in names or [*_usual_members(data, context), *tuned]
        }
        members |= {
            name: model.settings
            for name, model in context.fitted.items()
            if name not in tuned and (name in members or model.settings.trains_once)
        }
        context = Context(context.seed, catalogue=context.catalogue, user_info=context.user_info)
        counts = data.counts()
        roomy = counts["users"] * counts["items"] <= _MOST_DENSE_PAIRS
        retrievers = {
            name: member
            for name, member in members.items()
            if not member.predicts_ratings and (roomy or name in _CHEAP_TO_RETRIEVE)
        } or members
        others = {name: member for name, member in members.items() if name not in retrievers}
        if not names:
            others |= _variants(data, by_time)
        for chosen in (retrievers, others):
            for label, member in chosen.items():
                if isinstance(member, RankerSettings):
                    unset = {key: weights[key] for key in weights.keys() - member.model_fields_set}
                    chosen[label] = member.replace(**unset)
        return cls(retrievers, others, depth, by_time, repeats, bool(data.weak.any()), context)

    @property
    def models(self) -> dict[str, ModelSettings]:
        return self.retrievers | self.feature_models

    @property
    def costly(self) -> list[str]:
        """The members that are trained once, and not for every fold."""
        return [label for label, member in self.models.items() if member.trains_once]

    def made(self, members: Members) -> bool:
        """Whether these members give the features that ours would."""
        theirs = (
            members.retrievers.keys(),
            members.feature_models.keys(),
            members.features.timeline is not None,
        )
        return theirs == (self.retrievers.keys(), self.feature_models.keys(), self.by_time)

    def without(self, labels: list[str]) -> Recipe:
        retrievers, others = (
            {label: member for label, member in members.items() if label not in labels}
            for members in (self.retrievers, self.feature_models)
        )
        return replace(self, retrievers=retrievers, feature_models=others)

    def train(
        self,
        data: Interactions,
        fitted: Mapping[str, Trained] = {},
        earlier: Mapping[str, Trained] = {},
    ) -> Members:
        """Members that are `fitted` on these rows are taken. Costly ones go on from `earlier`."""

        def trained(label: str, member: ModelSettings) -> Trained:
            if label in fitted and fitted[label].settings.model_dump() == member.model_dump():
                return fitted[label]
            return train(
                member, data, self.context, earlier.get(label) if member.trains_once else None
            )

        retrievers, feature_models = (
            {label: trained(label, member) for label, member in members.items()}
            for members in (self.retrievers, self.feature_models)
        )
        features = BlendFeatures.fit(data, self.by_time)
        habits = None
        if self.repeats or self.has_kinds:
            habits = Habits.fit(data, self.repeats, self.has_kinds)
        return Members(retrievers, feature_models, features, self.depth, habits)

    def can_train_on(self, data: Interactions) -> bool:
        """A fold may hold out all of the few ratings, or purchases."""
        return all(len(member.shown(data)) for member in self.models.values())


def _usual_members(data: Interactions, context: Context) -> list[str]:
    if len(data) > _MOST_ROWS_FOR_ALL:
        return ["ease", "rp3beta", "sequence", "ials"]
    optional = {"content": describes_items(context), "matfac-als": data.rated.any()}
    return ["ease", "rp3beta", "sequence", "ials", *(name for name in optional if optional[name])]


def _variants(data: Interactions, by_time: bool) -> dict[str, ModelSettings]:
    labels = list(_VARIANTS)[: None if len(data) <= _MOST_ROWS_FOR_ALL else 1]
    variants = {
        label: model_settings(name, **_VARIANTS[label])
        for label in labels
        if (name := label.split()[-1]) != "sequence" or by_time
    }
    if data.weak.any():
        variants["strongest kind rp3beta"] = model_settings("rp3beta", cart_weight=0, view_weight=0)
    return variants
