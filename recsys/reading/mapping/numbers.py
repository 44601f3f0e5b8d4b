"""Ratings and quantities, as people write them."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.arrays import Bools, Doubles
from recsys.reading.formats.texts import as_text, flags, matching, single

UNREADABLE = np.inf
MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "\\n")
UNFILLED = ["", "0", "0000-00-00", "0000-00-00 00:00:00", *MISSING_WORDS]
"""What stands for the time or the amount of something that has not happened."""
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"

_THUMBS = dict.fromkeys(["true", "yes", "like", "up"], 1.0) | dict.fromkeys(
    ["false", "no", "dislike", "down"], 0.0
)
_DEAREST = 1e15
_THREE_PLACES = r"^-?[1-9]\d{0,2}[.,]\d{3}$"


class AmbiguousError(Exception):
    """A value can be read in two ways. The reader makes a question of it."""

    def __init__(self, text: str, *answers: dict[str, str]) -> None:
        super().__init__(text)
        self.answers = answers


def is_numeric(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(kind) for test in tests)


def are_missing(text: pa.StringArray) -> Bools:
    return flags(pc.is_in(pc.utf8_lower(text), pa.array([None, *MISSING_WORDS])))


def as_numbers(column: pa.Array, decimal: str | None, may_be_large: bool = False) -> Doubles:
    """NaN for an empty cell, and UNREADABLE for one that holds no number.

    Without `decimal`, each value shows its own mark. 1,234 does not, which matters only where
    numbers `may_be_large`.
    """
    column = single(column)
    if not is_numeric(column.type):
        column = as_text(column)
    if is_numeric(column.type) or decimal != ",":
        with suppress(pa.ArrowInvalid):
            column[:64].cast(pa.float64(), safe=False)  # a cast that fails throughout is slow
            return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    plain = matching(column, r"^-?\d+$" if decimal == "," else NUMBER)
    numbers = np.empty(len(column))
    numbers[plain] = column.filter(plain).cast(pa.float64()).to_numpy()
    odd = column.filter(~plain).fill_null("-").dictionary_encode()
    distinct = [_number(text, decimal, may_be_large) for text in odd.dictionary.to_pylist()]
    numbers[~plain] = np.array(distinct)[odd.indices.to_numpy()]
    return numbers


def as_prices(column: pa.Array, decimal: str | None) -> Doubles:
    """NaN where there is none, since a row is worth reading whatever its price says."""
    if not is_numeric(column.type):
        # Without the currency, and without a comma that parts thousands.
        column = pc.replace_substring_regex(
            as_text(column), r"^[\p{Sc}\pL\pZ]+|[\p{Sc}\pL\pZ]+$", ""
        )
        if decimal is None:
            column = pc.replace_substring_regex(column, r"^(\d+),(\d{3})$", r"\1\2")
    prices = np.abs(as_numbers(column, decimal))
    return np.where(prices < _DEAREST, prices, np.nan)


def are_negative(money: pa.Array) -> Bools:
    """As in -5, -$5, $-5, (5.00) or 5-."""
    if is_numeric(money.type):
        return as_numbers(money, None) < 0
    some, minus = r"[\d.,\pZ]*[1-9][\d.,\pZ]*", r"[-\x{2212}]"
    unit = r"([\p{Sc}\pZ]|\pL{2,3}\b)*"
    signed = rf"{minus}{unit}{some}([eE][-+]?\d+)?|\({unit}{some}{unit}\)|{some}{minus}"
    return matching(as_text(money), rf"^{unit}({signed}){unit}$")


def decimal_mark(texts: list[pa.StringArray], points_are_likely: bool) -> str | None:
    """The mark that these columns show, if the first has quantities such as 1.234."""
    if not (unclear := matching(texts[0], _THREE_PLACES)).any():
        return None
    cells = pa.concat_arrays(texts)
    for mark, other in (",.", ".,"):
        shown = rf"^-?(\d+[{mark}](\d\d?|\d{{4,}})|0[{mark}]\d+|\d+[{other}]\d{{3}}[{mark}]\d+)$"
        if matching(cells, rf"{shown}|^\d+([{other}]\d{{3}}){{2,}}$").any():
            return mark
    values = texts[0].filter(unclear)
    if not pc.any(pc.match_substring(values, ",")).as_py() and (
        points_are_likely or matching(cells, r"^\d+$").sum() == 0
    ):
        return "."
    raise _two_readings(values[0].as_py())


def _number(text: str, decimal: str | None, may_be_large: bool) -> float:
    text = unicodedata.normalize("NFKC", text[:100]).lower().replace("\N{MINUS SIGN}", "-")
    if text in MISSING_WORDS:
        return np.nan
    if text in _THUMBS:
        return _THUMBS[text]
    text = re.sub(r"( out of \d+)? stars?$|(?<=\d)[ '](?=\d{3}\b)", "", text)
    if may_be_large:  # accounts write a refund as (2) or as 2-
        text = re.sub(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", text)
    if decimal is None and may_be_large and re.match(_THREE_PLACES, text):
        raise _two_readings(text)
    marks = re.findall("[.,]", text)
    if decimal is None and marks:  # the last mark, unless it is repeated
        decimal = marks[-1] if marks.count(marks[-1]) == 1 else ".,".replace(marks[-1], "")
    thousands = "." if decimal == "," else ","
    if re.match(rf"-?\d{{1,3}}([{thousands}]\d{{3}})+(?!\d)", text):
        text = text.replace(thousands, "")
    text = text.replace(",", ".") if decimal == "," else text
    return float(text) if re.match(NUMBER, text) else UNREADABLE


def _two_readings(value: str) -> AmbiguousError:
    marks = ",." if "." in value else ".,"  # a thousand is the likelier
    text = f"{value!r} may be over a thousand, or a number with three decimals."
    return AmbiguousError(text, *({"decimal": mark} for mark in marks))
