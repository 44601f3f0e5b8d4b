"""Keeping what continued weights have learned from out of the rows that judge them."""

import numpy as np

from recsys.data.interactions import Interactions
from recsys.data.rows import NO_TIME
from recsys.data.split import TRAIN, VALIDATION, Parts, Split, event_hashes
from recsys.data.visits import visit_times


def following(split: Split, before: Split) -> Split:
    """`split`, but no event is held out further than it was `before`, in data of other codes.

    As a user's rows come and go, a split moves some from training to validation or test, where a
    model that continues would know the answers.
    """
    old, new = (event_hashes(one.data, 0) for one in (before, split))
    order = np.lexsort((before.parts, old))
    at = order[np.minimum(np.searchsorted(old[order], new), len(old) - 1)]
    earlier = np.where(old[at] == new, before.parts[at], split.parts)
    if split.method in ("random", "rows"):
        # What chance held out stays so, or the held-out share would dwindle.
        return Split(split.data, split.method, earlier)
    return Split(split.data, split.method, _in_order(split.data, np.minimum(earlier, split.parts)))


def _in_order(data: Interactions, parts: Parts) -> Parts:
    """What came before a user's training rows is trained on too, as when an item is rated anew."""
    user, time = data.unmerged.user, visit_times(data)
    for part in (VALIDATION, TRAIN):
        until, within = np.full(data.n_users, NO_TIME), parts <= part
        np.maximum.at(until, user[within], time[within])
        parts[~within & (time <= until[user])] = part
    return parts
