"""The questions on a table of events: a role that is missing, a column that would be left out and
could change what the rows mean, and a result that is absurd."""

import re
from collections.abc import Iterable
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.reading.formats.table import text_table
from recsys.reading.formats.texts import JOINER, flags, matching, mostly, single
from recsys.reading.mapping.marks import guessed
from recsys.reading.mapping.names import NO, USUAL, YES, fits, is_called, meanings, usual_for
from recsys.reading.mapping.numbers import UNFILLED, AmbiguousError, are_negative, as_numbers
from recsys.reading.mapping.survey import Survey
from recsys.reading.mapping.times import look_like_times, same_days
from recsys.reading.presets import EventsLayout
from recsys.reading.questions import Answer, toml
from recsys.reading.summary import listed

_SMALL = r"(?i)^(-?\d\d?([.,]\d+)?|na|nan|\?|true|false)$"
_ENOUGH_USERS, _MOST_STEPS, _CHUNKS_FOR_STEPS = 3, 30, 4
ONE_ROW_EACH = "Write it with a row for each user and item, as pandas' `melt` and `explode` do."
MATRIX = f"it looks like a matrix, with a column for each item. {ONE_ROW_EACH}"


def ask_for_ids(survey: Survey, found: dict[str, str], missing: list[str], free: list[str]) -> None:
    """The likeliest columns are put in `found`, so that the other questions can be asked too."""
    columns = list(survey.table.columns)
    if "item" in missing and "rating" not in found and is_matrix(survey):
        survey.ask(MATRIX)
        survey.stop_if_asked()
    for role in missing:
        text = f"there is no {role} column among {listed(columns)}, read as {survey.table.form}."
        if role == "user" and "order" in found:
            text += " If the users are in a file of orders, name both files, or their folder."
        if role == "item" and "order" in found:
            text += " If the items are in a file of order lines, name both files, or their folder."
        others = [USUAL["hints"][one] for one in ("user", "item", "order") if one != role]
        ids = [one for one in free if one not in found.values() and _may_be_ids(survey, one)]
        ids.sort(key=lambda one: (not _hints(one, role), any(fits(one, hint) for hint in others)))
        survey.ask(text, *({role: one} for one in ids[:3]))
        found |= {role: ids[0]} if ids else {}


def ask_of_unused(
    survey: Survey,
    layout: EventsLayout,
    found: dict[str, str],
    unused: Iterable[str],
    has_returns: bool,
) -> None:
    """A flag, words such as `cancelled` or `view`, times, or numbers that may be ratings."""
    roles = USUAL["roles"]["events"].keys() - {"timestamp"}
    settled = [role for role in roles if role in found or getattr(layout, role) == ""]
    for column in unused:
        values = survey.values(column, anywhere=survey.thorough and may_matter(column))
        words = survey.words(column)
        if not len(values) or any(usual_for(role, "events", [column]) for role in settled):
            continue
        if is_called(column, "maybe_parent"):
            if layout.parent is None and words.keys() != {"0"}:
                ask_of_parent(survey, column)
        elif words and words.keys() <= {*YES, *NO} and not is_called(column, "telling_number"):
            _ask_of_flag(survey, column, words, found)
        elif not has_returns and (empty := _unless_undone(survey, column)):
            text = f"{column!r} is filled on some rows, which may be cancelled or sent back."
            survey.ask(text, {"keep": {column: empty}}, {"ignore": [column]})
        elif look_like_times(values):
            if layout.timestamp is None:
                _ask_of_time(survey, column, found.get("timestamp", ""))
        else:
            are_words = _ask_of_words(survey, layout, column, found)
            if not are_words and layout.rating is None:
                _ask_of_numbers(survey, column, found)


