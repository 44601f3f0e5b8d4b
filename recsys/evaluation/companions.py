"""Judging `bought_together` on the latest orders, which it has not seen."""

from __future__ import annotations

import numpy as np
from pydantic import BaseModel

from recsys.data.interactions import Interactions
from recsys.evaluation.gain import FEWEST_USERS
from recsys.evaluation.leaderboard import Figure
from recsys.evaluation.measure import Measure
from recsys.models.companions import Companions, Orders, split_orders


class CompanionMetrics(BaseModel):
    """The nDCG with which one item's list finds the rest of its order. `users` counts orders."""

    ours: Figure
    counts: Figure
    """Of the items that most often shared an order with it."""
    gain: Figure
    popularity_bias: tuple[float, float]
    """Of ours and of the counts. Best-sellers are easy hits, and tell a customer nothing."""

    def sentence(self) -> str:
        return (
            f"On {self.ours.users:,} held-out orders, bought-together lists have an nDCG of "
            f"{self.ours.value:.3f}, and plain counts of shared orders {self.counts.value:.3f}. "
            f"A listed item is in {self.popularity_bias[0]:.1%} of all orders; by counts, which "
            f"favour best-sellers, in {self.popularity_bias[1]:.1%}."
        )


def evaluate_companions(data: Interactions, k: int) -> CompanionMetrics | None:
    """None if there are too few orders to judge by."""
    earlier, later = split_orders(Orders.of(data).lines)
    if later.shape[0] < FEWEST_USERS:
        return None
    models = Companions.fit(earlier), Companions(earlier, half_life=None)
    ours, counts = (Measure(model.ndcg(later, k), np.ones(later.shape[0])) for model in models)
    own, theirs = ours.estimate(), counts.estimate()
    assert own and theirs
    gain = Figure.of(ours.minus(counts), signed=True)
    return CompanionMetrics(
        ours=Figure.of(own),
        counts=Figure.of(theirs),
        gain=gain,
        popularity_bias=(models[0].popularity_bias(k), models[1].popularity_bias(k)),
    )
