"""Who trains on what, and who is judged on what.

Validation users fall in two halves. Early stopping, tuning and the blend learn from one half, and
winners are chosen on the other, so no model is judged on rows that shaped it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recsys.core.arrays import Bools, Codes, Floats, Longs
from recsys.data.bots import by_people
from recsys.data.crowd import Crowd
from recsys.data.dataset import Dataset
from recsys.data.downsize import Core
from recsys.data.hashing import id_hashes, under_share
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.data.log import PURCHASE
from recsys.data.rows import NO_TIME
from recsys.data.split import TEST, TRAIN, VALIDATION, Split, SplitSettings, draws, split
from recsys.models.base import Context
from recsys.models.popular import popularity
from recsys.scoring.shared import SharedScores

# Seeds are offset so that these draws are unrelated to the split's and to each other.
_HALVES, _SAMPLE, _FOLDS, _TUNING = 101, 102, 103, 104


@dataclass(frozen=True, eq=False)
class Exposure:
    """What judging needs to know of all the training rows."""

    users: int
    item_sizes: Longs
    popularity: Floats

    @classmethod
    def of(cls, training: Interactions) -> Exposure:
        return cls(training.counts()["users"], training.item_sizes, popularity(training))


@dataclass(frozen=True, eq=False)
class Holdout:
    """A sample of users, with what is known of each and what is held back, in one order."""

    known: History
    trained_on: History
    """`known` less the validation rows, from which ratings are predicted."""
    held: History
    training: Interactions
    whole: Exposure | None = None
    """Where `training` holds only some users' rows."""
    allow_repeats: bool = False

    @cached_property
    def exposure(self) -> Exposure:
        return self.whole or Exposure.of(self.training)

    @cached_property
    def popular(self) -> SharedScores:
        return SharedScores(self.exposure.popularity)


@dataclass(frozen=True, eq=False)
class Fold:
    """One fit for a tuning trial, and its judge."""

    training: Interactions
    validation: Interactions
    holdout: Holdout


