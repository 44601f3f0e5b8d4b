"""Any column as clean text."""

import codecs
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.arrays import Bools
from recsys.core.batches import text_bytes

JOINER = "\x1f"
"""Stands between the values of a cell that held a list."""

_PADDING = " \t\r\n\0\xa0\u2007\u202f\u200b\u3000\ufeff"
_OR_CP1252 = "recsys.cp1252"


def _as_cp1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_OR_CP1252, _as_cp1252)


def decoded(raw: bytes) -> str:
    """UTF-8, with the bytes that are not UTF-8 taken as Windows-1252."""
    return raw.decode("utf-8", _OR_CP1252)


def single(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.StringArray:
    """With no spaces around the values, and null for the empty ones. 7 and 7.0 become "7"."""
    text = _strings(single(column))
    data, offsets = text_bytes(text)
    if len(data) and (data.min() <= ord(" ") or data.max() > ord("~")):
        text = pc.utf8_trim(text, _PADDING)
        _, offsets = text_bytes(text)
    empty = offsets[1:] == offsets[:-1]
    if np.count_nonzero(empty) > text.null_count:
        text = pc.if_else(empty, pa.scalar(None, pa.string()), text)
    return text


def tidy(text: pa.StringArray) -> pa.StringArray:
    """On one line, with no control characters, and with accents joined to their letters."""
    odd = matching(text, r"[^ -~]|  ")
    spaced = pc.replace_substring_regex(text.filter(odd), r"(\x1b\[[\d;]*m|[\p{Cc}\p{Zs}])+", " ")
    return as_text(pc.replace_with_mask(text, odd, pc.utf8_normalize(spaced, "NFC")))


def flags(column: pa.BooleanArray) -> Bools:
    return column.fill_null(False).to_numpy(zero_copy_only=False)


def matching(text: pa.Array, pattern: str) -> Bools:
    return flags(pc.match_substring_regex(text, pattern))


def mostly(fits: Bools) -> bool:
    """Real columns have slips, so nine in ten are enough to show what one holds."""
    return bool(len(fits) and fits.mean() >= 0.9)


def _strings(column: pa.Array) -> pa.StringArray:
    kind = column.type
    if pa.types.is_binary(kind) and text_bytes(column)[0].max(initial=0) < 128:
        return column.view(pa.string())  # a cast would check each value by itself
    if pa.types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column), None, column)
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        digits = pc.if_else(whole, column, None).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.coalesce(digits, column.cast(pa.string()))
    if pa.types.is_decimal(kind):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0*$", "")
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        values = _strings(single(column.values)).fill_null("")
        lists = type(column).from_arrays(column.offsets, values)
        return pc.binary_join(lists, JOINER)
    if not isinstance(kind, pa.BaseExtensionType):
        try:
            return column.cast(pa.string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass
    return values_as_text(column.to_pylist())


def values_as_text(values: Iterable[object]) -> pa.StringArray:
    return pa.array([value_as_text(value) for value in values], pa.string())


def value_as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list | tuple | dict):
        parts = value.values() if isinstance(value, dict) else value
        return JOINER.join(filter(None, map(value_as_text, parts)))
    if isinstance(value, bytes):
        return decoded(value)
    return "" if value is None else str(value)


def without_point(text: pa.StringArray) -> pa.StringArray:
    """pandas writes 2024.0 in a column that has gaps."""
    return pc.replace_substring_regex(text, r"^(\d+)\.0+$", r"\1")


def with_century(dates: pa.StringArray, start: str) -> pa.StringArray:
    """Of dates that have their year after `start`, a pattern that is taken off."""
    for year, century in ((r"([7-9]\d-)", "19"), (r"(\d\d-)", "20"), ("()", "")):
        dates = pc.replace_substring_regex(dates, start + year, rf"{century}\1")
    return dates
