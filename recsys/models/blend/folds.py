"""The training folds that the re-ranker learns from, and the examples that they make."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from recsys.compute.groups import Groups
from recsys.core.arrays import UNKNOWN, Codes, Doubles, Floats, Longs
from recsys.data.crowd import Crowd
from recsys.data.hashing import id_hashes
from recsys.data.interactions import Interactions
from recsys.data.split import (
    TRAIN,
    VALIDATION,
    Method,
    Parts,
    SplitSettings,
    assign_parts,
    cutoffs_for,
    split,
)
from recsys.data.visits import distinct_later, visit_times
from recsys.models.blend.members import Candidates, Members
from recsys.models.blend.network import Examples
from recsys.scoring.metrics import among, hits

PLACES = 56
"""Of an example."""
_LUKEWARM_GAIN = 0.3
_MOST_CUTOFF_WEIGHT = 3
_USERS_FOR_A_WEIGHT = 400
_MOST_STEPS = 6
_VISITS_AFTER_A_CUTOFF = 3


class _Cut(NamedTuple):
    method: Method
    held: float
    """A share of the rows, or a number of each user's visits."""
    dropped: float = 0
    """Still later rows, so that another stretch is held out."""
    fewest_users: int = 1
    """With fewer users on both sides, it is not worth training the members."""


# The most telling come first. One cutoff shows one season's hits, so it takes several to learn
# how a hit rises and falls.
_CUTS_BY_TIME = (
    _Cut("latest", 0.2),
    _Cut("cutoff", 0.18, fewest_users=30),
    _Cut("latest", 0.2, 0.15),
    _Cut("cutoff", 0.06, fewest_users=500),
    _Cut("cutoff", 0.18, 0.12, fewest_users=500),
    _Cut("cutoff", 0.18, 0.24, fewest_users=500),
    _Cut("latest", 0.1),
    _Cut("latest", 0.2, 0.3),
)
# What is due shows only at the very next visit: over several, every staple comes round.
_CUTS_FOR_REPEATS = (
    _Cut("latest", 1),
    _Cut("cutoff", 0.18, fewest_users=30),
    _Cut("latest", 1, 1),
    _Cut("cutoff", 0.06, fewest_users=30),
    _Cut("latest", 1, 2),
    _Cut("latest", 0.2),
    _Cut("latest", 0.2, 0.15),
)
# Large data needs one fold alone, and a thin one leaves the members most like the final ones.
_CUTS_BY_CHANCE = (_Cut("random", 0.1), *[_Cut("random", 0.2)] * 5)


@dataclass(frozen=True, eq=False)
class Question:
    """Given the known rows, which items are among the held ones?"""

    known: Interactions
    held: Interactions
    on_arrival: bool = False
    """Lists are made as each user comes back, and not when the known rows end."""
    weight: float = 1.0
    folded_in: bool = False
    """The members were trained on other rows than the known ones."""

    def within_visits(self, count: int) -> Question:
        later, n_visits = distinct_later(self.held.unmerged, visit_times(self.held))
        soon = n_visits[self.held.unmerged.user] - later <= count
        return replace(self, held=self.held.select_events(soon))

    def examples(self, members: Members, most_users: int, seed: int) -> tuple[Examples | None, int]:
        """Of the users who have a held-out like among their candidates; and how many were tried."""
        held, excluded = self.held, self.known.excluded(members.allow_repeats)
        is_known = (self.known.item_sizes > 0) | (members.features.of_items["size"] > 0)
        listable = is_known[held.item] & ~among(held, excluded)
        wanted = held.select(listable & ~held.disliked & ~held.weak)
        on_both_sides = (wanted.user_sizes > 0) & (self.known.user_sizes > 0)
        users = np.flatnonzero(on_both_sides).astype(np.int32)
        if len(users) > most_users:
            luck = id_hashes(self.known.users, seed)[users]
            users = np.sort(users[np.argsort(luck)[:most_users]])
        if not len(users):
            return None, 0
        history = self.known.history(users, held.first_times[users] if self.on_arrival else None)
        if self.folded_in:
            history = replace(history, code=np.full_like(users, UNKNOWN))
        candidates = Candidates(members, history)
        items = candidates.usual
        liked = wanted.select(wanted.liked).history(users)
        gain = np.where(hits(items, liked), 1, _LUKEWARM_GAIN * hits(items, wanted.history(users)))
        # A user with many likes tells more, but must not outvote the others.
        gain *= self.weight / np.sqrt(np.maximum(liked.user_sizes, 1))[:, None]
        telling = gain.sum(axis=1) > 0
        if not telling.any():
            return None, len(users)
        places, gain, offset = _thinned(items[telling], gain[telling], seed)
        names = tuple(Candidates(members, history.take(np.zeros(1, np.int32))).plain_sum())
        features = candidates.features_at(telling, places, names)
        return Examples(names, features, gain, offset), len(users)


