"""Whether a night's data carries on from an earlier night's.

A sound export is the last one with some rows added at its end, and perhaps some dropped from its
start. Each function here words one way of being something else.
"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

import numpy as np

from recsys.core.arrays import Bools
from recsys.data.rows import DAY, NO_TIME
from recsys.publishing.settings import PublishSettings
from recsys.publishing.sketch import Sample, Sketch, compared

_USUAL_PACE = 10  # times the rows a day so far; a busy sale stays under it
_STRAY_DATES = 0.01
_LEAST_OVERLAP = 0.25  # of a moving window with the one before


def breaks(
    new: Sketch, old: Sketch, peak: Mapping[str, int], settings: PublishSettings, now: float
) -> list[str]:
    """Each way in which `new` does not continue `old`.

    Args:
        peak: The largest that each size has been, so that small losses add up.
        now: Seconds since 1970.
    """
    lost = list(_shrinkage(new, old, peak, settings)) or list(_replaced_rows(new, old, settings))
    return [*lost, *_growth(new, old, settings, now), *_alterations(new, old, settings)]


def wrong_dates(
    new: Sketch, old: Sketch | None, settings: PublishSettings, now: float
) -> list[str]:
    """Whether the rows lie in the future, unless they already did, or too far in the past."""
    found = []
    ahead, before = (
        one.rows_after(now + 2 * DAY) / one.sizes["ratings"] if one else 0 for one in (new, old)
    )
    if ahead > before + _STRAY_DATES:
        last = _day(new.day_ends[-1])
        found.append(f"{ahead:.0%} of the ratings are dated in the future, up to {last}")
    if settings.max_age_days is None:
        return found
    if (newest := new.newest(now)) is None:
        found.append("publish.max_age_days is set, but no rating has a time in the past")
    elif (age := (now - newest) / DAY) > settings.max_age_days:
        found.append(
            f"the newest rating, of {_day(newest)}, is {age:,.1f} days old, and "
            f"publish.max_age_days is {settings.max_age_days:g}"
        )
    return found


def repeats(new: Sketch, suspect: Sketch, sound: Sketch) -> bool:
    """Whether `new` holds most of the rows by which `suspect` differs from `sound`."""
    rows, is_old, as_they_were = compared(suspect.rows, sound.rows)
    differs = ~is_old
    differs[is_old] = _differ(rows[is_old], as_they_were)
    rows, is_there, as_they_are = compared(rows[differs], new.rows)
    return bool(2 * np.count_nonzero(~_differ(rows[is_there], as_they_are)) > len(rows))


def share_changed(new: Sketch, old: Sketch) -> float:
    """Of the rows, those that are new or altered, or else those that are gone, if more."""

    def lacking(one: Sample, other: Sample) -> float:
        rows, is_there, as_they_are = compared(one, other)
        return 1 - np.count_nonzero(~_differ(rows[is_there], as_they_are)) / max(len(rows), 1)

    return float(max(lacking(new.rows, old.rows), lacking(old.rows, new.rows)))


def _shrinkage(
    new: Sketch, old: Sketch, peak: Mapping[str, int], settings: PublishSettings
) -> Iterator[str]:
    for what, size in new.sizes.items():
        for before, how in ((old.sizes, ""), (peak, ", over several releases")):
            if size < (1 - settings.max_shrink) * before.get(what, 0):
                yield f"the source shrank from {before[what]:,} {what} to {size:,}{how}"
                return


def _replaced_rows(new: Sketch, old: Sketch, settings: PublishSettings) -> Iterator[str]:
    rows, is_kept, _ = compared(old.rows, new.rows)
    gone = ~is_kept
    if len(new.day_ends) and _share(is_kept) >= _LEAST_OVERLAP:
        gone &= (rows["time"] >= new.day_ends[0]) | (rows["time"] == NO_TIME)  # not just aged out
    if _share(gone) <= settings.max_shrink:
        return
    users, items, swapped = (
        _share(compared(*pair)[1])
        for pair in ((old.users, new.users), (old.items, new.items), (old.users, new.items))
    )
    yield (
        f"{_share(gone):.0%} of the earlier ratings are gone, with {1 - users:.0%} of their users "
        f"and {1 - items:.0%} of their items"
        + ", as if user and item had changed places"
        * (swapped > max(users, 0.5))
    )


def _growth(new: Sketch, old: Sketch, settings: PublishSettings, now: float) -> Iterator[str]:
    before, size = old.sizes["ratings"], new.sizes["ratings"]
    most = settings.max_growth * before
    if size - before <= most:
        return
    grew = f"the source grew from {before:,} ratings to {size:,}"
    if (start := old.newest(now)) is None or new.newest(now) is None:
        yield grew
    elif size - before - (recent := new.rows_after(start)) > most:
        yield f"{grew}, and the added ones are not new"
    else:
        # Days with no rows do not count, or a pause or one stray date would set the pace.
        days, days_before = np.count_nonzero(new.day_ends > start) or 1, len(old.day_ends)
        if (pace := recent / days / (before / days_before)) > _USUAL_PACE:
            yield f"{grew}, at {pace:,.0f} times its usual pace"


def _alterations(new: Sketch, old: Sketch, settings: PublishSettings) -> Iterator[str]:
    rows, is_kept, now = compared(old.rows, new.rows)
    was = rows[is_kept]
    rated, timed = ~np.isnan(was["rating"]), was["time"] != NO_TIME
    # A pair that happens again has a later time, where there are times, and more events or units.
    more = (now["events"] > was["events"]) | (now["count"] > was["count"])
    again = more & ((now["time"] > was["time"]) | ~timed)
    titles, is_kept, holders = compared(old.titles, new.titles)
    changes = {
        "ratings have another value": (was["rating"] != now["rating"])[rated],
        "ratings have another time": ((abs(now["time"] - was["time"]) > DAY) & ~again)[timed],
        "ratings have another count": (now["count"] != was["count"]) & ~again,
        "titles belong to another item": titles[is_kept]["item"] != holders["item"],
    }
    for what, changed in changes.items():
        if _share(changed) > settings.max_change:
            yield f"{_share(changed):.0%} of the earlier {what}"
    # Where nearly all ratings were the top one already, few change when the rest become so.
    before, values = (np.unique(one[~np.isnan(one)]) for one in (was["rating"], new.rows["rating"]))
    if len(values) == 1 < len(before):
        yield f"every rating is now {values[0]:g}"


def _differ(one: Sample, other: Sample) -> Bools:
    same = np.isclose(one["rating"], other["rating"], equal_nan=True)
    return ~(same & (one["count"] == other["count"]) & (one["time"] == other["time"]))


def _share(flags: Bools) -> float:
    return float(np.count_nonzero(flags) / max(len(flags), 1))


def _day(time: int) -> str:
    return f"{datetime.fromtimestamp(int(time), UTC):%Y-%m-%d}"
