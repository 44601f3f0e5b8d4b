"""The blend's trained members, the candidates that they retrieve, and their scores as features."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recsys.compute.parallel import map_chunks
from recsys.core.arrays import UNKNOWN, Bools, Codes, Floats, Longs
from recsys.core.storage import Stored
from recsys.data.history import History
from recsys.models.blend.features import BlendFeatures, Feature
from recsys.models.blend.habits import Habits
from recsys.models.trained import Trained
from recsys.scoring.candidates import interleaved
from recsys.scoring.metrics import hits
from recsys.scoring.scores import Scores

_PAIRS_AT_ONCE = 1 << 15
_BEST_FEW = 10
_NO_CHANCE = -15.0
_OWN_PACE = 4.0
_SPARE_FOR_ONE_USER = 24  # a few more places cost less than a second search
_PRIOR = {"fans": 0.2, "bought before": 1.5, "frequency": 1.5, "in the cart": 2.0}

_ByLabel = dict[tuple[str, Trained], Floats]
"""Users x places for each member and each of its aspects, with NaN where there is no score."""


@dataclass(frozen=True, eq=False)
class Members(Stored):
    """Each has a label, with which the names of its features begin."""

    tag = "blend.members"

    retrievers: dict[str, Trained]
    """They retrieve candidates and score them."""
    feature_models: dict[str, Trained]
    """They only score the candidates."""
    features: BlendFeatures
    depth: int
    """The usual number of candidates for a user."""
    habits: Habits | None = None
    """Where a user's own items may be listed."""

    @property
    def allow_repeats(self) -> bool:
        return bool(self.habits and self.habits.repeats)

    @property
    def models(self) -> dict[str, Trained]:
        return self.retrievers | self.feature_models

    def without(self, labels: list[str]) -> Members:
        retrievers, others = (
            {label: member for label, member in members.items() if label not in labels}
            for members in (self.retrievers, self.feature_models)
        )
        return replace(self, retrievers=retrievers, feature_models=others)

    def because(self, history: History, items: Codes) -> Codes:
        """An item of the user's own is its own reason. Otherwise, the first retriever's."""
        reasons = np.full_like(items, UNKNOWN)
        if self.habits:
            reasons = np.where(hits(items, history.select(~history.disliked)), items, reasons)
        for member in self.retrievers.values():
            open_places = np.where(reasons == UNKNOWN, items, UNKNOWN)
            users = np.flatnonzero((open_places != UNKNOWN).any(axis=1)).astype(np.int32)
            if not len(users):
                break
            own = history.take(users)
            found = member.scores(own).because(own, open_places[users])
            reasons[users] = np.maximum(reasons[users], found)
        return reasons