def _thinned(items: Codes, gain: Doubles, seed: int) -> tuple[Longs, Floats, Floats]:
    """One candidate stands for each run of places, and the runs lengthen down the list.

    A wanted one is always taken. With each run's length as an offset, the softmax is unbiased.
    """
    depth, count = items.shape[1], min(items.shape[1], PLACES)
    edges = np.arange(count + 1) + np.rint(np.linspace(0, 1, count + 1) ** 2.5 * (depth - count))
    starts = edges[:-1].astype(np.int64)
    luck = np.random.default_rng(seed % 2**64).integers(1 << 20, size=items.shape)
    key = (((gain > 0) << 20) + luck) * depth + np.arange(depth)
    places = np.maximum.reduceat(key, starts, axis=1) % depth
    is_padding = np.take_along_axis(items, places, axis=1) == UNKNOWN
    offset = np.where(is_padding, -np.inf, np.log(np.diff(edges)))
    return places, np.add.reduceat(gain, starts, axis=1).astype("f4"), offset.astype("f4")


@dataclass(frozen=True, eq=False)
class TrainingFold:
    """The members are trained on the known rows, once, and then asked about the held ones."""

    data: Interactions
    parts: Parts
    method: Method
    on_arrival: bool = False
    spread: Groups[Interactions] | None = None
    """Everyone's known rows, where `data` is a sample."""

    @property
    def known(self) -> Interactions:
        return self.data.select_events(self.parts == TRAIN)

    @property
    def n_users(self) -> int:
        """Of those on both sides."""
        user = self.data.unmerged.user
        known, held = (np.bincount(user, self.parts == part) for part in (TRAIN, VALIDATION))
        return int(np.count_nonzero(known * held))

    def questions(self, by_visit: bool) -> Iterator[Question]:
        if by_visit and self.method == "latest":
            yield from self._visit_by_visit()
            return
        whole = Question(self.known, self.data.select_events(self.parts == VALIDATION))
        whole = replace(whole, on_arrival=self.on_arrival, folded_in=True)
        if self.method == "cutoff":
            # A cutoff is what service is really like, so it counts for more where it is well seen.
            trust = np.clip(self.n_users / _USERS_FOR_A_WEIGHT, 1, _MOST_CUTOFF_WEIGHT)
            whole = replace(whole, weight=float(trust))
        yield whole.within_visits(_VISITS_AFTER_A_CUTOFF) if by_visit else whole

    def _visit_by_visit(self) -> Iterator[Question]:
        """Each user's last held visit given all before it, then the one before that, and so on."""
        data = self.data.select_events(self.parts <= VALIDATION)
        is_held = self.parts[self.parts <= VALIDATION] == VALIDATION
        later, _ = distinct_later(data.unmerged, visit_times(data))
        for step in range(min(later[is_held].max(initial=-1) + 1, _MOST_STEPS)):
            known, held = map(data.select_events, (later > step, is_held & (later == step)))
            yield Question(known, held, self.on_arrival, folded_in=True)


def has_real_times(data: Interactions, seed: int) -> bool:
    return data.has_times and split(data, SplitSettings(), seed).method == "latest"


def comes_later(held: Interactions, known: Interactions) -> bool:
    """Whether each user's held-out rows follow their known ones."""
    both = (held.user_sizes > 0) & (known.user_sizes > 0)
    # Sessions may overlap, so with a log a few exceptions are no sign of a random split.
    later = (held.first_times > known.last_times)[both]
    return bool(later.all() or (known.log is not None and later.mean() > 0.9))


def training_folds(
    crowd: Crowd, by_time: bool, repeats: bool, on_arrival: bool, seed: int
) -> Iterator[TrainingFold]:
    """Hold-outs cut from the data, for as long as the caller wants more.

    A user may carry on where they left off, however long ago that was, or come back to what is new.
    Cutting each user's latest rows shows the first, and one cutoff for all the second. Both make
    lists when the known rows end, as in service, so the blend learns what an absence means here.
    """
    in_time = _CUTS_FOR_REPEATS if repeats else _CUTS_BY_TIME
    for number, cut in enumerate(in_time if by_time else _CUTS_BY_CHANCE):
        if cut.method == "cutoff" and on_arrival:
            continue
        data, sizes = crowd.sample, (cut.held, cut.dropped)
        moments = cutoffs_for(data, sizes) if cut.method == "cutoff" else None
        how = cut.method, sizes, seed + 10 * number, moments
        spread = crowd.spread and crowd.spread.map(partial(_known, how))
        fold = TrainingFold(data, assign_parts(data, *how), cut.method, on_arrival, spread)
        if fold.n_users >= cut.fewest_users:
            yield fold


def _known(how: tuple[Any, ...], rows: Interactions) -> Interactions:
    return rows.select_events(assign_parts(rows, *how) == TRAIN)
