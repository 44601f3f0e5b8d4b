"""Times as seconds since 1970. One with no zone is in UTC, so that every machine agrees."""

import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.arrays import Longs
from recsys.data.rows import DAY, NO_TIME
from recsys.reading.formats.texts import (
    as_text,
    flags,
    matching,
    mostly,
    single,
    with_century,
    without_point,
)
from recsys.reading.mapping.numbers import (
    NUMBER,
    AmbiguousError,
    are_missing,
    as_numbers,
    is_numeric,
)
from recsys.reading.settings import SourceSettings

UNREADABLE = NO_TIME - 1
PLACEHOLDER = NO_TIME - 2
"""For a number below 0, which exports write where they have no time."""

_EARLIEST, _LATEST = -5_364_662_400, 7_258_118_400  # 1800 and 2200
_SPREADSHEET_1970 = 25_569
_SPREADSHEET_DAYS = (30_000, 60_000)  # 1982 to 2064; as seconds, all would be one day of 1970
_ORDERS = ("day-first", "month-first")
_MILLIONS = r"^\d{1,3}([,.\p{Zs}]\d{3}){2,}$"
_ANY_NUMBER = rf"{NUMBER}|^\d+,\d+$|{_MILLIONS}"
_YEAR_LAST = r"^(?P<a>\d\d?)(?P<mark>[-./ ]) ?(?P<b>\d\d?)[-./,] ?(?P<year>\d{4}|\d\d)\b"
_QUICK_TYPES = (pa.int64(), pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC"))
_PACKED = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d"
_DIGITS = {"%Y": r"(19|20)\d\d", "%y": r"\d\d", "%m": "(0[1-9]|1[0-2])"}
_DIGITS |= {"%d": r"(0[1-9]|[12]\d|3[01])", "%H": r"[0-2]\d", "%M": r"[0-5]\d", "%S": r"[0-5]\d"}
_SHORT_FORMATS = ["%Y%m", "%y%m%d", "%d%m%y", "%m%d%y", "%d%m%Y", "%m%d%Y"]
_SHORT_FORMATS += ["%y%m%d%H%M", "%y%m%d%H%M%S"]
# dateutil would fill in a missing part from today's date.
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WHOLE_DATE = (
    rf"^\d{{4}}\D\d\d?\D\d|^\d{{8}}T|(?i:\d\d?\w*\W+{_MONTH}|\b{_MONTH}\W+\d\d?\w*)\W.*\d\d"
)


@dataclass(frozen=True)
class TimeForm:
    """What must be decided for a whole column, since one value does not show it."""

    unit: str | None = None
    date_order: str | None = None
    date_format: str | None = None

    def __str__(self) -> str:
        return self.date_format or self.date_order or self.unit or ""


def time_form(sample: pa.Array, settings: SourceSettings, order: Callable[[], str]) -> TimeForm:
    """`order` is asked whether the day or the month comes first, if that matters."""
    given = TimeForm(settings.time_unit, settings.date_order, settings.date_format)
    if given.date_format or given.unit or pa.types.is_temporal(sample.type):
        return given
    text = without_point(as_text(sample).drop_null())
    for n_parts in range(4):  # 20240131, then with hours, minutes and seconds
        if mostly(matching(text, rf"{_PACKED}([0-5]\d){{{n_parts}}}$")):
            return TimeForm(date_format="%Y%m%d" + "%H%M%S"[: 2 * n_parts])
    numbers = as_numbers(text.filter(matching(text, _ANY_NUMBER)), None)
    if mostly((numbers > _SPREADSHEET_DAYS[0]) & (numbers < _SPREADSHEET_DAYS[1])):
        given = TimeForm("spreadsheet-days", given.date_order)
    if given.date_order or not matching(text, _YEAR_LAST).any():
        return given
    return TimeForm(given.unit, order())


def short_formats(text: pa.StringArray) -> list[str]:
    """The ways in which numbers such as 240131 are all dates, and no likely count of seconds."""
    text = without_point(text.drop_null())
    if matching(text, r"^1(\d{9}|\d{11})$").any():  # seconds since 2001
        return []

    def fits(form: str) -> bool:
        pattern = "^" + re.sub("%.", lambda code: _DIGITS[code[0]], form) + "$"
        share = matching(_padded(text, form), pattern).mean()
        return bool(share > 0.99 and matching(text, pattern).any())

    return list(filter(fits, _SHORT_FORMATS)) if mostly(matching(text, r"^\d{5,12}$")) else []


def _padded(text: pa.StringArray, form: str) -> pa.StringArray:
    """A date of digits alone loses its leading 0 where it is stored as a number."""
    if not re.fullmatch("(%[YymdHMS])+", form):
        return text
    width = len(form) + 2 * form.count("%Y")
    return pc.replace_substring_regex(without_point(text), rf"^(\d{{{width - 1}}})$", r"0\1")


def look_like_times(text: pa.StringArray) -> bool:
    short = pc.utf8_slice_codeunits(text.drop_null(), 0, 50)
    numbers = rf"^-?\d{{8,}}(\.\d*)?$|{_MILLIONS}"
    return bool(short_formats(short)) or mostly(
        matching(short, rf"{numbers}|{_YEAR_LAST}|{_WHOLE_DATE}") & ~matching(short, ".{50}")
    )


def same_days(one: pa.StringArray, other: pa.StringArray) -> bool:
    """Whether two columns tell the same times, to within a day."""

    def read(text: pa.StringArray, order: str) -> Longs:
        return as_times(text, time_form(text, SourceSettings(), lambda: order))

    both = flags(one.is_valid()) & flags(other.is_valid())
    pairs = ([read(text.filter(both)[:200], order) for text in (one, other)] for order in _ORDERS)
    return any(mostly((a > NO_TIME) & (np.abs(a.astype(float) - b) <= DAY)) for a, b in pairs)


def as_times(column: pa.Array, form: TimeForm) -> Longs:
    """NO_TIME for an empty cell, and UNREADABLE for one that holds no time from 1800 to 2200."""
    seconds = _seconds(single(column), form)
    if len(seconds) and seconds.min() >= _EARLIEST and seconds.max() < _LATEST:
        return seconds.astype(np.int64, copy=False)
    unknown = np.select([np.isnan(seconds), seconds == -np.inf], [NO_TIME, PLACEHOLDER], UNREADABLE)
    return np.where((seconds >= _EARLIEST) & (seconds < _LATEST), seconds, unknown).astype(np.int64)


def _seconds(column: pa.Array, form: TimeForm) -> np.ndarray:
    """Whole numbers; NaN where missing and infinite where unreadable."""
    if pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
        moments = column.to_numpy(zero_copy_only=False).astype("datetime64[s]")
        return np.where(np.isnat(moments), np.nan, moments.view(np.int64))
    if pa.types.is_integer(column.type) and not column.null_count and form == TimeForm():
        seconds = column.to_numpy()
        if len(seconds) and seconds.min() >= 0 and seconds.max() < _LATEST:
            return seconds
    if is_numeric(column.type) and not form.date_format:
        return _from_numbers(as_numbers(column, None), form.unit)
    text = as_text(column)
    for kind in () if form.date_format else _QUICK_TYPES:
        with suppress(pa.ArrowInvalid):
            text[:64].cast(kind)  # a cast that fails throughout is slow
            return _seconds(text.cast(kind), form)

    seconds = np.full(len(text), np.nan)
    dated = ~(are_missing(text) | matching(text, "^0000-00-00"))
    if not form.date_format:
        numbers = matching(text, _ANY_NUMBER)
        seconds[numbers] = _from_numbers(as_numbers(text.filter(numbers), None), form.unit)
        dated &= ~numbers
    if dated.any():
        dates = text.filter(dated).dictionary_encode()
        seconds[dated] = _from_dates(dates.dictionary, form)[dates.indices.to_numpy()]
    return seconds


def _from_numbers(numbers: np.ndarray, unit: str | None) -> np.ndarray:
    numbers = np.where(numbers < 0, -np.inf, numbers) if unit != "seconds" else numbers
    if unit == "spreadsheet-days":
        return np.rint((numbers - _SPREADSHEET_1970) * DAY)
    if unit == "milliseconds":
        return np.floor(numbers / 1000)
    for _ in () if unit else ("milli", "micro", "nano"):
        numbers = np.where(numbers >= 1e11, numbers / 1000, numbers)
    return np.floor(numbers)


def _from_dates(dates: pa.StringArray, form: TimeForm) -> np.ndarray:
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    seconds = np.full(len(dates), np.inf)
    left = np.arange(len(dates))
    if form.date_format:
        dates = _padded(dates, form.date_format)
    else:
        dates = _year_first(dates, form.date_order)
        left = left[matching(dates, _WHOLE_DATE) & flags(pc.less(pc.binary_length(dates), 80))]
    for wanted in [form.date_format] if form.date_format else ["ISO8601", None, "mixed"]:
        if not len(left):
            break
        values = dates.take(left).to_pandas()
        with warnings.catch_warnings(action="ignore"):
            # Reading each date in its own way ("mixed") is slow, so first try one way for all.
            pattern = wanted or guess_datetime_format(values[0]) or "mixed"
            if not wanted and pattern.startswith("%Y-%d"):
                continue
            try:
                times = pd.to_datetime(values, format=pattern, errors="coerce", utc=True)
            except ValueError as error:
                raise AmbiguousError(f"`date_format` cannot be used: {error}.") from None
        read = times.notna().to_numpy()
        seconds[left[read]] = _seconds(pa.array(times[read]), form)
        left = left[~read]
    return seconds


def _year_first(dates: pa.StringArray, order: str | None) -> pa.StringArray:
    """Left to itself, a date library swaps the day and month of whichever dates do not fit."""
    if not matching(dates, _YEAR_LAST).any():
        return dates
    month_day = r"\3-\1" if (order or date_order([dates])) == "day-first" else r"\1-\3"
    return with_century(pc.replace_substring_regex(dates, _YEAR_LAST, rf"<\4-{month_day}"), "^<")


def date_order(columns: Iterable[pa.StringArray]) -> str:
    example = None
    for text in columns:
        dates = text.filter(matching(text, _YEAR_LAST))
        parts = pc.extract_regex(dates, _YEAR_LAST)
        first, second = (parts.field(name).cast(pa.int64()).to_numpy() for name in "ab")
        # With a short year, 24/01/15 may as well begin with the year.
        long_year = matching(parts.field("year"), r"\d{4}")
        dotted = matching(parts.field("mark"), r"\.")
        day_first = ((first > 12) & (second <= 12) & (long_year | dotted)).sum()
        month_first = ((second > 12) & (first <= 12)).sum()
        if day_first > 100 * month_first or (len(dates) and dotted.all() and not month_first):
            return "day-first"
        if month_first > 100 * day_first:
            return "month-first"
        unclear = dates.filter((first != second) & (np.maximum(first, second) <= 12) | ~long_year)
        example = example or next(iter(unclear.to_pylist()), None)
        if day_first:
            example = example or dates[0].as_py()
            break
    if example is None:
        return "day-first"  # every date reads the same both ways
    raise AmbiguousError(
        f"the dates do not show whether the day or the month comes first in {example[:40]!r}.",
        *({"date_order": order} for order in _ORDERS),
    )
