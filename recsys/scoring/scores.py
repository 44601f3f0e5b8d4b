"""What a scorer returns: users x items scores that are never laid out whole."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from recsys.core.arrays import UNKNOWN, Bools, Codes, Floats
from recsys.data.history import History


@dataclass(frozen=True)
class Lists:
    """Users x places, best first; equal scores go to the lower code. UNKNOWN pads a short list."""

    item: Codes
    score: Floats

    @classmethod
    def empty(cls, n_users: int, length: int) -> Lists:
        shape = (n_users, length)
        return cls(np.full(shape, UNKNOWN, np.int32), np.full(shape, -np.inf, np.float32))

    def pairs(self) -> tuple[Codes, Codes]:
        """The user (a position in the batch) and the item of each filled place, in order."""
        filled = self.item != UNKNOWN
        users = np.arange(len(filled), dtype=np.int32)[:, None]
        return np.broadcast_to(users, filled.shape)[filled], self.item[filled]

    def matrix(self, n_items: int) -> sparse.csr_array:
        """Users x items, holding the listed items' scores."""
        shape = len(self.item), n_items
        return sparse.csr_array((self.score[self.item != UNKNOWN], self.pairs()), shape)


class Scores(Protocol):
    def top(self, length: int, seen: History, allowed: Bools) -> Lists:
        """Each user's best items among those `allowed` (one flag an item) and not `seen`."""

    def at(self, user: Codes, item: Codes) -> Floats:
        """The scores of these pairs, where `user` ascends. NaN where there is no score."""

    def because(self, history: History, items: Codes) -> Codes:
        """For users x places of items, the user's own item that counted most, or UNKNOWN."""


@dataclass(frozen=True)
class RecodedScores:
    """A model's scores, in its caller's codes."""

    own: Scores
    items: Codes
    """The caller's code for each of the model's items. They ascend."""
    item_code: Codes
    """The reverse of `items`."""
    reasons: Callable[[History], History]
    """The rows of a history that may be reasons, in the model's codes."""

    def top(self, length: int, seen: History, allowed: Bools) -> Lists:
        own_seen = seen.recoded(seen.code, seen.items_in(self.item_code), len(self.items))
        is_alike = len(self.items) == len(allowed) or allowed.all()  # far quicker than to gather
        own_allowed = allowed[: len(self.items)] if is_alike else allowed.take(self.items)
        lists = self.own.top(length, own_seen, own_allowed)
        return Lists(self._callers(lists.item), lists.score)

    def at(self, user: Codes, item: Codes) -> Floats:
        own_item = self.item_code[item]
        known = own_item != UNKNOWN
        scores = np.full(len(item), np.nan, np.float32)
        scores[known] = self.own.at(user[known], own_item[known])
        return scores

    def because(self, history: History, items: Codes) -> Codes:
        return self._callers(self.own.because(self.reasons(history), self.item_code[items]))

    def _callers(self, own_items: Codes) -> Codes:
        return np.where(own_items == UNKNOWN, UNKNOWN, self.items[own_items])
