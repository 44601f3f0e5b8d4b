"""What a column's name says, and what a cell's word does. The vocabulary is in usual.toml."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

USUAL = tomllib.loads(Path(__file__).with_name("usual.toml").read_text("utf-8"))
YES, NO = USUAL["words"]["flags"].values()

# A repeat's number, a type as in `rating:float`, or a remark that changes nothing.
_REMARK = r" \(\d+\)$|:[a-z_]+$|\((utc|\d+ ?(-|to) ?\d+|out of \d+)\)$"
_REMARK += r"|\((current|not editable|int|float|str(ing)?)\)$"


@lru_cache(1 << 12)
def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name[:200]).casefold())


@lru_cache(1 << 12)
def key(name: str) -> str:
    """`User-ID`, `userId` and `user_id` are one name."""
    return plain(re.sub(_REMARK, "", name[:200].strip().casefold()))


@lru_cache(1 << 12)
def word(cell: str) -> str:
    """`Add to cart` and `add_to_cart` are one word, as are 1 and 1.0."""
    text = re.sub(r"^'?(-?\d+)(\.0*)?$", r"\1", cell.strip())
    return plain(text) if re.search(r"[^\W\d_]", text) else text


@lru_cache(1 << 12)
def fits(column: str, pattern: str) -> bool:
    """A nested or joined column, such as `items.price`, also goes by its last part."""
    return any(_compiled(pattern).fullmatch(key(one)) for one in {column, column.split(".")[-1]})


def is_called(column: str, name: str) -> bool:
    return fits(column, USUAL["names"][name])


def usual_for(role: str, kind: str, columns: Iterable[str]) -> list[str]:
    """The columns that have the likeliest of a role's names."""
    columns = list(columns)
    tiers = ([one for one in columns if fits(one, tier)] for tier in USUAL["roles"][kind][role])
    return next(filter(None, tiers), [])


def meanings(known: Mapping[Any, list[str]] | None, foreign: str) -> dict[str, str]:
    """By its plain form, what each known word means, and each of a table of foreign ones."""
    tables = USUAL["foreign"][foreign], known or {}
    return {word(one): name for table in tables for name, some in table.items() for one in some}


def column_named(name: str, columns: Sequence[str]) -> str | None:
    """The column with this name, in any spelling, or at this position."""
    if name in columns:
        return name
    if name.isdecimal() and 1 <= int(name) <= len(columns):
        return columns[int(name) - 1]
    return next((column for column in columns if key(column) == key(name)), None)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.format_map(USUAL["parts"]))
