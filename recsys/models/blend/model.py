"""Several rankers retrieve candidates, and a small network puts them in order.

It learns from held-out rows what each member's score is worth, beside trends, the item's standing
and the user's habits. A new user is folded in by each member. One with no rows gets what is popular
and rising. In very large data, users with short histories get `rp3beta`'s lists.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import Field, field_validator

from recsys.data.crowd import Crowd
from recsys.data.interactions import Interactions
from recsys.errors import SettingsError
from recsys.models.base import Context, Range, RankerSettings, Scorer, SearchSpace, Shown
from recsys.models.blend import folds
from recsys.models.blend.horizon import Horizon, horizon_of
from recsys.models.blend.recipe import USUAL_MEMBERS, Recipe, graph_filter_suffices
from recsys.models.blend.scorer import BlendScorer
from recsys.models.blend.training import MOST_EXAMPLES, EarlierBlend, Training
from recsys.models.registry import model_class, model_settings
from recsys.models.trained import train

_MOST_RERANKED_USERS = 750_000
_MOST_ROWS_FOR_HOLD_OUTS = {6: 100_000, 5: 200_000, 4: 500_000}
_FEWEST_USERS_OF_AN_ITEM = 4
_LARGEST_MEMBERS = ("graph-filter", "ease", "ials")


class Blend(RankerSettings):
    """The best of several rankers, re-ranked by a model learned on held-out rows."""

    name = "blend"
    scales_with_rows = True
    adds_up = True
    uses_attributes = True
    continues = True
    trains_once = True

    members: tuple[str, ...] | None = Field(None, min_length=1)
    """The models to blend. By default graph-filter, ease, sequence and others that suit."""
    tuned: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """For a member's name, its settings. A run fills them in with those that it has tuned."""
    horizon: Horizon | None = None
    """Learn to foretell the next `visit`, or the next `weeks`. By default, as the data suggests."""
    candidates: int | None = Field(None, ge=10, le=5000)
    """How many items to re-rank for each user. By default 100 to 300, to suit the data."""
    hold_outs: int | None = Field(None, ge=0, le=6)
    """How many times to hold rows out and train the members on the rest. By default 1 to 6."""
    regularization: float = Field(1, gt=0, le=1e6)
    """The higher, the nearer the re-ranker stays to a plain sum of the members' scores."""
    by_time: bool = True
    """Learn to foretell later rows where the data has times; if false, rows held out by chance."""
    min_history: int | None = Field(None, ge=0)
    """Users with fewer rows get rp3beta's lists. By default, none unless users exceed 750,000."""
    repeats: bool = False
    """Learn to list what a user has bought before. A run follows `rules.allow_repeats`."""

    @field_validator("members")
    @classmethod
    def _check_members(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        for name in names or ():
            _check_member(name, {})
        return names and tuple(dict.fromkeys(names))

    @field_validator("tuned")
    @classmethod
    def _check_tuned(cls, tuned: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        for name, settings in tuned.items():
            _check_member(name, settings)
        return tuned

    def fit(self, data: Interactions, context: Context) -> BlendScorer:
        min_history = self._min_history(data)
        crowd = _core(context.crowd(data), min_history)
        core, held = crowd.sample, context.validation
        by_time = self.by_time and folds.has_real_times(core, context.seed)
        in_order = held is None or folds.comes_later(held, data)
        on_arrival = by_time and in_order and held is not None and held.time.min() <= data.end
        repeats = self.repeats or not data.has_purchases
        weights = self.model_dump(include=set(RankerSettings.model_fields), exclude_defaults=True)
        if core is not data:  # what was fitted on all the users is of no use
            context = replace(context, fitted={})
        recipe = Recipe.suited(
            crowd,
            context,
            self.members,
            self.tuned,
            self._depth(crowd, by_time and in_order),
            by_time and in_order,
            repeats,
            weights,
        )
        start = EarlierBlend.of(context.start, data, core) if context.start else None
        if start and self.hold_outs == 0:
            recipe = recipe.like(start.scorer.members)
        by_visit = recipe.by_time and (self.horizon or horizon_of(core)) == "visit"
        training = Training(
            recipe,
            crowd,
            by_visit,
            on_arrival,
            self.regularization,
            context.seed,
            brief=held is not None,
        )
        count = self._hold_outs(core, recipe.by_time, held is not None)
        members, reranker = training.run(
            count, held, start, context.fitted, may_drop=not self.members
        )
        light = None
        if min_history > 1:
            plain = BuyAgain(hold_outs=1) if repeats else model_settings("rp3beta")
            light = train(plain.replace(**weights), data, Context(whole=context.whole))
        return BlendScorer(members, reranker, light, min_history)

    @property
    def knows_repeats(self) -> bool:
        return self.repeats

    def shown(self, rows: Shown) -> Shown:
        """Every row, as one of no weight is still a feature."""
        return self.weighted(rows)

    def for_refit(self, fitted: Scorer) -> Self:
        assert isinstance(fitted, BlendScorer)
        tuned = {
            label: member.settings.for_refit(member.scorer).model_dump(exclude_defaults=True)
            for label, member in fitted.members.models.items()
            if label == member.name
        }
        return self.replace(by_time=fitted.members.features.timeline is not None, tuned=tuned)

    def for_night(self, fitted: Scorer) -> Self:
        """With no hold-outs, a blend that is continued keeps its re-ranker."""
        assert isinstance(fitted, BlendScorer)
        tuned = {
            label: (
                member.for_night() if member.settings.trains_once else member.settings
            ).model_dump(exclude_defaults=True)
            for label, member in fitted.members.models.items()
            if label == member.name
        }
        return self.replace(tuned=tuned, hold_outs=0)

    @property
    def builds_on(self) -> tuple[str, ...]:
        return tuple(
            name for name in self.members or (*USUAL_MEMBERS, "sasrec") if name not in self.tuned
        )

    def search_space(self, data: Interactions) -> SearchSpace:
        return {"regularization": Range(0.25, 4.0), "candidates": (100, 200, 300)}

    def memory_needed(self, data: Interactions) -> int:
        core = _core(Crowd(data), self._min_history(data)).sample
        own = core.restricted(
            *(
                np.flatnonzero(sizes).astype(np.int32)
                for sizes in (core.user_sizes, core.item_sizes)
            )
        )
        needs = [
            model_settings(name).memory_needed(own) for name in self.members or _LARGEST_MEMBERS
        ]
        examples = 800 * folds.PLACES * min(MOST_EXAMPLES, 6 * own.n_users)
        return sum(needs) + examples + 60 * len(data)

    def _depth(self, data: Crowd, by_time: bool) -> int:
        counts = data.counts()
        is_light = graph_filter_suffices(counts["users"], counts["items"], by_time)
        usual = int(np.clip(300_000 // counts["users"], 200 if is_light else 100, 300))
        return min(self.candidates or usual, data.n_items)

    def _hold_outs(self, data: Interactions, by_time: bool, validated: bool) -> int:
        if self.hold_outs is not None:
            return self.hold_outs
        usual = max(
            (n for n, most in _MOST_ROWS_FOR_HOLD_OUTS.items() if len(data) <= most), default=2
        )
        if not by_time:  # such folds are all alike, so they serve only to make enough examples
            usual = min(usual, math.ceil(MOST_EXAMPLES / data.counts()["users"]))
        return int(usual > 2) if validated else usual

    def _min_history(self, data: Interactions) -> int:
        sizes = np.sort(data.user_sizes)
        usual = sizes[-_MOST_RERANKED_USERS - 1] + 1 if len(sizes) > _MOST_RERANKED_USERS else 0
        return int(min(usual if self.min_history is None else self.min_history, sizes[-1]))


class BuyAgain(Blend):
    """A user's own items by their habits, among those that their neighbours buy."""

    name = "buy-again"
    uses_attributes = False

    members: tuple[str, ...] | None = Field(("rp3beta",), min_length=1)
    """The models that find neighbours' items."""
    min_history: int | None = Field(0, ge=0, le=0)
    """Every user's list is made in the same way."""
    repeats: bool = True
    """Learn to list what a user has bought before."""


def _check_member(name: str, settings: dict[str, Any]) -> None:
    try:
        if issubclass(model_class(name), Blend):
            raise ValueError("a blend cannot be its own member")
        model_settings(name, **settings)
    except SettingsError as error:
        raise ValueError(str(error)) from None


def _core(crowd: Crowd, min_history: int) -> Crowd:
    """The rows that the members learn from: all, unless light users are left to rp3beta."""
    if min_history <= 1:
        return crowd
    heavy = crowd.changed(lambda rows: rows.select(rows.user_sizes[rows.user] >= min_history))
    shared = heavy.item_sizes >= _FEWEST_USERS_OF_AN_ITEM
    return heavy.changed(lambda rows: rows.select(shared[rows.item])) if shared.any() else heavy
