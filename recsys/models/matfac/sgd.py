"""MatFac by stochastic gradient descent (Koren, Bell and Volinsky 2009):

    rating(u, i) = mean + b_u + b_i + p_u . q_i
    p_u += step (error q_i - penalty p_u), and likewise q_i, b_u and b_i

An unknown user is folded in from their ratings. An unknown item has no bias and no vector.
"""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from recsys.compute.least_squares import Unknowns
from recsys.compute.parallel import inlined, one_blas_thread, vector_kernel
from recsys.compute.simd import fma, four_dots, load, onward, prefetch, spread, store
from recsys.core.arrays import UNKNOWN, Codes, Floats, Longs
from recsys.data.interactions import Interactions
from recsys.models.base import Context, Range, SearchSpace
from recsys.models.common.factors import FactorScorer
from recsys.models.matfac.grid import Grid
from recsys.models.matfac.problem import MatFacProblem
from recsys.models.matfac.settings import MatFac

Single = np.float32

_DEFAULT_RATE = {"adaptive": 0.1, "fixed": 0.005}
# An adaptive step falls from `_HEADROOM` times the rate, but is held at the rate until it is under.
# It has halved after `_SETTLING` updates, and again after `_COOLING` epochs. Long early steps find
# the strong tastes quickly, and short late ones keep the weak dimensions from fitting noise.
_HEADROOM, _SETTLING, _COOLING = 4, 300, 1.5
# Epochs cool it to this share at most, so that an old fit can still be continued.
_COLDEST = 0.16
# A bias feels every error in full, so it starts at this share of the rate.
_BIAS_RATE = 0.4
# In stars. A factor this large has diverged.
_LONGEST = 30

# For each count of ratings up to four, a 1 for each that is there.
_WEIGHTS = np.tri(5, 4, -1, np.float32).ravel()


class MatFacSgd(MatFac):
    """Matrix factorisation, learning from one rating after another."""

    name = "matfac-sgd"
    start_length = 0.3

    step: Literal["adaptive", "fixed"] = "adaptive"
    """adaptive: each user's and item's step falls as it learns. fixed: it never changes."""
    learning_rate: float | None = Field(None, gt=0, le=1e6)
    """The first step, on a 1 to 5 scale; by default 0.1 if adaptive and 0.005 if fixed."""
    shrinkage: float = Field(0.75, gt=0, le=100)
    """Multiplies the penalties on vectors where they are unset, and so chosen to suit the data."""

    def fit(self, data: Interactions, context: Context) -> FactorScorer:
        problem = MatFacProblem(self, data, context)
        users, items, start = problem.users, problem.items, context.start
        grid, ratings = Grid.of(data), (data.item, problem.values)
        user_age = problem.epochs_before * (start.users != UNKNOWN) if start else 0
        item_age = problem.epochs_before * (start.items != UNKNOWN) if start else 0
        # With no biases the vectors carry the mean, and longer vectors need shorter steps.
        stiffness = max(abs(problem.level), 1)

        def epoch(number: int) -> float:
            user_rates = self._rates(users, data.user_sizes, user_age + number, stiffness)
            item_rates = self._rates(items, data.item_sizes, item_age + number, stiffness)
            sides = users.vectors, users.bias, user_rates, items.vectors, items.bias, item_rates
            loss = grid.sweep(
                lambda first, starts, stops: _descend(first, starts, stops, *ratings, *sides)
            )
            # The loss is summed on the way, so it misses what the very last steps did.
            overshot = number == self.epochs and not _within(users, _LONGEST * stiffness)
            return np.inf if overshot else loss

        remedy = f"Lower learning_rate from {self._rate:g}."
        with one_blas_thread():
            return problem.solve(epoch, remedy, fold_in=problem.suited)

    def search_space(self, data: Interactions) -> SearchSpace:
        return {
            "shrinkage": Range(0.4, 1.5),
            "learning_rate": Range(self._rate / 3, self._rate * 2),
            "factors": (16, 32, 64, 128),
        }

    @property
    def _rate(self) -> float:
        return self.learning_rate or _DEFAULT_RATE[self.step]

    def _rates(self, side: Unknowns, sizes: Longs, age: Longs | int, stiffness: float) -> Floats:
        """For each row in its `age`th epoch: the vector's step, the share that each rating
        shrinks it by, and the same two for the bias."""
        count = np.maximum(sizes, 1).astype(np.float32)
        step = np.full(len(sizes), self._rate, np.float32)
        bias_step = step
        if self.step == "adaptive":
            settled = 1 / (1 + count * np.float32((age - 0.5) / _SETTLING))
            cooled = np.maximum(1 / (1 + (age - 0.5) / _COOLING), _COLDEST, dtype=np.float32)
            bias_step = (step * settled * (_BIAS_RATE / stiffness)).astype(np.float32)
            step *= np.minimum(_HEADROOM * settled * cooled, 1) / stiffness
        rates = np.zeros((len(sizes), 4), np.float32)
        rates[:, 0], rates[:, 1] = step, np.minimum(step * side.penalty / count, 1)
        if self.biases:
            rates[:, 2] = bias_step
            rates[:, 3] = np.minimum(bias_step * side.bias_penalty / count, 1)
        return rates.ravel()