def _unless_undone(survey: Survey, column: str) -> list[str]:
    """What a column such as `return_date` holds on the rows that stand, if only some do."""
    if not is_called(column, "undoing"):
        return []
    cells = survey.cells(column).fill_null("").unique().to_pylist()
    empty = [one for one in cells if one.lower() in UNFILLED or re.fullmatch(r"0[.,]0+", one)]
    is_filled_later = cells == [""]
    return sorted({"", *empty}) if empty and (len(empty) < len(cells) or is_filled_later) else []


def money_columns(layout: EventsLayout, found: dict[str, str], free: list[str]) -> list[str]:
    """Those in which a number below 0 raises a question, as it may be all that shows a refund."""
    if layout.refunds is not None or layout.returned is not None or layout.complete:
        return []
    named = (one for one in free if is_called(one, "paid") and not is_called(one, "not_paid"))
    return list(dict.fromkeys(filter(None, (found.get("price"), *named))))


def doubt_of_money(column: str) -> AmbiguousError:
    text = f"{column!r} is below 0 on some rows, which may be refunds."
    return AmbiguousError(text, {"refunds": column}, {"refunds": ""})


def ask_of_money(survey: Survey, money: list[str], found: dict[str, str]) -> None:
    """By the first rows. The others are judged as they are read."""
    are_sales = ~are_negative(survey.cells(found["count"])) if "count" in found else True
    for column in money:
        if (are_negative(survey.cells(column)) & are_sales).any():
            doubt = doubt_of_money(column)
            return survey.ask(str(doubt), *doubt.answers)
    return None


def ask_of_parent(survey: Survey, column: str) -> None:
    text = f"{column!r} may name the product of a variant, or something else, such as a category."
    survey.ask(text, {"parent": ""}, {"parent": column})


def may_matter(column: str) -> bool:
    """Whether a name alone is reason to look at a column that the first rows leave empty."""
    names = ("order_status", "undoing", "maybe_event", "telling_flag")
    return any(is_called(column, name) for name in names) or any(
        fits(column, tier) for tiers in USUAL["roles"]["events"].values() for tier in tiers
    )


def ask_of_items(survey: Survey, layout: EventsLayout, found: dict[str, str]) -> None:
    """Several ids in a cell, or stars in place of ids."""
    cells = survey.values(column := found["item"])
    for separator in "|;, /+" if layout.item_separator is None else ():
        if example := _several_ids(cells.unique(), separator, fits(column, ".*s")):
            text = f"a cell of {column!r} may hold several items, as {listed([example])}."
            survey.ask(text, {"item_separator": separator}, {"item_separator": ""})
            return
    enough = len(cells) >= (20 if survey.table.has_names else 6) and len(cells.unique()) > 2
    is_open = enough and "rating" not in found and layout.item is None and not layout.columns
    stars = r"^[0-5]([.,][05])?$" if survey.table.has_names else r"^(\d|10)([.,][05])?$"
    if is_open and matching(cells, stars).all():
        survey.ask(
            f"the items would be {listed(sorted(cells.unique().to_pylist()))}, which look like "
            "ratings. If the rows stand in a block under each item or user, write that id on "
            f"every row. If these are the items, set `input.item = {toml(column)}`."
        )


def _several_ids(cells: pa.StringArray, separator: str, is_plural: bool) -> str | None:
    """One of these distinct cells, if their parts look like ids, as the words of titles do not."""
    several = cells.filter(pc.match_substring(cells, separator))
    lists = pc.split_pattern(several, separator)
    parts, firsts = pc.utf8_trim_whitespace(lists.flatten()), pc.list_element(lists, 0)
    later = pc.utf8_trim_whitespace(pc.list_slice(lists, 1).flatten())
    are_mixed = separator != " " and flags(pc.is_in(later, firsts)).sum() > 0.3 * len(later)
    are_codes = separator in ", " and mostly(matching(parts, r"\d"))
    are_ids = separator in "|;" or is_plural or are_mixed or are_codes
    are_common = len(several) > max(1, 0.05 * len(cells))
    are_known = mostly(flags(pc.is_in(parts, cells))) and (are_ids or separator != " ")
    return several[0].as_py() if are_known or (are_ids and are_common) else None


