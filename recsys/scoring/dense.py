"""Scores that are dot products of user vectors and item vectors."""

from dataclasses import dataclass
from functools import cached_property
from threading import Lock

import numpy as np

from recsys.compute import simd
from recsys.compute.parallel import map_chunks, vector_kernel
from recsys.core.arrays import UNKNOWN, Bools, Codes, Floats
from recsys.data.history import History
from recsys.scoring.approximate import Clusters
from recsys.scoring.nearest import nearest_own
from recsys.scoring.products import Tiles
from recsys.scoring.scores import Lists

_WORTH_AN_INDEX = 250
_AHEAD, _FLOATS_IN_A_LINE = 8, 16


@dataclass(frozen=True)
class ItemVectors:
    """The item side, with what is derived from it. A scorer keeps one as a cached property."""

    vectors: Floats
    bias: Floats | None = None

    def scores(self, user_vectors: Floats, user_bias: Floats | None = None) -> "DenseScores":
        return DenseScores(np.ascontiguousarray(user_vectors, np.float32), self, user_bias)

    def similarity(self, items: Codes) -> "DenseScores":
        """Cosines."""
        return Cosines(self.unit.vectors[items], self.unit, None)

    def clusters(self, allowed: Bools, length: int) -> Clusters | None:
        """An approximate index, if one is worth having. The last one made is kept."""
        lock, kept = self._kept_clusters
        with lock:
            if (key := (allowed.tobytes(), length)) not in kept:
                kept.clear()
                kept[key] = Clusters.if_worthwhile(self.vectors, allowed, length)
            return kept[key]

    @cached_property
    def _kept_clusters(self) -> tuple[Lock, dict[tuple[bytes, int], Clusters | None]]:
        return Lock(), {}

    @cached_property
    def unit(self) -> "ItemVectors":
        return ItemVectors(self.directions)

    @cached_property
    def tiles(self) -> Tiles:
        return Tiles.of(np.ascontiguousarray(self.vectors, np.float32), self.bias)

    @cached_property
    def directions(self) -> Floats:
        """The vectors at length 1, as a `simd.table`."""
        directions = simd.padded(self.vectors)
        lengths = np.sqrt(np.einsum("ij,ij->i", directions, directions))
        directions /= np.maximum(lengths, 1e-18)[:, None]
        return directions


@dataclass(frozen=True)
class DenseScores:
    user_vectors: Floats
    items: ItemVectors
    user_bias: Floats | None

    def top(self, length: int, seen: History, allowed: Bools) -> Lists:
        """A zero vector, with no item biases to fall back on, prefers nothing and has no list."""
        lists = self.items.tiles.top(self.user_vectors, length, seen, allowed)
        if self.items.bias is None:
            blank = ~self.user_vectors.any(axis=1)
            lists.item[blank], lists.score[blank] = UNKNOWN, -np.inf
        if self.user_bias is not None:
            lists.score[:] += self.user_bias[:, None]
        return lists

    def at(self, user: Codes, item: Codes) -> Floats:
        """Here `user` may be in any order, and an UNKNOWN item has a zero vector and bias."""
        scores = np.empty(len(user), np.float32)
        vectors = self.user_vectors, self.items.vectors
        map_chunks(
            lambda a, b: _dots(*vectors, user[a:b], item[a:b], scores[a:b]), len(user), 1 << 16
        )
        if self.items.bias is not None:
            scores += np.where(item == UNKNOWN, 0, self.items.bias[item])
        return scores if self.user_bias is None else scores + self.user_bias[user]

    def because(self, history: History, items: Codes) -> Codes:
        """The item most like the listed one, among those that the user did not dislike."""
        return nearest_own(history, items, self.items.directions, lambda: self.items.unit.tiles)


class Cosines(DenseScores):
    def top(self, length: int, seen: History, allowed: Bools) -> Lists:
        """Approximate for many items of a large catalogue, where that is faster."""
        many = len(self.user_vectors) >= _WORTH_AN_INDEX
        if many and (clusters := self.items.clusters(allowed, length)):
            return clusters.top(self.user_vectors, length, seen, allowed)
        return super().top(length, seen, allowed)


@vector_kernel
def _dots(users: Floats, items: Floats, user: Codes, item: Codes, out: Floats) -> None:
    width = items.shape[1]
    for pair in range(len(user)):
        soon = item[min(pair + _AHEAD, len(user) - 1)] * width
        for line in range(soon, soon + width, _FLOATS_IN_A_LINE):
            simd.prefetch(items, line)
        total = np.float32(0)
        if item[pair] != UNKNOWN:
            for factor in range(users.shape[1]):
                total += users[user[pair], factor] * items[item[pair], factor]
        out[pair] = total