def _within(side: Unknowns, limit: float) -> bool:
    return bool(-limit < side.vectors.min() and side.vectors.max() < limit)


@vector_kernel
def _descend(
    first_user: int,
    starts: Longs,
    stops: Longs,
    item: Codes,
    value: Floats,
    users: Floats,
    user_bias: Floats,
    user_rates: Floats,
    items: Floats,
    item_bias: Floats,
    item_rates: Floats,
) -> float:
    """Learn from rows `starts[n]` to `stops[n]` of each user in a block; sum the squared errors.

    Up to four of a user's ratings make one step, which shares the loads of the user's vector.
    """
    zero, one = np.float32(0), np.float32(1)
    width, loss = items.shape[1], 0.0
    for n in range(len(starts)):
        # A block's rows are scattered runs, which the processor cannot foresee.
        soon = min(n + 2, len(starts) - 1)
        for ahead in (starts[soon], stops[soon] - 1):
            prefetch(item, ahead)
            prefetch(value, ahead)
        user, stop = first_user + n, stops[n]
        p, b, squares = user * width, user_bias[user], zero
        step, shrink, bias_step, bias_shrink = _four(user_rates, user)
        for row in range(starts[n], stop, 4):
            # Past the user's last rating, that rating is repeated with no weight.
            count = min(stop - row, 4)
            _, w1, w2, w3 = _four(_WEIGHTS, count)
            r0, r1 = np.uint64(row), np.uint64(min(row + 1, stop - 1))
            r2, r3 = np.uint64(min(row + 2, stop - 1)), np.uint64(row + count - 1)
            i0, i1 = np.uint32(item[r0]), np.uint32(item[r1])
            i2, i3 = np.uint32(item[r2]), np.uint32(item[r3])
            q0, q1, q2, q3 = i0 * width, i1 * width, i2 * width, i3 * width
            s0, s1, s2, s3 = four_dots(users, p, items, (q0, q1, q2, q3))
            e0, g0, k0 = _learn_bias(value[r0] - b, s0, one, i0, item_bias, item_rates)
            e1, g1, k1 = _learn_bias(value[r1] - b, s1, w1, i1, item_bias, item_rates)
            e2, g2, k2 = _learn_bias(value[r2] - b, s2, w2, i2, item_bias, item_rates)
            e3, g3, k3 = _learn_bias(value[r3] - b, s3, w3, i3, item_bias, item_rates)
            squares += e0 * e0 + e1 * e1 + e2 * e2 + e3 * e3
            b *= max(one - np.float32(count) * bias_shrink, zero)
            b += bias_step * (e0 + e1 + e2 + e3)
            keep = max(one - np.float32(count) * shrink, zero)
            k = 0
            while k < width:
                prefetch(users, p + width + k)
                own = load(users, p + k)
                moved = own * spread(keep)
                moved = fma(_nudge(items, q0 + k, k0, g0, own), spread(step * e0), moved)
                moved = fma(_nudge(items, q1 + k, k1, g1, own), spread(step * e1), moved)
                moved = fma(_nudge(items, q2 + k, k2, g2, own), spread(step * e2), moved)
                moved = fma(_nudge(items, q3 + k, k3, g3, own), spread(step * e3), moved)
                store(users, p + k, moved)
                k = onward(k)
        user_bias[user] = b
        loss += np.float64(squares)
    return loss


@inlined
def _four(table: Floats, row: int | np.uint32) -> tuple[Single, Single, Single, Single]:
    at = np.uint64(4 * row)
    return table[at], table[at + np.uint64(1)], table[at + np.uint64(2)], table[at + np.uint64(3)]


@inlined
def _learn_bias(
    aim: Single, product: Single, weight: Single, item: np.uint32, bias: Floats, rates: Floats
) -> tuple[Single, Single, Single]:
    """Move an item's bias. Returns the error, and its vector's move and the share to keep."""
    step, shrink, bias_step, bias_shrink = _four(rates, item)
    error = weight * (aim - bias[item] - product)
    bias[item] += bias_step * error - weight * bias_shrink * bias[item]
    return error, step * error, np.float32(1) - weight * shrink


@inlined
def _nudge(items: Floats, at: int, keep: Single, step: Single, towards: Any) -> Any:
    """Move some lanes of an item's vector, and return them as they were."""
    before = load(items, at)
    store(items, at, fma(towards, spread(step), before * spread(keep)))
    return before