@dataclass(frozen=True, eq=False)
class Candidates:
    """The members' work on one batch of users.

    A member's scores are measured against those that it gives the user's usual candidates, which
    no rule has narrowed. So a pair has one score, whatever else is allowed or asked for.
    """

    members: Members
    history: History

    def retrieve(self, depth: int, seen: History, allowed: Bools) -> Codes:
        usual = self._excluded
        same_rows = len(seen) == len(usual) and np.array_equal(seen.item, usual.item)
        if not (same_rows and depth == self.members.depth):
            return self._mixed(list(self._offers(depth, seen, allowed)), depth)
        if allowed.all():
            return self.usual
        # A source's usual list, less what is barred, starts its list of the allowed items.
        offers = []
        for (scores, _), longer, length in zip(
            self._sources, self._usual_offers, self._lengths(depth), strict=True
        ):
            kept = _first_allowed(longer, length, allowed)
            offers.append(scores.top(length, seen, allowed).item if kept is None else kept)
        return self._mixed(offers, depth)

    @cached_property
    def usual(self) -> Codes:
        offers = zip(self._usual_offers, self._lengths(self.members.depth), strict=True)
        return self._mixed([items[:, :length] for items, length in offers], self.members.depth)

    def map_features(
        self, function: Callable[[Floats], Floats], items: Codes, names: Sequence[str]
    ) -> Floats:
        """Apply a function to users x the named features x places, a few users at a time."""
        usual = self._usual_scores
        scores = usual if items is self.usual else self._scores_of(items)
        return self._mapped(function, items, names, scores, usual)

    def features_at(self, users: Bools, places: Longs, names: Sequence[str]) -> Floats:
        """These users x some places of their usual candidates x the named features."""
        usual = self._scores_of(np.where(users[:, None], self.usual, UNKNOWN))
        usual = {label: table[users] for label, table in usual.items()}
        scores = {label: np.take_along_axis(table, places, 1) for label, table in usual.items()}
        items = np.take_along_axis(self.usual[users], places, 1)
        theirs = Candidates(self.members, self.history.take(np.flatnonzero(users).astype(np.int32)))
        return theirs._mapped(lambda table: table.transpose(0, 2, 1), items, names, scores, usual)

    def plain_sum(self) -> dict[str, float]:
        """A weight for each feature: the retrievers' sum, which leans to habits and to hits."""
        retrievers, usual = self.members.retrievers, self._usual_scores
        weights = {f"{label}: score": 2 / len(retrievers) for label in retrievers}
        weights |= {f"{label}: prediction": 1.5 for label in self.members.models} | _PRIOR
        names = self._features(slice(0, 1), self.usual, usual, usual)
        return {name: weights.get(name, 0) for name in names}

    def _mapped(
        self,
        function: Callable[[Floats], Floats],
        items: Codes,
        names: Sequence[str],
        scores: _ByLabel,
        usual: _ByLabel,
    ) -> Floats:
        def apply(start: int, stop: int) -> Floats:
            features = self._features(slice(start, stop), items, scores, usual)
            table = np.empty((stop - start, len(names), items.shape[1]), np.float32)
            for column, name in enumerate(names):
                table[:, column] = features[name]
            return function(table)

        chunk = max(_PAIRS_AT_ONCE // items.shape[1], 1)
        return np.concatenate(map_chunks(apply, len(items), chunk))

    def _offers(self, depth: int, seen: History, allowed: Bools, spare: int = 0) -> Iterator[Codes]:
        for (scores, _), length in zip(self._sources, self._lengths(depth), strict=True):
            yield scores.top(length + spare, seen, allowed).item

    def _lengths(self, depth: int) -> list[int]:
        # The lists overlap little, so none need be as long as the whole, save one to fill it up.
        return [*(int(0.7 * min(pace, 1) * depth) + 1 for _, pace in self._sources[:-1]), depth]

    def _mixed(self, offers: list[Codes], depth: int) -> Codes:
        paced = [(items, pace) for items, (_, pace) in zip(offers, self._sources, strict=True)]
        return interleaved(paced, depth, self.history.n_items)

    @cached_property
    def _usual_offers(self) -> list[Codes]:
        everything = np.ones(self.history.n_items, bool)
        spare = _SPARE_FOR_ONE_USER if self.history.n_users == 1 else 0
        return list(self._offers(self.members.depth, self._excluded, everything, spare))

    @cached_property
    def _sources(self) -> list[tuple[Scores, float]]:
        """Each with the pace at which it adds candidates. The popular list comes last."""
        features = self.members.features
        personal = [(self._scores[label], 1.0) for label in self.members.retrievers]
        if habits := self.members.habits:
            personal.insert(0, (habits.own_items(self.history), _OWN_PACE))
        trends = [(scores, 0.5) for scores in features.trends(self.history)]
        return [*personal, *trends, (features.popular, 0.4)]

    def _features(
        self, users: slice, items: Codes, scores: _ByLabel, usual: _ByLabel
    ) -> dict[str, np.ndarray]:
        history = self.history.take(np.arange(users.start, users.stop, dtype=np.int32))
        features = {
            f"{label}: {name}": values
            for (label, member), given in scores.items()
            for name, values in _score_features(
                member, given[users], usual[label, member][users], label == member.name
            )
        }
        filled = np.maximum(items[users], 0)
        features |= self.members.features.of_pairs(history, filled)
        if self.members.habits:
            features |= self.members.habits.of_pairs(history, filled)
        return features

    def _scores_of(self, items: Codes) -> _ByLabel:
        filled = items != UNKNOWN
        pairs = np.nonzero(filled)[0].astype(np.int32), items[filled]
        tables: _ByLabel = {}
        for label, member in self.members.models.items():
            found = {label: self._scores[label].at(*pairs)}
            if label == member.name:  # a variant's would add little
                aspects = member.aspects(self.history, *pairs)
                found |= {f"{label}'s {aspect}": values for aspect, values in aspects.items()}
            for name, values in found.items():
                tables[name, member] = np.full(items.shape, np.nan, np.float32)
                tables[name, member][filled] = values
        return tables

    @cached_property
    def _excluded(self) -> History:
        return self.history.excluded(self.members.allow_repeats)

    @cached_property
    def _usual_scores(self) -> _ByLabel:
        return self._scores_of(self.usual)

    @cached_property
    def _scores(self) -> dict[str, Scores]:
        return {label: member.scores(self.history) for label, member in self.members.models.items()}


def _first_allowed(items: Codes, length: int, allowed: Bools) -> Codes | None:
    """Of each user's items. None if any user has too few."""
    keep = allowed[items] | (items == UNKNOWN)
    keep &= keep.cumsum(axis=1) <= length
    return items[keep].reshape(-1, length) if keep.sum() == len(items) * length else None


def _score_features(
    member: Trained, score: Floats, yardstick: Floats, is_main: bool
) -> Iterator[Feature]:
    known = ~np.isnan(yardstick)
    yardstick = _nan_as_zero(yardstick)
    mean = yardstick.sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1), 1)[:, None]
    if member.settings.predicts_ratings and member.scale:
        span = member.scale.high - member.scale.low or 1
        yield "prediction", _nan_as_zero(score - mean) / span
        return
    if member.settings.gives_logits:
        logits = np.where(known, yardstick, mean + _NO_CHANCE)
        best = logits.max(axis=1, keepdims=True)
        total = best + np.log(np.exp(logits - best).sum(axis=1, keepdims=True))
        log_chance = np.clip(np.where(np.isnan(score), _NO_CHANCE, score - total), _NO_CHANCE, 0)
        yield "score", log_chance
        yield "root chance", np.exp(log_chance / 2)
        yield "confidence", best - total
        return
    # The zero of scores that centre below it means nothing.
    zero = np.where(mean < 0, yardstick.min(axis=1, keepdims=True), 0)
    best = np.sort(np.where(known, yardstick - zero, 0))[:, -_BEST_FEW:]
    height = np.maximum(best.mean(axis=1, keepdims=True), 0) + 1e-6
    relative = np.clip(_nan_as_zero(score - zero) / height, -2, 5)
    yield "score", relative
    yield "log score", np.arcsinh(10 * relative)
    yield "confidence", np.log(height + 1e-3)
    if is_main:
        spread = yardstick.std(axis=1, keepdims=True) + 1e-9
        yield "z-score", np.clip(_nan_as_zero(score - mean) / spread, -5, 10)


def _nan_as_zero(values: np.ndarray) -> np.ndarray:
    """`np.nan_to_num` takes ten times as long on one user's scores."""
    return np.where(np.isnan(values), 0, values)
