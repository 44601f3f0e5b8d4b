"""Ratings in parts, and the item-sized facts about them that the driver may hold."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from recsys.core import storage
from recsys.core.arrays import Bools, Floats, Longs
from recsys.core.storage import Stored
from recsys.data import files
from recsys.data.activity import Activity
from recsys.data.bots import bots, by_people, events_by_user, most_by_a_person, tally_of
from recsys.data.downsize import Core
from recsys.data.interactions import Interactions
from recsys.data.split import TRAIN
from recsys.data.split import Parts as Assignment
from recsys.models.popular import popularity_of
from recsys.spark.cluster import Cluster

Result = TypeVar("Result")

_TOTALS = "totals.npz"


@dataclass(frozen=True, eq=False)
class Totals(Stored):
    """Sums over some rows."""

    tag = "spark.totals"

    users: int
    sizes: Longs
    """Each item's rows."""
    rated: Longs
    fans: Longs
    """Of people alone."""
    rating_sum: float
    end: int
    activity: Activity = field(default_factory=Activity)
    most_events: float = math.inf
    """A user with more is a bot."""
    bots: int = 0
    by_bots: Longs | int = 0
    """Each item's rows that are theirs."""

    @classmethod
    def of(cls, data: Interactions, most_events: float = math.inf) -> Totals:
        is_bot = bots(data, most_events)
        theirs = is_bot[data.user]
        rated, fans, by_bots = (
            np.bincount(data.item[rows], minlength=data.n_items)
            for rows in (data.rated, data.liked & ~theirs, theirs)
        )
        total = float(np.nansum(data.rating, dtype=np.float64))
        sums = data.counts()["users"], data.item_sizes, rated, fans, total
        return cls(*sums, data.end, Activity.of(data), most_events, int(is_bot.sum()), by_bots)

    @classmethod
    def read(cls, ratings: Path) -> Totals:
        return storage.load(ratings / _TOTALS, cls)

    def write(self, ratings: Path) -> None:
        storage.save(self, ratings / _TOTALS)

    def __add__(self, other: Totals) -> Totals:
        sums = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return replace(Totals(**sums), end=max(self.end, other.end), most_events=self.most_events)

    @property
    def popularity(self) -> Floats:
        return popularity_of(self.fans, self.sizes - self.by_bots)


@dataclass(frozen=True, eq=False)
class ItemCore(Stored):
    """A k-core by its items alone: its users are those who have enough of them."""

    tag = "spark.k-core"

    items: Bools
    min_user_ratings: int
    min_item_ratings: int
    ratings: int = 0
    users: int = 0

    def within(self, data: Interactions) -> Core:
        """Of one part."""
        held = np.concatenate([[0], np.cumsum(self.items[data.item])])
        users = np.diff(held[data.indptr]) >= self.min_user_ratings
        return Core(users, self.items, self.min_user_ratings, self.min_item_ratings, self.ratings)

    def summary(self) -> dict[str, int]:
        return {
            "ratings": self.ratings,
            "users": self.users,
            "items": int(self.items.sum()),
            "min_user_ratings": self.min_user_ratings,
            "min_item_ratings": self.min_item_ratings,
        }


@dataclass(frozen=True)
class Parts:
    """All the rows in a folder of parts, or those of a core, or a split's training rows."""

    cluster: Cluster
    folder: Path
    core: ItemCore | None = None
    split: Path | None = None
    most_events: float | None = None
    """Where bots are left out."""

    def __len__(self) -> int:
        return len(files.parts_of(self.folder / files.USERS))

    def read(self, part: int) -> Interactions:
        data = self.unselected(part)
        keep = self.holds(data)
        if self.split:
            return data.select_events(data.per_event(keep) & (self.assignment(part) == TRAIN))
        return data.select(keep)

    def holds(self, data: Interactions) -> Bools:
        """For each of a part's rows, whether it is among ours, the split apart."""
        keep = self.core.within(data).holds(data) if self.core else np.ones(len(data), bool)
        return keep & by_people(data, self.most_events) if self.most_events else keep

    def unselected(self, part: int) -> Interactions:
        return files.read_interactions(self.folder, part)

    def user_ids(self, part: int) -> pa.Array:
        table = files.read_table(files.parts_of(self.folder / files.USERS)[part])
        return table["id"].combine_chunks()

    def assignment(self, part: int) -> Assignment:
        assert self.split
        path = files.part_path(self.split, part) if self.split.is_dir() else self.split
        return files.read_table(path)["part"].to_numpy()

    def map(self, function: Callable[[int], Result]) -> list[Result]:
        """`function` is given each part's number."""
        return self.cluster.map(function, range(len(self)))

    def sum(
        self,
        function: Callable[[Interactions], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        read = self.light().read
        return self.cluster.reduce(lambda part: function(read(part)), range(len(self)), combine)

    def count(self) -> Totals:
        """Find who is a bot, and write the totals beside the ratings."""
        most = most_by_a_person(self.sum(lambda data: tally_of(events_by_user(data))))
        totals = self.sum(lambda data: Totals.of(data, most))
        totals.write(self.folder)
        return totals

    def of_people(self) -> Parts:
        whole = Totals.read(self.folder)
        return replace(self, most_events=whole.most_events if whole.bots else None)

    def light(self) -> Parts:
        """Without what it has remembered, which tasks need not carry."""
        return replace(self)

    @cached_property
    def totals(self) -> Totals:
        is_narrowed = self.core or self.split or self.most_events
        return self.sum(Totals.of) if is_narrowed else Totals.read(self.folder)

    @cached_property
    def first_users(self) -> Longs:
        """The code, in the whole data, of each part's first user; and then the number of users."""
        return np.cumsum([0, *files.users_by_part(self.folder)])