@dataclass(frozen=True, eq=False)
class Experiment:
    dataset: Dataset
    core: Core
    split: Split
    max_users: int
    seed: int
    allow_repeats: bool = False
    """Lists may hold what a user has bought before, and to buy that again is a hit."""
    whole: Exposure | None = None
    """Where `dataset` is one part of a larger one."""
    given_test: Interactions | None = None
    """The user's own test set, in the data's codes, in place of the split's."""
    crowd: Crowd | None = None
    """Everyone's training rows, where `dataset` is a sample of the users."""
    ends: tuple[int, int] = (NO_TIME, NO_TIME)
    """Where it is a part or a sample: when everyone's training events end, and with validation."""

    @cached_property
    def training(self) -> Interactions:
        return self._data.select_events(self._is(TRAIN) & self._in_core)

    @cached_property
    def learning(self) -> Fold:
        """The validation rows that models may learn from."""
        rows = self._is(VALIDATION) & self._learners
        held = self._data.select_events(rows)
        return Fold(self.training, held, self._holdout(self._is(TRAIN), held))

    @cached_property
    def validation(self) -> Holdout:
        held = self._data.select_events(self._is(VALIDATION) & ~self._learners)
        return self._holdout(self._is(TRAIN), held)

    @cached_property
    def test(self) -> Holdout:
        held = self.given_test or self._data.select_events(self._is(TEST))
        holdout = self._holdout(~self._is(TEST), held, VALIDATION)
        return replace(holdout, trained_on=self._rows_of(holdout.known.code, self._is(TRAIN)))

    def context(self, validation: Interactions | None) -> Context:
        return replace(context_for(self.dataset, self.seed, validation), whole=self.crowd)

    def folds(self, count: int) -> Iterator[Fold]:
        """Cross-validation over the rows that tuning may see."""
        data = self._data
        usable = self._in_core & (self._is(TRAIN) | (self._is(VALIDATION) & self._learners))
        hashes = draws(data, self.seed + _FOLDS)
        for fold in range(count):
            held = usable & (hashes % np.uint64(count) == fold)
            training = data.select_events(usable & ~held)
            held_rows = data.select_events(held)
            holdout = replace(self._holdout(usable & ~held, held_rows), training=training)
            yield Fold(training, held_rows, holdout)

    def sampled(self, most_ratings: int) -> Experiment:
        """The same experiment on a share of the users, whose training rows are about so many."""
        share = most_ratings / len(self.training)
        if share >= 1:
            return self if self.crowd is None else replace(self, crowd=None)
        chosen = under_share(id_hashes(self._data.users, self.seed + _TUNING), share)
        rows = np.repeat(chosen, self._data.user_sizes)
        data = self._data.select(rows)
        split = Split(data, self.split.method, self.split.parts[self._data.per_event(rows)])
        return replace(self, dataset=replace(self.dataset, ratings=data), split=split, crowd=None)

    @property
    def _data(self) -> Interactions:
        return self.dataset.ratings

    def _is(self, part: int) -> Bools:
        return self.split.parts == part

    @cached_property
    def _in_core(self) -> Bools:
        return self._data.per_event(self.core.holds(self._data) & by_people(self._data))

    @cached_property
    def _learners(self) -> Bools:
        half = under_share(id_hashes(self._data.users, self.seed + _HALVES), 0.5)
        return np.repeat(half, self._data.unmerged.user_sizes)

    def _holdout(self, known: Bools, held_rows: Interactions, through: int = TRAIN) -> Holdout:
        data = self._data
        users = np.flatnonzero(held_rows.user_sizes).astype(np.int32)
        if len(users) > self.max_users:
            luck = id_hashes(data.users.subset(users), self.seed + _SAMPLE)
            users = np.sort(users[np.argsort(luck)[: self.max_users]])
        history, wanted = self._rows_of(users, known, through), held_rows.history(users)
        if self.split.method == "latest" and len(users) and held_rows is not self.given_test:
            # The list that a user meets was made just before they came back.
            history = replace(history, now=wanted.first_times)
        return Holdout(history, history, wanted, self.training, self.whole, self.allow_repeats)

    def _rows_of(self, users: Codes, rows: Bools, through: int = TRAIN) -> History:
        """These users' share of the events, as of the last of all those events."""
        data = self._data
        chosen = np.zeros(data.n_users, bool)
        chosen[users] = True
        events = data.unmerged
        end = max(events.time.max(where=rows, initial=events.time.min()), self.ends[through])
        theirs = data.select_events(rows & np.repeat(chosen, events.user_sizes))
        return theirs.history(users, np.full(len(users), end))


def context_for(dataset: Dataset, seed: int, validation: Interactions | None = None) -> Context:
    catalogue = dataset.catalogue if dataset.describes_items else None
    return Context(seed, validation, catalogue, dataset.user_info)


def with_test_set(dataset: Dataset, test: Interactions) -> tuple[Dataset, Interactions]:
    """Both in one set of codes. Users and items that only the test set has are judged, as cold."""
    data = dataset.ratings
    users, items = data.users.union(test.users), data.items.union(test.items)
    log = test.log and replace(test.log, strongest=data.log.strongest if data.log else PURCHASE)
    widened = Dataset(
        data.widened(users, items),
        dataset.catalogue.aligned(items),
        dataset.user_info and dataset.user_info.aligned(users),
    )
    return widened, replace(test.widened(users, items), scale=data.scale, log=log)


def hold_out(
    data: Interactions, core: Core, how: SplitSettings, dropped_users: bool, seed: int
) -> Split:
    """Split the events that are judged: those of all people, or else the core's alone."""
    judged = by_people(data) if dropped_users else by_people(data) & core.holds(data)
    of_judged = split(data.select(judged), how, seed)
    parts, rated = np.full(len(data.unmerged), TRAIN, np.int8), data.unmerged.rated
    parts[data.per_event(judged)] = of_judged.parts
    # Among many purchases, the few ratings are needed for training.
    if not (rated & (parts == TRAIN)).any():
        parts[rated] = TRAIN
    return Split(data, of_judged.method, parts)
