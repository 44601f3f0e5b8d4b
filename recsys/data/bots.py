"""Users with far more events than a person makes: crawlers, test accounts, all guests as one.

Nothing is learned from them, and no model is judged on them. They are served as any user whom a
model never saw, which costs time by their rows alone, and are not offered what they have.
"""

import numpy as np

from recsys.core.arrays import Bools, Longs
from recsys.data.interactions import Interactions

_MOST_BY_A_PERSON = 10_000
_TIMES_A_HEAVY_USER = 20
# A smaller part of all the events neither slows a run nor sways a model.
_HARMLESS_SHARE = 0.002


def bots(data: Interactions) -> Bools:
    """A flag for each user."""
    events = data.user_sizes
    if data.log is not None:
        events = np.diff(np.append(0, np.cumsum(data.log.size))[data.indptr])
    most = max(_MOST_BY_A_PERSON, _HARMLESS_SHARE * events.sum())
    if events.max(initial=0) > most:
        most = max(most, _TIMES_A_HEAVY_USER * of_a_heavy_user(events))
    return np.asarray(events > most)


def by_people(data: Interactions) -> Bools:
    """A flag for each row."""
    return np.repeat(~bots(data), data.user_sizes)


def of_a_heavy_user(counts: Longs) -> int:
    """From each user's count, one that only a twentieth of the users with any exceed."""
    return int(np.quantile(counts[counts > 0], 0.95, method="lower")) if counts.any() else 0