def _hints(column: str, role: str) -> bool:
    return fits(column, USUAL["hints"][role])


def _may_be_ids(survey: Survey, column: str) -> bool:
    values = survey.values(column)
    is_measure = mostly(
        matching(values, r"^-?\d+[.,]\d*[1-9]\d*$|^\d{4}-\d\d-\d\d|^\d\d?[./]\d\d?[./]\d")
    )
    return bool(len(values)) and not is_measure


def is_matrix(survey: Survey) -> bool:
    """A row for each user, and small numbers under the items' names."""
    first, *others = survey.table.columns[:50]
    start = 0 if survey.table.has_names else 1  # a header with an empty corner may pass for a row
    labels, cells = survey.values(first), [survey.cells(one)[start:].drop_null() for one in others]
    has_gaps = sum(survey.cells(one).null_count > 0 for one in others[:2]) == 2
    if start and not (
        has_gaps or all(matching(survey.cells(one)[:1], r"\pL").all() for one in others)
    ):
        return False
    are_small = all(matching(one, _SMALL).all() for one in cells)
    return (len(others) > 2 or has_gaps) and are_small and len(labels.unique()) == len(labels) > 1


def _ask_of_flag(survey: Survey, column: str, words: dict[str, str], found: dict[str, str]) -> None:
    """Ratings and kinds say what a row is, so beside them only a telling name is doubted."""
    is_open = len(words) > 1 and not {"rating", "event"} & found.keys()
    if is_called(column, "other_flag") or not (is_open or is_called(column, "telling_flag")):
        return
    yes = [cell for plain, cell in words.items() if plain in YES] or ["1"]
    no = [cell for plain, cell in words.items() if plain not in YES] or ["0"]
    keep, drop, ignore = {"keep": {column: yes}}, {"drop": {column: yes}}, {"ignore": [column]}
    answers: list[Answer] = [ignore, keep, drop]
    if _hints(column, "event"):
        as_kinds = {"event": column, "events": {"purchase": yes, "impression": no}}
        answers = [keep if "event" in found else as_kinds, ignore]
    elif is_called(column, "telling_flag"):
        answers = [drop, keep, ignore]
    survey.ask(f"{column!r} is a flag, which may say that only some rows count.", *answers)


def _ask_of_words(survey: Survey, layout: EventsLayout, column: str, found: dict[str, str]) -> bool:
    """Kinds of event, mere codes under a name such as `type`, or statuses. True if it is one."""
    kinds, statuses = meanings(layout.events, "events"), meanings(layout.statuses, "statuses")
    words, ignore = survey.words(column), {"ignore": [column]}
    if words and words.keys() <= kinds.keys() | statuses.keys():  # a rarer one may come later
        words = survey.words(column, anywhere=True) or words
    others = guessed(words.values(), layout.events or {}, "events")
    n_known = len(words.keys() & kinds.keys())
    undone = [cell for one, cell in words.items() if statuses.get(one) in ("cancelled", "refund")]
    are_kinds = n_known > 1 and 3 * n_known >= len(words)
    is_type = is_called(column, "maybe_event") and (n_known or all(map(str.isdecimal, words)))
    is_state = is_called(column, "state") and 3 * len(words.keys() & statuses.keys()) >= len(words)
    is_telling = (is_state or is_called(column, "telling_words")) and words.keys() - statuses.keys()
    is_doubtful = is_type or (not undone and (is_telling or 2 * n_known >= len(words)))
    is_open = "event" not in found and layout.event is None
    may_be_kinds = is_open and len(words) > 1 and layout.returned is None
    if (are_kinds and is_open) or (
        may_be_kinds and (is_doubtful or (not undone and _are_steps(survey, column, found)))
    ):
        answers: list[Answer] = [{"event": column} | ({"events": others} if others else {}), ignore]
        text = f"{column!r} may say what kind of event a row is, or what became of it."
        survey.ask(text, *answers[:: 1 if are_kinds else -1])
        return True
    if undone and layout.returned is None:
        survey.ask(f"{column!r} may mark cancelled orders.", {"returned": {column: undone}}, ignore)
    return bool(undone)


