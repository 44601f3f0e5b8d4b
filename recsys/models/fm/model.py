"""A Bayesian factorisation machine (Freudenthaler, Schmidt-Thieme and Rendle 2011).

    z(u, i) = b_u + b_i + p_u . q_i + noise of variance 1 / (precision w_u w_i)
    (b_u, p_u) = A' x_u + offset_u        (b_i, q_i) = B' x_i + offset_i

The features x_u are the items that u rated, how many they are, and u's attributes; x_i are the
same for i. The rating is z itself (regression) or the level whose interval holds z (ordered
probit), plus the user's drift in time. All variances are sampled too, so nothing needs tuning.

In training, a rating's user and item are among each other's features. So they are in prediction,
which asks what the rating will be if it is given.

An unknown user is folded in from their rows. An item with no ratings has its attributes alone.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self

import numpy as np
from pydantic import Field

from recsys.compute.parallel import map_jobs, one_blas_thread
from recsys.data.interactions import Interactions
from recsys.errors import SettingsError
from recsys.models.base import Context, Epoch, ModelSettings, SearchSpace
from recsys.models.fm.chain import Chain, FmProblem
from recsys.models.fm.drift import Drift
from recsys.models.fm.features import next_share
from recsys.models.fm.link import LinearLink, Link, ProbitLink
from recsys.models.fm.posterior import Sample, merged, sample, truncated
from recsys.models.fm.scorer import FmScorer

_MOST_LEVELS = 32
_BURN_IN = 0.15
_FEWEST_SWEEPS = 80
# A sweep spends as long on a user or an item as on this many ratings.
_ROW_COST = 8
_CURVE_RATINGS = 5000


@dataclass(frozen=True)
class ResolvedSettings:
    """The settings, with those that were left open chosen for the data."""

    factors: int
    epochs: int
    chains: int
    rank: int


class FactorisationMachine(ModelSettings):
    """A Bayesian factorisation machine: the most accurate ratings, with nothing to tune."""

    name = "fm"
    predicts_ratings = True
    uses_attributes = True

    factors: int | None = Field(None, ge=1, le=255)
    """The length of each vector; by default 7, 15 or 31, to suit the data's size and density."""
    epochs: int | None = Field(None, ge=1)
    """Gibbs sweeps in each chain, where more never overfit; by default 80 to 200, by size."""
    chains: int | None = Field(None, ge=1, le=64)
    """Independent chains to average; by default two on small data and one on large."""
    brief: bool = False
    """By default, one chain of 80 sweeps. The night after a comparison sets it."""
    likelihood: Literal["auto", "regression", "probit"] = "auto"
    """Whether ratings are numbers or ordered levels; auto takes up to 32 values as levels."""
    drift: bool = True
    """Whether to learn how far a user's run of high or low ratings reaches in time."""
    samples: int = Field(12, ge=1, le=1000)
    """The most samples kept from a chain, each the average of a window of sweeps."""
    saved_factors: int | None = Field(None, ge=1, le=1024)
    """The length of the vectors that the samples are compressed to; by default 14 to 62."""

    def fit(self, data: Interactions, context: Context) -> FmScorer:
        plan, link = self.plan(data), self._link(data)
        attributes = (a and a.features() for a in (context.user_info, context.catalogue))
        problem = FmProblem.of(data, *attributes)
        users, items = problem.users.features, problem.items.features
        scorer_of = partial(
            FmScorer,
            link=link,
            item_share=next_share(items.sizes),
            usual_user_size=users.usual_size,
        )
        compressed = partial(
            truncated, rank=plan.rank, user_sizes=users.sizes, item_sizes=items.sizes
        )
        curve = _Curve(data, context)
        kept: list[Sample] = []
        done = count = 0
        with one_blas_thread():
            seeds = ([context.seed % 2**64, chain] for chain in range(plan.chains))
            chains = map_jobs(partial(Chain, problem, link, plan.factors), seeds)
            for sweeps, burning_in in _windows(plan.epochs, self.samples):
                drawn = map_jobs(partial(sample, sweeps=sweeps, burning_in=burning_in), chains)
                done, count = done + sweeps, count + (not burning_in)
                share = 1 / max(count, 1)
                shares = [1 - share] * len(kept) + [share / len(drawn)] * len(drawn)
                mean = compressed(merged([*kept, *drawn], shares))
                kept = [] if burning_in else [mean]
                del drawn
                curve.report(done, scorer_of(mean))
        scorer = scorer_of(mean)
        if not (self.drift and data.has_times):
            return scorer
        errors = data.rating - scorer.predict(data.history(), data.user, data.item, data.time)
        drift = Drift.fit(data, errors)
        return replace(scorer, drift=drift) if drift.matters else scorer

    def plan(self, data: Interactions) -> ResolvedSettings:
        rows = data.n_users + data.n_items
        dense = len(data) >= max(300_000, 20 * rows)
        # With the bias, these lengths fill whole SIMD registers.
        factors = self.factors or (31 if dense else 15 if rows < 2_000_000 else 7)
        work = len(data) + _ROW_COST * rows
        chains = self.chains or (2 if work < 600_000 and not self.brief else 1)
        sweeps = 0 if self.brief else min(250 * (work / 180_000) ** -0.27, 400)
        epochs = self.epochs or max(round(sweeps / chains), _FEWEST_SWEEPS)
        rank = self.saved_factors or (2 * factors if rows > 200_000 else max(62, 2 * factors))
        return ResolvedSettings(factors, epochs, chains, rank)

    def shortened(self) -> Self:
        if self.epochs or self.chains:
            return self
        return self.replace(brief=True, samples=min(self.samples, 4))

    def search_space(self, data: Interactions) -> SearchSpace:
        return {"likelihood": ("auto", "regression"), "factors": (7, 15, 31, 63)}

    def memory_needed(self, data: Interactions) -> int:
        plan, rows = self.plan(data), data.n_users + data.n_items
        columns = plan.chains * 7 * (plan.factors + 1) + 3 * plan.rank + 20
        return 4 * rows * columns + len(data) * (50 + 10 * plan.chains)

    def _link(self, data: Interactions) -> Link:
        if self.likelihood == "regression":
            return LinearLink.of(data.rating)
        levels = len(np.unique(data.rating))
        if self.likelihood == "probit" and levels > _MOST_LEVELS:
            raise SettingsError(
                f"fm: likelihood 'probit' takes at most {_MOST_LEVELS} distinct ratings, "
                f"and the data has {levels:,}. Use 'regression'."
            )
        return (ProbitLink if 1 < levels <= _MOST_LEVELS else LinearLink).of(data.rating)


