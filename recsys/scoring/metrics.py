"""Ranking metrics as plain functions that return a value for each user."""

from collections.abc import Callable

import numpy as np

from recsys.core.arrays import Bools, Codes, Doubles, Longs
from recsys.data.rows import Rows
from recsys.scoring.top_n import mark_held

Metric = Callable[[Bools, Longs], Doubles]
"""From users x places of hits, and the number of items that each user wants."""


def hits(items: Codes, wanted: Rows) -> Bools:
    """For users x places of items, whether each is among that user's wanted rows."""
    assert len(items) <= wanted.n_users
    found = np.empty(items.shape, bool)
    mark_held(wanted.indptr, wanted.item, np.require(items, np.int32, ["C", "W"]), found)
    return found


def among(rows: Rows, others: Rows) -> Bools:
    """Whether each row's item is also among that user's `others`."""
    ours, theirs = (one.user.astype(np.int64) * rows.n_items + one.item for one in (rows, others))
    return np.append(theirs, -1)[np.searchsorted(theirs, ours)] == ours


def ndcg(hit: Bools, n_wanted: Longs) -> Doubles:
    discount = 1 / np.log2(np.arange(hit.shape[1]) + 2)
    ideal = np.cumsum(discount)[np.minimum(n_wanted, hit.shape[1]) - 1]
    return (hit * discount).sum(axis=1) / ideal


def recall(hit: Bools, n_wanted: Longs) -> Doubles:
    return hit.sum(axis=1) / n_wanted


def precision(hit: Bools, n_wanted: Longs) -> Doubles:
    return hit.mean(axis=1)


def average_precision(hit: Bools, n_wanted: Longs) -> Doubles:
    precision_at_hits = hit * np.cumsum(hit, axis=1) / np.arange(1, hit.shape[1] + 1)
    return precision_at_hits.sum(axis=1) / np.minimum(n_wanted, hit.shape[1])


def hit_rate(hit: Bools, n_wanted: Longs) -> Doubles:
    return np.minimum(hit.sum(axis=1, dtype=np.float64), 1)


RANKING_METRICS = {
    "ndcg": ndcg,
    "recall": recall,
    "precision": precision,
    "map": average_precision,
    "hit_rate": hit_rate,
}
