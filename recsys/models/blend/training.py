"""Training a blend: which folds its members are fitted on, and what the re-ranker learns from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from recsys.core.arrays import Bools
from recsys.data.crowd import Crowd
from recsys.data.interactions import Interactions, positions
from recsys.models.base import Start
from recsys.models.blend.folds import Question, TrainingFold, training_folds
from recsys.models.blend.members import Candidates, Members
from recsys.models.blend.network import Examples, Reranker, learn
from recsys.models.blend.recipe import Recipe
from recsys.models.blend.scorer import BlendScorer
from recsys.models.trained import Trained

MOST_EXAMPLES = 24_000
_LEAST_GAIN = 0.005
_FEWEST_JUDGES = 30
_LEAST_HELD_OUT = 0.01


@dataclass(frozen=True, eq=False)
class EarlierBlend:
    """A blend to go on from."""

    scorer: BlendScorer
    models: dict[str, Trained]
    """Its members, in our codes."""
    unseen: Bools | None
    """The events that it was trained without, if it can be asked about them."""

    @classmethod
    def of(cls, start: Start, data: Interactions, core: Interactions) -> EarlierBlend:
        assert isinstance(start.scorer, BlendScorer)
        members = start.scorer.members.models
        one = next(iter(members.values()))
        codes = positions(start.users, one.n_users), positions(start.items, one.n_items)
        models = {
            label: member.recoded(*codes, data.n_users, data.n_items)
            for label, member in members.items()
        }
        has_our_items = np.array_equal(start.items, np.arange(one.n_items))
        is_a_fold = start.unseen is not None and start.unseen.mean() >= _LEAST_HELD_OUT
        can_ask = is_a_fold and has_our_items and core is data
        return cls(start.scorer, models, start.unseen if can_ask else None)

    def takes(self, features: tuple[str, ...]) -> bool:
        """Whether its re-ranker needs no others."""
        return set(self.scorer.reranker.features) <= set(features)


@dataclass(frozen=True, eq=False)
class Training:
    recipe: Recipe
    crowd: Crowd
    by_visit: bool
    on_arrival: bool
    regularization: float
    seed: int
    brief: bool

    @property
    def data(self) -> Interactions:
        """The re-ranker learns from these users, and the members from everyone."""
        return self.crowd.sample

    def run(
        self,
        count: int,
        held: Interactions | None,
        start: EarlierBlend | None,
        fitted: Mapping[str, Trained],
        may_drop: bool,
    ) -> tuple[Members, Reranker]:
        """The members on all the rows, and the re-ranker from `count` folds and the `held` rows.

        A costly member takes part in one hold-out alone: the held rows, or else the first fold.
        """
        recipe, earlier = self.recipe, start.models if start else {}
        share = MOST_EXAMPLES // max(count + (held is not None), 1)
        parts: list[Examples] = []
        for number, (fold, members) in enumerate(islice(self._folds(start, held is None), count)):
            is_only_chance = any(label in members.models for label in recipe.costly)
            most_users = MOST_EXAMPLES if is_only_chance else share
            parts += self._examples(fold.questions(self.by_visit), members, most_users, number)
            if start is None:
                earlier = members.models | earlier
        members = recipe.train(self.crowd, fitted, earlier)
        plain = self._plain(members)
        if start and not count and start.takes(plain.features):
            return members, start.scorer.reranker
        if held is not None:
            given = Question(self.data, held, self.on_arrival)
            given = given.within_visits(1) if self.by_visit else given
            parts += self._examples([given], members, share, count)

        full = [part for part in parts if set(plain.features) <= set(part.names)]
        if start and not full and start.takes(plain.features):
            return members, start.scorer.reranker
        may_drop &= held is not None and bool(recipe.costly)
        if len(full) == len(parts) and not may_drop:
            return members, self._learn(parts, plain)
        cheap = members.without(recipe.costly)
        first = self._learn(parts, self._plain(cheap))
        if may_drop and not self._gains(full, first, plain.features):
            return cheap, first
        return members, self._learn(full, first.widened(plain.features))

    def _folds(
        self, start: EarlierBlend | None, with_costly: bool
    ) -> Iterator[tuple[TrainingFold, Members]]:
        recipe, cheap = self.recipe, self.recipe.without(self.recipe.costly)
        cuts = training_folds(
            self.crowd, recipe.by_time, recipe.repeats, self.on_arrival, self.seed
        )
        # Without times the earlier fit's fold is a poor one, as it holds out so much.
        is_needed = recipe.by_time or recipe.costly
        if (
            start
            and start.unseen is not None
            and is_needed
            and recipe.is_covered_by(start.scorer.members)
        ):
            next(cuts, None)
            parts = start.unseen.astype(np.int8)
            fold = TrainingFold(self.data, parts, "latest" if recipe.by_time else "random")
            yield fold, replace(start.scorer.members, depth=recipe.depth)
        # An earlier fit may have seen the rows of any fold, so it cannot be continued on one.
        with_costly &= start is None
        for fold in cuts:
            own, known = recipe if with_costly or not cheap.retrievers else cheap, fold.known
            if own.can_train_on(known):
                with_costly = False
                yield fold, own.train(Crowd(known, fold.spread))

    def _examples(
        self, questions: Iterable[Question], members: Members, most_users: int, number: int
    ) -> Iterator[Examples]:
        for question in questions:
            examples, tried = question.examples(members, most_users, self.seed + number)
            if examples:
                yield examples
            if (most_users := most_users - tried) <= 0:
                break

    def _plain(self, members: Members) -> Reranker:
        anyone = self.data.history(self.data.user[:1])
        return Reranker.plain(Candidates(members, anyone).plain_sum())

    def _learn(self, parts: list[Examples], prior: Reranker) -> Reranker:
        if not parts:
            return prior
        return learn(
            Examples.joined(parts, prior.features),
            prior,
            self.regularization,
            self.seed,
            self.brief,
        )

    def _gains(self, parts: list[Examples], without: Reranker, names: tuple[str, ...]) -> bool:
        """Whether the further features help beyond noise, on users that they did not learn from."""
        if sum(len(part.gain) for part in parts) < 3 * _FEWEST_JUDGES:
            return False
        learning, judging = (
            [part.take(slice(start, None, 3)) for part in parts for start in starts]
            for starts in ((0, 1), (2,))
        )
        judged = Examples.joined(judging, names)
        before, after = (
            self._learn(learning, prior).losses(judged)
            for prior in (without, without.widened(names))
        )
        gain = before - after
        noise = 2 * gain.std() / len(gain) ** 0.5
        return bool(gain.mean() > max(noise, _LEAST_GAIN * before.mean()))
