"""Many people under one id, such as `guest` or `0`, whose items would seem to go together."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from recsys.reading.mapping.names import USUAL
from recsys.reading.mapping.rows import RowPlan
from recsys.reading.questions import Question, Questions

SAMPLE_ROWS = 20_000

_ENOUGH_ROWS, _ENOUGH_USERS = 20, 10
_BUSIEST = 3
_FAR_MORE = 3


def ask_of_guests(plans: list[RowPlan], users: pa.Array) -> None:
    """`users` are those of rows from all over the sources, as an export may be sorted."""
    if any(map(_is_settled, plans)):
        return
    counts = pa.table(pc.value_counts(users).flatten(), ["id", "rows"])
    if len(counts) < _ENOUGH_USERS:
        return
    ids, rows = counts.sort_by([("rows", "descending")])[:_BUSIEST].to_pydict().values()
    guests = [
        one
        for one, size in zip(ids, rows, strict=True)
        # Users are often numbered from 0, so a number must stand out further than a word.
        if _names_nobody(one)
        and size >= (_FAR_MORE * rows[1] if one.isdecimal() else 0)
        and size >= _ENOUGH_ROWS
    ]
    if guests:
        text = (
            f"the user {guests[0]!r} has many rows, and may stand for all guests. To leave it "
            "out, or to say that it is one person,"
        )
        answers = {"drop": {"user": guests}}, {"drop": {"user": list[str]()}}
        raise Questions([Question(plans[0].table.name, text, ("input",), answers)])


def _names_nobody(user: str) -> bool:
    return bool(re.fullmatch(USUAL["words"]["nobody"], user.casefold()))


def _is_settled(plan: RowPlan) -> bool:
    """The settings say who the guests are, or that there are none."""
    return bool(plan.one_user) or any(
        mark.setting == "keep" or not mark.meanings or any(map(_names_nobody, mark.meanings))
        for mark in plan.marks
        if mark.column == plan.found.get("user")
    )
