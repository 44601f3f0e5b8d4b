"""A restricted Boltzmann machine over observed ratings (Salakhutdinov, Mnih and Hinton 2007).

User-based, each user u is a case with binary hidden units h, and each item i that they rated is
a softmax unit over the levels k of the scale:

    P(h_j = 1 | ratings) = sigmoid(g_u (c_j + sum over rated i of W_ikj, at the level k given))
    P(v_i = k | h) = softmax over k of (a_uk + b_ik + sum over j of W_ikj h_j)
    rating(u, i) = the expected level, with h at its mean

The gain g falls as a case has more ratings. Without it a long history drives every hidden unit to 0
or 1, and the grades of its tastes are lost.

The leanings a and the start of b are shrunken counts of each level. Item-based, users and items
swap roles. The `scaled` form has two levels, the ends of the scale, which is the same as one
logistic unit holding the rating scaled to 0..1.

A new user is a new case, or (item-based) a new unit whose weights are fitted to their ratings. An
unknown item, or a user with no ratings, is rated by what is known of the other side.
"""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field
from scipy import sparse

from recsys.core.arrays import Floats
from recsys.data.interactions import Interactions
from recsys.models.base import Context, ModelSettings, Range, Scorer, SearchSpace
from recsys.models.common.factors import Penalty
from recsys.models.common.stopping import EpochLoop, run_epochs
from recsys.models.common.validation import held_out_rmse
from recsys.models.rbm.levels import RatingLevels
from recsys.models.rbm.machine import (
    ItemRbmScorer,
    RbmScorer,
    RbmSide,
    UserRbmScorer,
    hidden_means,
)
from recsys.models.rbm.training import Trainer

_MOST_EPOCHS = 40
# Users make the better visible units once they have enough ratings to learn their weights from.
_RATINGS_FOR_A_UNIT = 20
_MOST_UNITS = 200_000


