"""Users with far more events than a person makes: crawlers, test accounts, all guests as one.

Nothing is learned from them, and no model is judged on them. They are served as any user whom a
model never saw, which costs time by their rows alone, and are not offered what they have.
"""

import numpy as np

from recsys.core.arrays import Bools, Longs
from recsys.data.interactions import Interactions
from recsys.data.tally import Tally

_MOST_BY_A_PERSON = 10_000
_TIMES_A_HEAVY_USER = 20
# A smaller part of all the events neither slows a run nor sways a model.
_HARMLESS_SHARE = 0.002


def bots(data: Interactions, most: float | None = None) -> Bools:
    """A flag for each user. `most` is `most_by_a_person` of the whole, where this is a part."""
    events = events_by_user(data)
    if most is None:
        is_suspect = events.max(initial=0) > _MOST_BY_A_PERSON
        most = most_by_a_person(tally_of(events)) if is_suspect else _MOST_BY_A_PERSON
    return np.asarray(events > most)


def by_people(data: Interactions, most: float | None = None) -> Bools:
    """A flag for each row."""
    return np.repeat(~bots(data, most), data.user_sizes)


def events_by_user(data: Interactions) -> Longs:
    if data.log is None:
        return data.user_sizes
    return np.diff(np.append(0, np.cumsum(data.log.size))[data.indptr])


def tally_of(counts: Longs) -> Tally:
    """From each user's count, of the users with any."""
    return Tally(*np.unique(counts[counts > 0], return_counts=True))


def most_by_a_person(events: Tally) -> float:
    harmless = _HARMLESS_SHARE * float(events.values @ events.counts)
    return max(_MOST_BY_A_PERSON, harmless, _TIMES_A_HEAVY_USER * of_a_heavy_user(events))


def of_a_heavy_user(counts: Tally) -> int:
    """The count that only a twentieth of the users exceed."""
    return int(counts.at(int(0.95 * (counts.total - 1)))) if counts.total else 0
