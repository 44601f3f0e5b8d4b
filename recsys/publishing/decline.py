"""Whether the winners' quality has fallen from one run to another."""

from collections.abc import Iterator, Mapping
from math import hypot

from recsys.evaluation.evaluate import CHOICE_METRIC
from recsys.evaluation.gain import FEWEST_USERS, margin
from recsys.evaluation.leaderboard import Figure, Selection
from recsys.evaluation.measure import Z_95

METRICS = {"ranker": CHOICE_METRIC, "rating_model": "rmse"}
"""What each winner is judged by."""

# In standard errors. At two, one sound night in forty would be held by chance.
_BEYOND_NOISE = 3
# With very many users, a drop can be certain and still too small to matter.
_LEAST_DROP = {"ranker": 0.05, "rating_model": 0.02}


def quality_of(run: Selection) -> dict[str, Figure]:
    """Each winner's figure on validation, by its role."""
    found = {role: run.figure(getattr(run, role), "validation", METRICS[role]) for role in METRICS}
    return {role: figure for role, figure in found.items() if figure}


def declined(
    now: Mapping[str, Figure], before: Mapping[str, Figure], tolerance: float = 1
) -> Iterator[str]:
    """The roles whose figure is worse. At a `tolerance` of 1, it is enough to hold a release."""
    for role in (role for role in now if role in before):
        new, old = now[role], before[role]
        if min(new.users, old.users) < FEWEST_USERS:
            continue  # a few users give no standard error to go by
        noise = hypot(margin(new), margin(old)) / Z_95
        drop = old.value - new.value if role == "ranker" else new.value - old.value
        if drop > tolerance * max(_BEYOND_NOISE * noise, _LEAST_DROP[role] * old.value):
            yield role