class Rbm(ModelSettings):
    """A restricted Boltzmann machine, trained by contrastive divergence."""

    name = "rbm"
    predicts_ratings = True

    based_on: Literal["auto", "users", "items"] = "auto"
    """Whether users or items are the cases; auto takes items unless users are many and quiet."""
    visible: Literal["softmax", "scaled"] = "softmax"
    """A softmax over the levels for each rating, or one unit with the rating scaled to 0..1."""
    levels: int = Field(5, ge=2, le=101)
    """Evenly spaced levels of a softmax unit; a rating between two is shared between them."""
    factors: int = Field(64, ge=1, le=2048)
    """The number of hidden units."""
    epochs: int | None = Field(None, ge=1)
    """The most passes; by default 40 if validation can stop them, or else 5 to 40, by density."""
    learning_rate: float = Field(0.1, gt=0, le=10)
    """The size of each step."""
    regularization: float = Field(0.3, ge=0, le=1e6)
    """The weight decay of a visible unit, times the square root of its number of ratings."""
    curve_penalty: float = Field(3, ge=1, le=1e3)
    """Multiplies the decay of what is no straight line over the levels; 1 ignores their order."""
    tempering: float = Field(0.05, ge=0, le=1e3)
    """Divides the input from n ratings by sqrt(1 + tempering n), so that it does not saturate."""
    averaging: bool = True
    """Predict with a running average of the weights over the last few epochs."""
    gibbs_steps: int = Field(1, ge=1, le=100)
    """Steps of the chain for each update: the k of CD-k."""
    batch_size: int = Field(8192, ge=1)
    """About how many ratings one update uses; a case is never split."""
    leanings: bool = True
    """Start from how often each user and item has each level; off gives the plain machine."""
    leaning_regularization: float = Field(10, gt=0, le=1e6)
    """Shrinks those leanings as much as this many typical ratings would."""
    early_stopping: bool = True
    """Stop when the validation RMSE no longer falls, and keep the best epoch."""
    patience: int = Field(8, ge=1)
    """How many epochs with no gain on validation end the training."""

    def fit(self, data: Interactions, context: Context) -> RbmScorer:
        levels = RatingLevels.of(data, self._n_levels)
        by_user = levels.places(data)
        prior = self.leaning_regularization if self.leanings else None
        users, items = (np.zeros((n, self._n_levels), np.float32) for n in by_user.shape)
        if prior:
            users, items = levels.leanings(by_user, prior)
        users, items = _with_unknown(users), _with_unknown(items) + np.log(levels.shares)

        user_based = self._user_based(data)
        places = by_user if user_based else by_user.T.tocsr()
        penalty = Penalty(self.regularization, power=0.5)
        trainer = Trainer(
            places,
            *((users, items) if user_based else (items, users)),
            hidden=self.factors,
            batch_size=self.batch_size,
            gibbs_steps=self.gibbs_steps,
            learning_rate=self.learning_rate,
            penalty=penalty,
            curve_penalty=self.curve_penalty,
            tempering=self.tempering,
            averaging=self.averaging,
            seed=context.seed,
        )

        def scorer(weights: Floats) -> RbmScorer:
            if user_based:
                side, bias = RbmSide(items, weights), trainer.hidden_bias.copy()
                return UserRbmScorer(
                    levels=levels,
                    items=side,
                    leaning_prior=prior,
                    hidden_bias=bias,
                    tempering=self.tempering,
                )
            hidden = hidden_means(weights, trainer.hidden_bias, self.tempering, places)
            return ItemRbmScorer(
                levels=levels,
                items=RbmSide(items, np.vstack([hidden, hidden.mean(axis=0)])),
                leaning_prior=prior,
                users=RbmSide(users, weights),
                penalty=penalty,
                curve_penalty=self.curve_penalty,
            )

        held, history = context.validation, data.history()
        training = EpochLoop(
            self.name,
            advance=lambda epoch: levels.step * trainer.epoch(),
            snapshot=lambda: scorer(trainer.average.copy()),
            validate=None
            if held is None
            else lambda: held_out_rmse(scorer(trainer.average), history, held),
        )
        patience = self.patience if self.early_stopping else None
        most = _MOST_EPOCHS if patience and held is not None else _suited_epochs(places)
        best, epochs = run_epochs(training, context, self.epochs or most, patience=patience)
        return replace(best, epochs=epochs)

    def search_space(self, data: Interactions) -> SearchSpace:
        return {
            "regularization": Range(0.1, 1.5),
            "based_on": ("users", "items"),
            "learning_rate": Range(0.03, 0.3),
            "factors": Range(16, 200),
            "leaning_regularization": Range(2.0, 30.0),
        }

    def memory_needed(self, data: Interactions) -> int:
        sizes = data.n_items, data.n_users
        units, cases = sizes if self._user_based(data) else sizes[::-1]
        # The weights in training, their average, the best epoch's, and a copy to replace those.
        return 16 * (self.factors + 1) * (units * self._n_levels + cases) + 50 * len(data)

    def for_refit(self, fitted: Scorer) -> Self:
        assert isinstance(fitted, RbmScorer)
        side = "users" if isinstance(fitted, UserRbmScorer) else "items"
        return self.replace(epochs=fitted.epochs, based_on=side)

    def _user_based(self, data: Interactions) -> bool:
        if self.based_on == "auto":
            dense = len(data) >= _RATINGS_FOR_A_UNIT * data.n_users
            return data.n_users >= data.n_items and not (dense and data.n_users <= _MOST_UNITS)
        return self.based_on == "users"

    @property
    def _n_levels(self) -> int:
        return self.levels if self.visible == "softmax" else 2


def _suited_epochs(places: sparse.csr_array) -> int:
    """Near where validation stops: the larger the cases, the sooner the machine overfits."""
    return int(np.clip(round(95 * (places.shape[0] / places.nnz) ** 0.5), 5, _MOST_EPOCHS))


def _with_unknown(leanings: Floats) -> Floats:
    return np.pad(leanings, ((0, 1), (0, 0)))
