"""Some users' rows, gathered on the driver from ratings in parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.core.arrays import UNKNOWN, Bools, Codes, Longs
from recsys.data import files
from recsys.data.bots import bots
from recsys.data.crowd import Crowd
from recsys.data.hashing import id_hashes, under_share
from recsys.data.interactions import Interactions
from recsys.data.log import Log
from recsys.data.split import Parts as Assignment
from recsys.data.vocabulary import Vocabulary
from recsys.models.trained import Trained
from recsys.spark.parts import Parts, Totals
from recsys.spark.spread import Spread

_SEED = 105  # apart from the experiment's draws

Choice = Callable[[int, Interactions], Bools]
"""From a part's number and its rows, a flag for each of its users."""


@dataclass(frozen=True, eq=False)
class Sample:
    data: Interactions
    """All the rows of these users, whatever the core and the split."""
    codes: Codes
    """Each one's code in the whole data."""
    sides: Assignment
    """Of each event, where the parts have a split."""
    n_users: int
    """In the whole data."""
    is_everyone: bool = False

    @classmethod
    def drawn(cls, parts: Parts) -> Sample:
        """People with about `sample_rows` events. It goes by their ids, so it repeats."""
        totals = Totals.read(parts.folder)
        events, most = totals.activity.events or int(totals.sizes.sum()), totals.most_events
        share = parts.cluster.settings.sample_rows / events

        def is_drawn(_: int, data: Interactions) -> Bools:
            lucky = share >= 1 or under_share(id_hashes(data.users, _SEED), share)
            return lucky & ~bots(data, most)

        while not len((sample := cls.chosen(parts, is_drawn)).data) and share < 1:
            share *= 2
        return replace(sample, is_everyone=share >= 1)

    @classmethod
    def chosen(cls, parts: Parts, choice: Choice) -> Sample:
        light = parts.light()
        return cls.joined(parts, parts.map(lambda part: cls.of_part(light, part, choice)))

    @classmethod
    def of_part(cls, parts: Parts, part: int, choice: Choice) -> Sample:
        """In the part's user codes, and without the items' ids, which every part would bring."""
        data = parts.unselected(part)
        wanted = choice(part, data)
        sides = np.empty(0, np.int8)
        if parts.split:
            sides = parts.assignment(part)[data.per_event(wanted[data.user])]
        rows = replace(only(data, wanted), items=Vocabulary(data.items.ids.take([0])))
        return cls(rows, np.flatnonzero(wanted).astype(np.int32), sides, data.n_users)

    @classmethod
    def joined(cls, parts: Parts, pieces: Sequence[Sample]) -> Sample:
        """Of parts in their order."""
        firsts = np.cumsum([0, *(one.n_users for one in pieces)])
        codes = [one.codes + first for one, first in zip(pieces, firsts, strict=False)]
        return cls(
            _end_to_end([one.data for one in pieces], files.read_items(parts.folder)),
            np.concatenate(codes).astype(np.int32),
            np.concatenate([one.sides for one in pieces]),
            int(firsts[-1]),
        )

    def crowd(self, parts: Parts) -> Crowd:
        return Crowd(self.data, Spread.of(parts))

    def taken_in(self, model: Trained) -> Trained:
        """A model of the whole data, in our user codes."""
        return for_users(model, self.codes)

    def given_back(self, model: Trained) -> Trained:
        """A model in our user codes, in those of the whole data."""
        items = np.arange(model.n_items, dtype=np.int32)
        return model.recoded(
            np.append(self.codes, np.int32(UNKNOWN)), items, self.n_users, len(items)
        )


def for_users(model: Trained, codes: Codes | Longs) -> Trained:
    """The model in the codes of some users, given their codes in the whole data, which ascend."""
    at = np.searchsorted(codes, model.users)
    is_ours = (np.append(codes, UNKNOWN)[at] == model.users) & (model.users != UNKNOWN)
    return replace(model, users=np.where(is_ours, at, UNKNOWN).astype(np.int32), n_users=len(codes))


def only(data: Interactions, users: Bools) -> Interactions:
    """These users alone. The others' events are not left behind in the log, to be sent along."""
    theirs = data.select_events(data.per_event(users[data.user]))
    everything = np.arange(data.n_items, dtype=np.int32)
    return theirs.restricted(np.flatnonzero(users).astype(np.int32), everything)


def _end_to_end(groups: list[Interactions], items: Vocabulary) -> Interactions:
    def joined(name: str) -> Any:
        return np.concatenate([getattr(one, name) for one in groups])

    columns = {name: joined(name) for name in ("item", "rating", "count", "time")}
    if logs := [one.log for one in groups if one.log is not None and len(one)]:
        each = [log.columns() for log in logs]
        events = {name: np.concatenate([one[name] for one in each]) for name in each[0]}
        sizes = np.concatenate([log.size for log in logs])
        columns["log"], _ = Log.of(sizes, logs[0].strongest, **events)
    return Interactions(
        users=Vocabulary(pa.concat_arrays([one.users.ids for one in groups])),
        items=items,
        indptr=np.append(0, np.cumsum(joined("user_sizes"))),
        scale=groups[0].scale,
        **columns,
    )
