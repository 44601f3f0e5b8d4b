"""Columns whose values say what became of a row: its kind, cancelled, or left out."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.arrays import Kinds
from recsys.data.events import Kind
from recsys.reading.formats.texts import as_text, flags
from recsys.reading.mapping.ids import as_id_text
from recsys.reading.mapping.names import YES, column_named, is_called, meanings, word
from recsys.reading.mapping.numbers import UNFILLED
from recsys.reading.mapping.survey import Survey
from recsys.reading.presets import EventsLayout
from recsys.reading.summary import listed

# What a mark can say, besides a Kind. One that has nothing to say gives Kind.PURCHASE.
STANDS, UNKNOWN_WORD, LEFT_OUT, CANCELLED = int(Kind.PURCHASE), -1, -2, -3
_MEANINGS = {kind.name.lower(): int(kind) for kind in Kind} | {"ignore": LEFT_OUT}
_MEANINGS |= {"completed": STANDS, "cancelled": CANCELLED, "refund": Kind.RETURN}
_MOST_WORDS = 30


@dataclass(frozen=True)
class Mark:
    column: str
    meanings: Mapping[str, int]
    otherwise: int = STANDS
    setting: str = ""
    """Where its values are declared: "events", "statuses", "keep", "drop" or "returned"."""
    is_id: bool = False
    were_floats: bool = False

    @property
    def tells_returns(self) -> bool:
        return self.setting in ("returned", "statuses")

    def of(self, table: pa.Table) -> Kinds:
        """Ids must match exactly; other cells match in any case, and 1.0 matches 1."""
        cells = as_id_text(table[self.column], self.were_floats).fill_null("").dictionary_encode()
        sides = [cells.dictionary, pa.array(self.meanings, pa.string())]
        if self.otherwise == UNKNOWN_WORD:
            sides = [pa.array(map(word, side.to_pylist()), pa.string()) for side in sides]
        elif not self.is_id:
            whole = r"^(-?\d+)\.0*$"
            sides = [pc.replace_substring_regex(pc.utf8_lower(one), whole, r"\1") for one in sides]
        at = pc.index_in(*sides).fill_null(-1).to_numpy()
        return np.array([*self.meanings.values(), self.otherwise], np.int8)[at][cells.indices]


def marks_of(
    survey: Survey,
    layout: EventsLayout,
    found: Mapping[str, str],
    free: list[str],
    were_floats: Mapping[str, bool],
) -> list[Mark]:
    """`free` are the columns with no role, and `were_floats` has a key for each column of ids."""
    marks = []

    def add(setting: str, rules: Mapping[str, list[str]] | None, these: int, others: int) -> None:
        for name, values in (rules or {}).items():
            if column := column_named(name, survey.table.columns) or found.get(name):
                in_any_case = layout.lowercase_users and column == found.get("user")
                ids = column in were_floats and not in_any_case, were_floats.get(column, False)
                marks.append(Mark(column, dict.fromkeys(values, these), others, setting, *ids))

    def add_words(column: str, setting: str) -> None:
        words = getattr(layout, setting).items()
        codes = {one: int(_MEANINGS[meaning]) for meaning, some in words for one in some}
        marks.append(Mark(column, codes, UNKNOWN_WORD, setting))

    add("keep", layout.keep, STANDS, LEFT_OUT)
    add("drop", layout.drop, LEFT_OUT, STANDS)
    returned = layout.returned_too if layout.returned is None else layout.returned
    add("returned", returned, CANCELLED, STANDS)
    if "event" in found:
        add_words(found["event"], "events")
    for column in free if layout.returned is None else ():
        if is_called(column, "order_status"):
            add_words(column, "statuses")
        elif is_called(column, "undone_flag"):
            add("returned", {column: YES}, CANCELLED, STANDS)
        elif is_called(column, "undone_at"):
            add("returned", {column: UNFILLED}, STANDS, CANCELLED)
    return marks


def ask_of_unknown_words(
    survey: Survey, layout: EventsLayout, marks: list[Mark], item: str | None
) -> None:
    """Rows that are left out, or have no item, may say what they like."""
    unknown = {mark.column: Counter[str]() for mark in marks if mark.otherwise == UNKNOWN_WORD}
    columns = list({mark.column for mark in marks} | ({item} if item else set()))
    for rows in survey.rows(columns) if unknown else ():
        said = [mark.of(rows) for mark in marks]
        counts = ~np.any([one == LEFT_OUT for one in said], axis=0)
        counts &= flags(as_text(rows[item]).is_valid()) if item else True
        for mark, own in zip(marks, said, strict=True):
            if (odd := counts & (own == UNKNOWN_WORD)).any():
                cells = as_text(rows[mark.column]).fill_null("").filter(odd)
                unknown[mark.column].update(cells.unique()[: _MOST_WORDS + 1].to_pylist())
    for mark in marks:
        if mark.otherwise == UNKNOWN_WORD and (values := list(unknown[mark.column])):
            _ask(survey, layout, mark, values)


def _ask(survey: Survey, layout: EventsLayout, mark: Mark, values: list[str]) -> None:
    is_event = mark.setting == "events"
    none = {"event": ""} if is_event else {"ignore": [mark.column]}
    text = f"{mark.column!r} has values that are not known: {listed(values)}."
    if len(values) > _MOST_WORDS:
        return survey.ask(text, none)
    known = getattr(layout, mark.setting)
    guess = guessed(values, known, mark.setting)
    return survey.ask(f"{text} Each is one of {', '.join(known)}.", {mark.setting: guess}, none)


def guessed(
    values: Iterable[str], known: Mapping[Any, list[str]], setting: str
) -> dict[str, list[str]]:
    """Of "events" or "statuses". Each unknown value goes with the longest word that it holds."""
    meaning_of = meanings(known, setting)
    declared = {word(one) for some in known.values() for one in some}
    guess: dict[str, list[str]] = {}
    for value in (value for value in values if word(value) not in declared):
        inside = [one for one in meaning_of if len(one.encode()) > 2 and one in word(value)]
        otherwise = "view" if setting == "events" else "completed"
        meaning = meaning_of[max(inside, key=len)] if inside else otherwise
        guess.setdefault(meaning, []).append(value)
    return guess
