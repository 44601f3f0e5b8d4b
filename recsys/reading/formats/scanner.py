"""Picks the wanted values out of lines of JSON or Python literals, and steps over the rest.

Nearly all of a review is text that is never used. Stepping over it builds no objects and holds no
lock, so parsing keeps up with inflating. Nothing is evaluated, and nothing recurses.
"""

from typing import Any

import numpy as np
from numba import types

from recsys.compute.parallel import kernel
from recsys.core.arrays import Bytes, Codes, Longs
from recsys.reading.formats.streams import LF

MAX_NESTING = 200
RECORD, BLANK, BROKEN, TOO_DEEP = 0, 1, -1, -2

BACKSLASH, COLON, COMMA, SPACE = b"\\:, "
OPEN_BRACE, CLOSE_BRACE, OPEN_BRACKET = b"{}["
UNICODE_PREFIX = ord("u")

WORD, OPENS, CLOSES, QUOTES = 1, 2, 3, 4
KINDS = np.zeros(256, np.uint8)
KINDS[list(b"0123456789+-.abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")] = WORD
KINDS[list(b"{[(")], KINDS[list(b"}])")], KINDS[list(b"\"'")] = OPENS, CLOSES, QUOTES

_memchr: Any = types.ExternalFunction("memchr", types.intp(types.intp, types.intc, types.intp))


@kernel
def _find(text: Bytes, byte: int, at: int, end: int) -> int:
    """The next place of this byte, or `end`."""
    start = np.intp(text.ctypes.data)
    found = _memchr(start + at, np.intc(byte), end - at)
    return found - start if found else end


@kernel
def _after_spaces(text: Bytes, at: int, end: int) -> int:
    while at < end and text[at] <= SPACE:
        at += 1
    return at


@kernel
def _after_string(text: Bytes, at: int, end: int) -> int:
    quote = text[at]
    while True:
        at = _find(text, quote, at + 1, end)
        if at == end:
            return BROKEN
        before = at - 1
        while text[before] == BACKSLASH:
            before -= 1
        if (at - before) & 1:
            return at + 1


@kernel
def _after_prefix(text: Bytes, at: int, end: int) -> int:
    """Python 2 wrote u'text'."""
    return at + (at + 1 < end and text[at] == UNICODE_PREFIX and KINDS[text[at + 1]] == QUOTES)


@kernel
def _after_value(text: Bytes, at: int, end: int) -> int:
    if KINDS[text[at]] == WORD:
        while at < end and KINDS[text[at]] == WORD:
            at += 1
        return at
    depth = 0
    while at < end:
        kind = KINDS[text[at]]
        if kind == QUOTES:
            at = _after_string(text, at, end)
            if at < 0:
                return BROKEN
        elif kind == OPENS:
            at, depth = at + 1, depth + 1
            if depth > MAX_NESTING:
                return TOO_DEEP
        elif depth == 0:
            return BROKEN
        else:
            at, depth = at + 1, depth - (kind == CLOSES)
        if depth == 0:
            return at
    return BROKEN


@kernel
def find_lines(text: Bytes, starts: Longs) -> int:
    """The number of lines. Fills in where they start, as far as there is room."""
    at = count = starts[0] = 0
    while at < len(text):
        at = _find(text, LF, at, len(text)) + 1
        count += 1
        if count < len(starts):
            starts[count] = at
    return count


@kernel
def scan(
    text: Bytes,
    starts: Longs,
    keys: Bytes,
    key_ends: Longs,
    n_keys: int,
    slots: Longs,
    spans: Codes,
    states: np.ndarray,
) -> int:
    """Notes each line's state, and in spans[slots[key], line] where that key's value lies.

    Keys that are new are added to `keys` while there is room. Returns the number of keys.
    """
    for line in range(len(starts) - 1):
        end = min(starts[line + 1], len(text))
        at = _after_spaces(text, starts[line], end)
        states[line] = BLANK if at == end else BROKEN
        if at == end or text[at] != OPEN_BRACE:
            continue
        key, keys_before = 0, n_keys
        at = _after_spaces(text, at + 1, end)
        while at < end and text[at] != CLOSE_BRACE:
            name = _after_prefix(text, at, end) + 1
            at = _after_string(text, name - 1, end) if KINDS[text[name - 1]] == QUOTES else BROKEN
            if at < 0:
                break
            length = at - 1 - name
            # Records tend to repeat their order, so the search starts after the last key found.
            for _ in range(n_keys):
                key = key if key < n_keys else 0
                first, same = key_ends[key], 0
                if key_ends[key + 1] - first == length:
                    while same < length and keys[first + same] == text[name + same]:
                        same += 1
                    if same == length:
                        break
                key += 1
            else:
                key = n_keys
                if n_keys + 1 < len(slots) and key_ends[key] + length <= len(keys):
                    for offset in range(length):
                        keys[key_ends[key] + offset] = text[name + offset]
                    key_ends[key + 1] = key_ends[key] + length
                    n_keys += 1

            at = _after_spaces(text, at, end)
            value = _after_prefix(text, _after_spaces(text, at + 1, end), end)
            at = _after_value(text, value, end) if value < end and text[at] == COLON else BROKEN
            if at < 0:
                break
            if slots[key] >= 0:
                spans[slots[key], line, 0], spans[slots[key], line, 1] = value, at
            key += 1
            at = _after_spaces(text, at, end)
            if at < end and text[at] == COMMA:
                at = _after_spaces(text, at + 1, end)
            elif at < end and text[at] != CLOSE_BRACE:
                at = BROKEN
                break

        if 0 <= at < end:
            at = _after_spaces(text, at + 1, end)
            if _after_spaces(text, at + (at < end and text[at] == COMMA), end) == end:
                states[line] = RECORD
                continue
        states[line] = TOO_DEEP if at == TOO_DEEP else BROKEN
        n_keys = keys_before
    return n_keys


@kernel
def one_record_a_line(text: Bytes, level: int, state: Longs) -> None:
    """Rewrites part of a JSON document in place as JSON lines, of the objects at one depth.

    Each record ends up followed by a line end, and all else outside records turns to spaces.
    `state` carries over to the next part.
    """
    depth, quote, escaped, inside, in_list, ended = state
    for at in range(len(text)):
        byte = text[at]
        was_inside, just_ended, ended = inside, ended, 0
        if quote:
            quote = 0 if byte == quote and not escaped else quote
            escaped = np.int64(byte == BACKSLASH and not escaped)
        elif KINDS[byte] == QUOTES:
            quote = np.int64(byte)
        elif KINDS[byte] == OPENS:
            if depth == level - 1:
                in_list = np.int64(byte == OPEN_BRACKET)
            if depth == level and byte == OPEN_BRACE and (in_list or level == 0):
                inside = 1
            depth += 1
        elif KINDS[byte] == CLOSES:
            depth -= 1
            if inside and depth == level:
                inside, ended = 0, 1
        if not (inside or was_inside):
            text[at] = LF if just_ended else SPACE
        elif byte == LF:
            text[at] = SPACE
    state[0], state[1], state[2] = depth, quote, escaped
    state[3], state[4], state[5] = inside, in_list, ended
