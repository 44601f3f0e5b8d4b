"""Training any model, and speaking to it in the caller's codes.

A model sees only the users and items that it learns from, numbered densely. `Trained` translates,
so that no model has to know about downsizing, splits or a vocabulary that has since grown.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

import numpy as np

from recsys.core.arrays import UNKNOWN, Bools, Codes, Floats, Longs
from recsys.core.resources import memory_bytes
from recsys.core.storage import Stored
from recsys.data.bots import by_people
from recsys.data.crowd import Crowd
from recsys.data.history import History
from recsys.data.interactions import Interactions, positions
from recsys.data.scale import RatingScale
from recsys.errors import ModelError
from recsys.models.base import Context, Epoch, ModelSettings, Scorer, Start
from recsys.scoring.scores import RecodedScores, Scores


@dataclass(frozen=True, eq=False)
class Trained(Stored):
    tag = "trained-model"

    settings: ModelSettings
    scorer: Scorer
    users: Codes
    """The caller's code for each of the scorer's users; UNKNOWN for one to fold in afresh."""
    items: Codes
    n_users: int
    n_items: int
    scale: RatingScale | None
    curve: tuple[Epoch, ...]

    @property
    def name(self) -> str:
        return self.settings.name

    def for_night(self) -> ModelSettings:
        """The settings with which to continue it."""
        return self.settings.for_night(self.scorer)

    def scores(self, history: History) -> Scores:
        own = history.remembered(self, lambda: self.scorer.scores(self.own_history(history)))
        return RecodedScores(own, self.items, self.item_code, self._reasons)

    def aspects(self, history: History, user: Codes, item: Codes) -> dict[str, Floats]:
        """0 for an item that the model does not know."""
        if type(self.scorer).aspects is Scorer.aspects:
            return {}
        own_item = self.item_code[item]
        found = self.scorer.aspects(self.own_history(history), user, np.maximum(own_item, 0))
        return {name: values * (own_item != UNKNOWN) for name, values in found.items()}

    def similarity(self, items: Codes) -> Scores | None:
        """The model must know each of `items`."""
        own = self.scorer.similarity(self.item_code[items])
        return own and RecodedScores(own, self.items, self.item_code, self._reasons)

    def predict(
        self, history: History, user: Codes, item: Codes, time: Longs | None = None
    ) -> Floats:
        """Ratings within the scale, by default as of each user's last time."""
        if not self.settings.predicts_ratings or self.scale is None:
            raise ModelError(f"{self.name} ranks items but predicts no ratings. Try matfac-sgd.")
        time = history.last_times[user] if time is None else time
        raw = self.scorer.predict(self.own_history(history), user, self.item_code[item], time)
        return self.scale.clip(raw.astype(np.float32, copy=False))

    def own_history(self, history: History) -> History:
        """The history as the scorer sees it."""
        return self._in_own_codes(self.settings.shown(history))

    def _reasons(self, history: History) -> History:
        """The rows that may explain a list. To a rating model's, a purchase may too."""
        if self.settings.predicts_ratings:
            return self._in_own_codes(history.select(~history.weak))
        return self.own_history(history)

    def _in_own_codes(self, history: History) -> History:
        def recoded() -> History:
            users, items = self._user_code[history.code], history.items_in(self.item_code)
            return history.recoded(users, items, len(self.items))

        return history.remembered(self._coding, recoded)

    def recoded(self, user_code: Codes, item_code: Codes, n_users: int, n_items: int) -> Trained:
        """The same model for larger vocabularies, given each present code's new one."""
        users = np.where(self.users == UNKNOWN, UNKNOWN, user_code[self.users])
        items = item_code[self.items]
        return replace(self, users=users, items=items, n_users=n_users, n_items=n_items)

    @cached_property
    def item_code(self) -> Codes:
        """The scorer's code for each of the caller's items, or UNKNOWN."""
        return positions(self.items, self.n_items)

    @cached_property
    def _coding(self) -> tuple[bytes, ...]:
        """Equal for models that have the same codes."""
        return tuple(sha256(codes.tobytes()).digest() for codes in (self.users, self.items))

    @cached_property
    def _user_code(self) -> Codes:
        return positions(self.users, self.n_users)


def train(
    settings: ModelSettings,
    data: Interactions,
    context: Context | None = None,
    start: Trained | None = None,
    unseen: Bools | None = None,
) -> Trained:
    """Fit a model. `context` and `start`, a fit to continue, have the codes of `data`.

    `unseen` tells for each event whether it was held out of `start`.
    """
    context = context or Context()
    # A bot's rows are learned from only where there are no others.
    people = by_people(data)
    crowd = context.crowd(data) if settings.adds_up else Crowd(data)
    usable = crowd.sampled(data.select(people)).changed(settings.shown)
    usable = usable or crowd.changed(settings.shown)
    if not len(usable):
        needs_ratings = len(data) and settings.predicts_ratings
        needs = "ratings, and the data has none" if needs_ratings else "at least one row"
        raise ModelError(f"{settings.name} needs {needs}.")
    users = np.flatnonzero(usable.sample.user_sizes).astype(np.int32)
    items = np.flatnonzero(usable.item_sizes + settings.uses_attributes).astype(np.int32)
    crowd = usable.restricted(items)
    own = crowd.sample
    _check_memory(settings, own)

    curve: list[Epoch] = list(start.curve) if start else []
    epochs_before = curve[-1].epoch if curve else 0

    def report(point: Epoch) -> None:
        curve.append(replace(point, epoch=point.epoch + epochs_before))
        context.report(curve[-1])

    codes = positions(users, data.n_users), positions(items, data.n_items), len(users), len(items)
    fitted = {name: model.recoded(*codes) for name, model in context.fitted.items()}
    own_context = Context(seed=context.seed, report=report, fitted=fitted, whole=crowd)
    if context.validation is not None:
        held = settings.shown(context.validation).restricted(users, items)
        own_context = replace(own_context, validation=held if len(held) else None)
    if settings.uses_attributes:
        own_context = replace(
            own_context,
            catalogue=context.catalogue and context.catalogue.take(items),
            user_info=context.user_info and context.user_info.take(users),
        )
    if start:
        if not settings.continues or start.name != settings.name:
            raise ModelError(f"{settings.name} cannot continue from {start.name}. Fit it afresh.")
        if unseen is not None:
            unseen = unseen[data.per_event(people)] if len(own) == people.sum() else None
        earlier = Start(start.scorer, start._user_code[users], start.item_code[items], unseen)
        own_context = replace(own_context, start=earlier)

    scorer = settings.fit(own, own_context)
    return Trained(
        settings, scorer, users, items, data.n_users, data.n_items, data.scale, tuple(curve)
    )


def _check_memory(settings: ModelSettings, data: Interactions) -> None:
    needed, allowed = settings.memory_needed(data), memory_bytes()
    if needed > allowed:
        raise ModelError(
            f"{settings.name} would need about {needed / 1e9:.1f} GB for {data.n_users:,} users "
            f"and {data.n_items:,} items, and the limit is {allowed / 1e9:.1f} GB. "
            "Raise memory_gb, downsize with --min-ratings, or choose another model."
        )
