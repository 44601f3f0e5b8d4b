"""What a restricted Boltzmann machine has learned, and the two ways of scoring with it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from recsys.compute.parallel import map_chunks
from recsys.core.arrays import Codes, Floats, Longs
from recsys.core.storage import Stored
from recsys.data.history import History
from recsys.models.base import Scorer
from recsys.models.common.factors import Penalty
from recsys.models.common.pairs import predict_by_users
from recsys.models.common.weights import strengths
from recsys.models.rbm import kernels
from recsys.models.rbm.levels import RatingLevels, normalised
from recsys.scoring.blocks import BlockScores
from recsys.scoring.dense import ItemVectors

_FOLD_IN_STEPS = 30
_USERS_AT_ONCE = 256


def hidden_means(
    weights: Floats, hidden_bias: Floats, tempering: float, places: sparse.csr_array
) -> Floats:
    """Cases x hidden units, from cases x visible units."""
    out = np.empty((places.shape[0], len(hidden_bias)), np.float32)
    rows = places.indices, places.data
    map_chunks(
        lambda a, b: kernels.infer_hidden(
            weights, hidden_bias, tempering, places.indptr[a:], *rows, out[a:b]
        ),
        len(out),
        256,
    )
    return out


@dataclass(frozen=True, eq=False)
class RbmSide(Stored):
    """Users or items. The last row is for an UNKNOWN one, where there may be such."""

    tag = "rbm.side"

    logits: Floats
    """For each level."""
    state: Floats
    """Cases x hidden units' means, or visible units x levels x hidden units' weights."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RbmScorer(Scorer):
    levels: RatingLevels
    items: RbmSide
    leaning_prior: float | None
    """None where users and items have no leanings."""
    epochs: int = 0

    def scores(self, history: History) -> BlockScores:
        def block(start: int, stop: int) -> Floats:
            users = self._users(history.take(np.arange(start, stop, dtype=np.int32)))
            logits = self._products(users.state)
            logits += users.logits.T[:, :, None]
            logits += self._item_logits[:, None, :]
            logits -= logits.max(axis=0)
            chances = np.exp(logits, out=logits)
            weighted = np.tensordot(np.arange(len(chances), dtype=np.float32), chances, 1)
            return self.levels.ratings(weighted / chances.sum(axis=0))

        def likeness(items: Codes) -> Floats:
            return self._directions[items] @ self._directions.T

        return BlockScores(block, history.matrix(strengths(history)), likeness)

    def predict(self, history: History, user: Codes, item: Codes, time: Longs) -> Floats:
        def rate(batch: History, user: Codes, item: Codes) -> Floats:
            return self.levels.ratings(self._expected(self._users(batch), user, item))

        return predict_by_users(rate, history, user, item, _USERS_AT_ONCE)

    def _leanings(self, places: sparse.csr_array) -> Floats:
        if self.leaning_prior is None:
            return np.zeros((places.shape[0], len(self.levels.shares)), np.float32)
        return self.levels.leanings_against(places, self._item_chances, self.leaning_prior)

    @cached_property
    def _item_chances(self) -> Floats:
        return normalised(np.exp(self.items.logits))

    @cached_property
    def _directions(self) -> Floats:
        states = self.items.state[:-1].reshape(len(self.items.state) - 1, -1)
        return ItemVectors(states - states.mean(axis=0)).directions

    @cached_property
    def _item_logits(self) -> Floats:
        return np.ascontiguousarray(self.items.logits[:-1].T)

    def _users(self, history: History) -> RbmSide:
        raise NotImplementedError

    def _products(self, users: Floats) -> Floats:
        """Levels x users x items: weights . hidden."""
        raise NotImplementedError

    def _expected(self, users: RbmSide, user: Codes, item: Codes) -> Floats:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class UserRbmScorer(RbmScorer):
    """Users are cases, so every user, new or not, is scored from their history."""

    tag = "rbm.by-users"

    hidden_bias: Floats
    tempering: float = 0.0

    def _users(self, history: History) -> RbmSide:
        places = self.levels.places(history)
        hidden = hidden_means(self.items.state, self.hidden_bias, self.tempering, places)
        return RbmSide(self._leanings(places), hidden)

    def _products(self, users: Floats) -> Floats:
        return users @ self.items.state[:-1].transpose(1, 2, 0)

    def _expected(self, users: RbmSide, user: Codes, item: Codes) -> Floats:
        return expected_places(self.items, users, item, user)


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemRbmScorer(RbmScorer):
    """Users are visible units, so a new user's weights have to be fitted."""

    tag = "rbm.by-items"

    users: RbmSide
    penalty: Penalty
    curve_penalty: float = 1.0

    def _users(self, history: History) -> RbmSide:
        logits, weights = self.users.logits[history.code], self.users.state[history.code]
        new = history.newcomers
        if len(new):
            rows = history.take(new)
            places = self.levels.places(rows)
            logits[new] = self._leanings(places)
            fitted = np.zeros_like(weights[new])
            given = self.items.state, self.items.logits, places.indptr, places.indices, places.data
            penalty = self.penalty.of(rows.user_sizes), np.float32(self.curve_penalty)
            kernels.fit_units(*given, logits[new], *penalty, _FOLD_IN_STEPS, fitted)
            weights[new] = fitted
        return RbmSide(logits, weights)

    def _products(self, users: Floats) -> Floats:
        return users.transpose(1, 0, 2) @ self.items.state[:-1].T

    def _expected(self, users: RbmSide, user: Codes, item: Codes) -> Floats:
        return expected_places(users, self.items, user, item)


def expected_places(units: RbmSide, cases: RbmSide, unit: Codes, case: Codes) -> Floats:
    out = np.empty(len(unit), np.float32)
    kernels.expected_places(units.state, units.logits, cases.logits, cases.state, unit, case, out)
    return out
