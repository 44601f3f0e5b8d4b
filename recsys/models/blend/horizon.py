"""How much of a user's future one list has to serve."""

from typing import Literal

import numpy as np

from recsys.data.rows import DAY, NO_TIME, Rows
from recsys.data.visits import distinct_later, visit_times

Horizon = Literal["visit", "weeks"]

_MOST_VISITS_A_DAY = 2


def horizon_of(rows: Rows) -> Horizon:
    """A night's list meets one visit, unless people make many in a day, as when they rate films."""
    times = visit_times(rows)
    events, times = rows.unmerged.select(times != NO_TIME), times[times != NO_TIME]
    visits, days = (distinct_later(events, key)[1] for key in (times, times // DAY))
    several = visits > 1
    is_sitting = visits[several] >= _MOST_VISITS_A_DAY * days[several]
    return "visit" if several.any() and np.mean(is_sitting) < 0.5 else "weeks"
