"""What a shop's tables say of whether an item is on sale: its status, and its stock."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.arrays import Bools, Doubles
from recsys.reading.formats.texts import flags, matching, mostly
from recsys.reading.mapping.ids import as_id_text
from recsys.reading.mapping.names import NO, YES, column_named, is_called, meanings, word
from recsys.reading.mapping.numbers import UNFILLED, UNREADABLE, are_missing, as_numbers
from recsys.reading.mapping.survey import MOST_COLUMNS, Survey
from recsys.reading.presets import ItemsLayout
from recsys.reading.questions import Answer
from recsys.reading.summary import listed

_FEW_WORDS = 4

Columns = Mapping[str, pa.StringArray]


def status_columns(survey: Survey, layout: ItemsLayout) -> list[str]:
    """`published` is one only where it holds flags or statuses, and no dates."""
    if layout.status is not None:
        return [survey.column(name, "status") for name in layout.status]

    def is_status(column: str) -> bool:
        if not (is_called(column, "on_sale_flag") or is_called(column, "off_sale_flag")):
            return is_called(column, "item_status") or is_called(column, "off_sale_at")
        cells = survey.values(column, anywhere=True).unique()
        is_known = _numbers(layout, cells[:100], "status") != UNREADABLE
        return bool(is_known.any()) and not matching(cells, r"\d{3}").any()

    usual = list(filter(is_status, survey.table.columns))
    taken = {*usual, *(column_named(one, survey.table.columns) for one in layout.quantity or ())}
    others = (one for one in survey.table.columns[:MOST_COLUMNS] if one not in taken)
    if doubtful := [
        one for one in others if not is_called(one, "maybe_stock") and _tells(survey, layout, one)
    ]:
        text = f"{listed(doubtful)} may say which items are on sale."
        answer: Answer = {"status": usual + doubtful}
        survey.ask(text, answer | _foreign(survey, doubtful), {"status": usual})
    return usual


def _foreign(survey: Survey, columns: list[str]) -> Answer:
    """The setting that declares the words of other languages in these columns."""
    known, statuses = meanings(None, "availability"), dict[str, list[str]]()
    for column in columns:
        for plain, cell in survey.words(column).items():
            if plain in known:
                statuses.setdefault(known[plain], []).append(cell)
    return {"statuses": statuses} if statuses else {}


def _tells(survey: Survey, layout: ItemsLayout, column: str) -> bool:
    """Whether, under any name, it has words both for what is on sale and for what is not."""
    known = meanings(layout.statuses, "availability")
    if is_called(column, "maybe_status"):
        known |= dict.fromkeys(YES, "on_sale") | dict.fromkeys(NO, "off_sale")
    return {known.get(one) for one in survey.words(column)} >= {"on_sale", "off_sale"}


def are_unpublished(survey: Survey, layout: ItemsLayout, statuses: Columns) -> pa.BooleanArray:
    """By any of these columns; null where they are all empty."""
    said = np.array([_amounts(survey, layout, one, statuses[one], "status") for one in statuses])
    return pa.array((said == 0).any(0), mask=np.isnan(said).all(0))


def stock_columns(survey: Survey, layout: ItemsLayout, used: set[str]) -> list[str]:
    """`used` have other roles. If none has a usual name, any that may be stock is asked of."""
    free = [one for one in survey.table.columns if one not in used]
    if layout.not_locations is not None and layout.quantity is None:
        others = {column_named(name, free) for name in layout.not_locations}
        return [one for one in free if one not in others]
    if layout.quantity is not None:
        is_absent = not any(column_named(one, free) for one in layout.quantity)
        if layout.presets and layout.quantity and is_absent:
            text = (
                "it holds no stock: the quantities are in the export of the inventory. Name that "
                "as the allowed items. To allow all that is on sale here,"
            )
            survey.ask(text, {"quantity": []})
            return []
        return [survey.column(name, "quantity") for name in layout.quantity]
    if usual := [one for one in free if is_called(one, "stock")]:
        return usual

    def may_be_stock(column: str) -> bool:
        if is_called(column, "maybe_stock") and _tells(survey, layout, column):
            return True
        if is_called(column, "not_stock") or is_called(column, "money"):
            return False
        if is_called(column, "maybe_stock"):
            return bool(len(survey.values(column)))
        is_other = is_called(column, "other_number") or _tells(survey, layout, column)
        numbers = _numbers(layout, survey.values(column), "quantity")
        has_few_words = len(survey.words(column, _FEW_WORDS)) > 1
        may_be_flag = has_few_words and not is_called(column, "describing")
        return not is_other and (may_be_flag or mostly(numbers != UNREADABLE))

    doubtful = list(filter(may_be_stock, free[:MOST_COLUMNS]))
    if doubtful:
        read = {one: _numbers(layout, survey.values(one), "quantity") for one in doubtful}
        readable = [one for one in doubtful if mostly(read[one] != UNREADABLE)]
        likely = [one for one in doubtful if is_called(one, "maybe_stock")]
        answer: Answer = {"quantity": (likely := likely or (readable or doubtful)[:1])}
        cells = survey.values(likely[0]).filter(read[likely[0]] == UNREADABLE).to_pylist()
        if likely[0] not in readable and 1 < len(words := Counter(cells)) <= _FEW_WORDS:
            commonest, *rarer = (one for one, _ in words.most_common())
            answer["statuses"] = {"on_sale": [commonest], "off_sale": rarer}
        survey.ask(f"{listed(doubtful)} may hold the stock.", answer, {"quantity": []})
    return []


def are_out_of_stock(
    survey: Survey, layout: ItemsLayout, stock: list[str], cells: Columns
) -> Bools:
    """Declared columns are places, and one with stock will do. An empty cell is not tracked."""
    amounts = np.array([_amounts(survey, layout, one, cells[one], "quantity") for one in stock])
    out = np.asarray((amounts <= 0).any(0))
    if layout.quantity is not None or layout.not_locations is not None:
        out &= ~(amounts > 0).any(0)
    if layout.tracker:
        out &= flags(cells[survey.column(layout.tracker, "tracker")].is_valid())
    for name, values in layout.backorder.items():
        if column := column_named(name, list(cells)):
            out &= ~flags(pc.is_in(pc.utf8_lower(cells[column]), pc.utf8_lower(pa.array(values))))
    return out


def _amounts(
    survey: Survey, layout: ItemsLayout, column: str, cells: pa.StringArray, setting: str
) -> Doubles:
    """Above 0 for what is on sale, and NaN for an empty cell. Unknown values are asked of."""
    if is_called(column, "off_sale_at"):
        is_empty = pc.is_in(pc.utf8_lower(cells.fill_null("")), pa.array(UNFILLED))
        return np.where(flags(is_empty), np.nan, 0)
    distinct = as_id_text(cells).fill_null("-").dictionary_encode()
    amounts = _numbers(layout, distinct.dictionary, setting, is_called(column, "off_sale_flag"))
    if unknown := distinct.dictionary.filter(amounts == UNREADABLE).to_pylist():
        text = f"{column!r} has values that are not known: {listed(unknown)}."
        answers = [{"statuses": {"off_sale": unknown}}, {"statuses": {"on_sale": unknown}}]
        # What most items have is likely to mean that they are on sale.
        answers = answers[:: -1 if (amounts == UNREADABLE)[distinct.indices].mean() > 0.5 else 1]
        survey.ask(text, *answers * (len(unknown) <= 30), {setting: []})
    return amounts[distinct.indices]


def _numbers(
    layout: ItemsLayout, text: pa.StringArray, setting: str, inverted: bool = False
) -> Doubles:
    numbers = np.where(are_missing(text), np.nan, UNREADABLE)
    if setting == "quantity":  # the sign is the same by either decimal mark
        bare = pc.replace_substring_regex(text, r"^([\d.,]+) ?(\+|\pL+\.?)$", r"\1")
        numbers = np.fmin(*(as_numbers(bare, mark, may_be_large=True) for mark in ".,"))
    known = dict.fromkeys(YES, not inverted) | dict.fromkeys(NO, inverted)
    statuses = (layout.statuses or {}).items()
    known |= {word(one): name == "on_sale" for name, some in statuses for one in some}
    for at in np.flatnonzero(numbers == UNREADABLE):
        numbers[at] = known.get(word(text[at].as_py()), UNREADABLE)
    return numbers
