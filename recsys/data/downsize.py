"""The iterated k-core: drop users and items with too few ratings until none is left to drop."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
from pydantic import Field

from recsys.compute.parallel import kernel, map_chunks
from recsys.core.arrays import Bools, Codes, Longs
from recsys.core.section import Section
from recsys.core.storage import Stored
from recsys.data.interactions import Interactions
from recsys.errors import SettingsError

# Up to this many ratings, training on all of them is quick, and gives the best lists.
_KEEP_ALL_UP_TO = 1_000_000
_USUAL_MINIMUMS = (5, 3, 2)
_LEAST_SHARE_KEPT = 0.25
# Of users and items together. A model with a vector for each takes memory by their number.
MOST_VECTORS = 1_500_000


class _Counted(Protocol):
    @property
    def ratings(self) -> int: ...


Kept = TypeVar("Kept", bound=_Counted)


class DownsizeSettings(Section):
    """Which users and items the models are compared on. Everyone gets a list all the same."""

    min_ratings: int | None = Field(None, ge=1)
    """The fewest ratings that a user and an item must have. By default 1 up to a million
    ratings, and above that the first of 5, 3 and 2 that keeps a quarter of them. On one machine
    it doubles while over 1.5 million users and items are left."""
    min_user_ratings: int | None = Field(None, ge=1)
    """Overrides min_ratings for users."""
    min_item_ratings: int | None = Field(None, ge=1)
    """Overrides min_ratings for items."""
    take_back: bool = True
    """The final fit takes back what was dropped, where the size allows."""


@dataclass(frozen=True, eq=False)
class Core(Stored):
    tag = "k-core"

    users: Bools
    items: Bools
    min_user_ratings: int
    min_item_ratings: int
    ratings: int

    def holds(self, data: Interactions) -> Bools:
        """Whether each row is in the core."""
        assert (len(self.users), len(self.items)) == (data.n_users, data.n_items)
        held = np.empty(len(data), bool)
        rows = data.item, self.items, held
        map_chunks(
            lambda a, b: _mark(data.indptr[a:], self.users[a:b], *rows), data.n_users, 1 << 14
        )
        return held

    def summary(self) -> dict[str, int]:
        return {
            "ratings": self.ratings,
            "users": int(self.users.sum()),
            "items": int(self.items.sum()),
            "min_user_ratings": self.min_user_ratings,
            "min_item_ratings": self.min_item_ratings,
        }


def downsize(data: Interactions, settings: DownsizeSettings) -> Core:
    """Unless a minimum is set, it doubles while the core is too wide for one machine."""
    core = suited_core(settings, len(data), partial(k_core, data))
    is_set = settings.min_ratings or settings.min_user_ratings or settings.min_item_ratings
    while not is_set and core.users.sum() + core.items.sum() > MOST_VECTORS:
        narrower = k_core(data, 2 * core.min_user_ratings, 2 * core.min_item_ratings)
        if narrower.ratings < _LEAST_SHARE_KEPT * len(data):
            break
        core = narrower
    return core


def suited_core(settings: DownsizeSettings, size: int, core_of: Callable[[int, int], Kept]) -> Kept:
    """`core_of` finds the core of `size` ratings, given the minimums for users and for items."""
    for_users = settings.min_user_ratings or settings.min_ratings
    for_items = settings.min_item_ratings or settings.min_ratings
    if for_users is None and for_items is None:
        for minimum in _USUAL_MINIMUMS if size > _KEEP_ALL_UP_TO else ():
            core = core_of(minimum, minimum)
            if core.ratings >= _LEAST_SHARE_KEPT * size:
                return core
    core = core_of(for_users or 1, for_items or 1)
    if not core.ratings:
        raise SettingsError(_too_high(core_of, for_users or 1, for_items or 1))
    return core


def k_core(data: Interactions, min_user_ratings: int, min_item_ratings: int) -> Core:
    users, items = np.ones(data.n_users, bool), np.ones(data.n_items, bool)
    sizes = data.item_sizes.astype(np.int32)
    minimums = min(min_user_ratings, len(data) + 1), min(min_item_ratings, len(data) + 1)
    while _peel(data.indptr, data.item, *minimums, users, items, sizes):
        pass
    return Core(users, items, min_user_ratings, min_item_ratings, int(sizes[items].sum()))


def _too_high(core_of: Callable[[int, int], Kept], for_users: int, for_items: int) -> str:
    works, fails = 1, max(for_users, for_items)
    while fails - works > 1:
        middle = (works + fails) // 2
        if core_of(min(for_users, middle), min(for_items, middle)).ratings:
            works = middle
        else:
            fails = middle
    if for_users == for_items:
        return (
            f"a minimum of {for_users} ratings for each user and item leaves nothing. "
            f"The largest that works is {works}: use --min-ratings {works} or less."
        )
    return (
        f"minimums of {for_users} ratings a user and {for_items} an item leave nothing. The "
        f"largest that work are min_user_ratings = {min(for_users, works)} and "
        f"min_item_ratings = {min(for_items, works)}."
    )


@kernel
def _peel(
    indptr: Longs,
    item: Codes,
    min_user: int,
    min_item: int,
    users: Bools,
    items: Bools,
    item_sizes: Codes,
) -> bool:
    """One round of dropping. Whether another is needed."""
    for code in range(len(items)):
        items[code] = item_sizes[code] >= min_item
    again = False
    for user in range(len(users)):
        if not users[user]:
            continue
        # Counting stops at the minimum, so a round costs little more than one step a user.
        size, row = 0, indptr[user]
        while size < min_user and row < indptr[user + 1]:
            size += items[item[row]]
            row += 1
        if size < min_user:
            users[user] = False
            for row in range(indptr[user], indptr[user + 1]):
                item_sizes[item[row]] -= 1
                if item_sizes[item[row]] == min_item - 1:
                    items[item[row]], again = False, True
    return again


@kernel
def _mark(indptr: Longs, users: Bools, item: Codes, items: Bools, held: Bools) -> None:
    for user in range(len(users)):
        kept = users[user]
        for row in range(np.uint64(indptr[user]), np.uint64(indptr[user + 1])):
            held[row] = kept & items[np.uint32(item[row])]
