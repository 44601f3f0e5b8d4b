"""A user's visits: the events of one order or session, or else of one moment."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recsys.core.arrays import UNKNOWN, Codes, Longs
from recsys.data.log import PURCHASE, RETURN
from recsys.data.rows import Rows


@dataclass(frozen=True, eq=False)
class Baskets:
    """What each order held."""

    items: sparse.csr_array
    """Orders x items, with a 1 for each item however many were bought."""
    user: Codes
    time: Longs


def baskets(rows: Rows) -> Baskets:
    """Of the orders that the data names, less what was sent back or disliked.

    Where nothing is bought, they are its sessions' events of the strongest kind.
    """
    if rows.log is None or not len(rows.log.order):
        nothing = sparse.csr_array((0, rows.n_items), dtype=np.float32)
        return Baskets(nothing, np.empty(0, np.int32), np.empty(0, np.int64))
    events, flat = rows.log.columns(), rows.unmerged
    keep = (events["order"] != UNKNOWN) & rows.per_event(rows.kept)
    keep &= events.get("kind", PURCHASE) == rows.log.strongest
    keys = flat.user[keep].astype(np.int64) << 32 | events["order"][keep]
    _, first, order = np.unique(keys, return_index=True, return_inverse=True)
    cells = order.astype(np.int32), flat.item[keep]
    items = sparse.csr_array((np.ones(len(order), np.float32), cells), (len(first), rows.n_items))
    items.data[:] = 1
    return Baskets(items, flat.user[keep][first], flat.time[keep][first])


def orders(rows: Rows) -> Longs | None:
    """For each event, the position of its order's first event, or else its own. None if no orders.

    Where one session is all that is known of a user, only its purchases hold together. Otherwise
    none of an anonymous visitor's clicks could be held out.
    """
    if rows.log is None or not len(rows.log.order):
        return None
    events, flat = rows.log.columns(), rows.unmerged
    order, position = events["order"].astype(np.int64), np.arange(len(flat))
    if "kind" in events:
        differs = order != order[flat.indptr[flat.user]]
        has_one = np.bincount(flat.user, differs, flat.n_users) == 0
        order[has_one[flat.user] & ~np.isin(events["kind"], (PURCHASE, RETURN))] = UNKNOWN
    by_order = flat.sorted_by(order)
    starts = _starts(flat, order[by_order]) | (order[by_order] == UNKNOWN)
    position[by_order] = np.minimum.reduceat(by_order, np.flatnonzero(starts))[starts.cumsum() - 1]
    return position


def visit_times(rows: Rows) -> Longs:
    """For each event, when its visit began."""
    time = rows.unmerged.time
    if (order := orders(rows)) is None:
        return time
    began = time.copy()
    np.minimum.at(began, order, time)
    return began[order]


def distinct_later(rows: Rows, key: Longs) -> tuple[Codes, Longs]:
    """For each row, how many of its user's distinct keys are greater; and each user's number."""
    order = rows.sorted_by(key)
    so_far = np.append(0, np.cumsum(_starts(rows, key[order])))
    later = np.empty(len(rows), np.int32)
    later[order] = so_far[rows.indptr[1:]][rows.user] - so_far[1:]
    return later, np.diff(so_far[rows.indptr])


def _starts(rows: Rows, sorted_key: Longs) -> np.ndarray:
    starts = np.ones(len(rows), bool)
    starts[1:] = (sorted_key[1:] != sorted_key[:-1]) | (rows.user[1:] != rows.user[:-1])
    return starts