def _windows(epochs: int, samples: int) -> list[tuple[int, bool]]:
    """The sweeps in each window, and whether it is burn-in."""
    burn_in = min(max(round(_BURN_IN * epochs), 20), epochs // 2)
    windows = [(len(part), True) for part in np.array_split(range(burn_in), 2)]
    samples = min(samples, -(-(epochs - burn_in) // 10))
    windows += [(len(part), False) for part in np.array_split(range(epochs - burn_in), samples)]
    return [window for window in windows if window[0]]


class _Curve:
    """Reports the RMSE, before drift, on an even spread of training and validation ratings."""

    def __init__(self, data: Interactions, context: Context) -> None:
        self._report = context.report
        self._probes = []
        for rows in filter(None, (data, context.validation)):
            some = slice(None, None, -(-len(rows) // _CURVE_RATINGS))
            users, user = np.unique(rows.user[some], return_inverse=True)
            pairs = data.history(users), user.astype(np.int32), rows.item[some].copy()
            self._probes.append((pairs, rows.time[some], rows.rating[some]))

    def report(self, epoch: int, scorer: FmScorer) -> None:
        train, *validation = (
            float(np.sqrt(np.mean((scorer.predict(*pairs, time) - rating) ** 2)))
            for pairs, time, rating in self._probes
        )
        self._report(Epoch(epoch, "rmse", train, *validation))