def _are_steps(survey: Survey, column: str, found: dict[str, str]) -> bool:
    """In any language, a return follows a purchase, and a purchase a view."""
    are_words = matching(survey.values(column), r"\pL").all()
    if "user" not in found or not are_words or is_called(column, "other_flag"):
        return False
    columns = found["user"], found["item"], column
    if not _follow([survey.cells(one) for one in columns], by=0, errors=1):
        return False
    # The first rows show little, as what they follow is mostly older than the export.
    more = text_table(columns, islice(survey.scan(columns), _CHUNKS_FOR_STEPS))
    return _follow(more.columns, by=0.3, errors=4)


def _follow(cells: list[pa.Array], by: float, errors: float) -> bool:
    """Of users, items and words: whether some word's pairs have another word too more often than
    the other pairs are repeated, `by` this share and by so many standard errors."""
    users, items, words = map(single, cells)
    pairs = pc.binary_join_element_wise(users, items, JOINER)
    rows = pa.table({"user": users, "pair": pairs, "word": words}).drop_null()
    user, pair, word = (single(one).dictionary_encode().indices.to_numpy() for one in rows)
    sizes = np.bincount(pair)
    for code in np.unique(word)[:_MOST_STEPS]:
        own = np.bincount(pair[word == code], minlength=len(sizes))
        met, repeated = (sizes > own)[own > 0], (sizes > 1)[sizes > own]
        if (n_users := len(np.unique(user[word == code]))) >= _ENOUGH_USERS and len(repeated):
            usual = repeated.mean()
            if met.mean() - usual > max(by, errors * np.sqrt(usual * (1 - usual) / n_users)):
                return True
    return False


def _ask_of_time(survey: Survey, column: str, time: str) -> None:
    is_number = mostly(matching(survey.values(column), r"^[-\d.]+$"))
    is_other = is_called(column, "other_time")
    if is_number and (time or fits(column, ".*({id}|{codes}|phone|code)")):
        return
    if not (time and (is_other or same_days(survey.cells(column), survey.cells(time)))):
        names = (time, column) if time or is_other else (column, time)
        text = f"{column!r} may hold the time of each row."
        survey.ask(text, *({"timestamp": one} for one in names))


def _ask_of_numbers(survey: Survey, column: str, found: dict[str, str]) -> None:
    is_telling = is_called(column, "telling_number")
    is_other = is_called(column, "other_number") and not is_called(column, "telling_count")
    if "rating" in found or (not is_telling and ("count" in found or is_other)):
        return
    numbers = as_numbers(survey.values(column), None)
    if not mostly(~np.isinf(numbers)) or not len(numbers := numbers[np.isfinite(numbers)]):
        return
    are_whole = (numbers % 1 == 0).all()
    if (is_called(column, "money") and not are_whole) or (numbers == 1).all():
        return
    like_stars = 0 <= numbers.min() <= numbers.max() <= 10 and not fits(column, ".*score")
    usable = {
        "count": "count" not in found,
        "rating": numbers.max() <= 100,
        "order": _hints(column, "order") and "order" not in found,
    }
    roles = [role for role in usable if usable[role]]
    likely = [role for role in roles if _hints(column, role) and (role != "rating" or like_stars)]
    answers: list[Answer] = [
        {role: column} for role in sorted(roles, key=lambda role: role not in likely)
    ]
    answers.insert(len(answers) * bool(likely), {"ignore": [column]})
    survey.ask(f"{column!r} may hold ratings or counts.", *answers)
