"""The rules that are tables: stock, blocks, pins, boosts and excluded pairs."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.arrays import UNKNOWN, Bools, Codes, Floats
from recsys.core.section import nearest
from recsys.data.dataset import Dataset
from recsys.errors import SettingsError
from recsys.reading.settings import InputSettings
from recsys.serving.exclusions import Exclusions

if TYPE_CHECKING:
    from recsys.reading.formats.opening import Source

log = logging.getLogger("recsys")

RULE_FILES = ("allowed_items", "blocked_items", "pinned_items", "boost", "exclude_pairs")
LEAST_BOOST, MOST_BOOST = 0.01, 100


@dataclass(frozen=True)
class RuleTables:
    allowed: tuple[pa.Array, ...] = ()
    """An item must be in each."""
    blocked: tuple[pa.Array, ...] = ()
    pinned: pa.Array | None = None
    boost: Mapping[str, float] | None = None
    """By an item's id or a category."""
    pairs: tuple[pa.Table, ...] = ()

    @classmethod
    def read(
        cls, sources: Mapping[str, Sequence[Source]], how: InputSettings, unpublished_too: bool
    ) -> RuleTables:
        """`sources` holds the files or tables of some of `RULE_FILES`."""
        from recsys.reading.boosts import read_boosts
        from recsys.reading.ids import read_ids, read_item_list
        from recsys.reading.pairs import read_pairs

        stock, banned, pins, boosts, pairs = map(sources.get, RULE_FILES)
        untimed = InputSettings(lowercase_users=how.lowercase_users, timestamp="")
        return cls(
            (read_item_list(stock, "allow", how, unpublished_too),) if stock else (),
            (read_item_list(banned, "block", how),) if banned else (),
            read_ids(pins, "item") if pins else None,
            read_boosts(boosts) if boosts else None,
            (read_pairs(pairs, untimed),) if pairs else (),
        )

    def over(self, shop: RuleTables) -> RuleTables:
        """A named list's own. What the shop bars stays barred, and its pins and boosts give way."""
        return RuleTables(
            shop.allowed + self.allowed,
            shop.blocked + self.blocked,
            shop.pinned if self.pinned is None else self.pinned,
            shop.boost if self.boost is None else self.boost,
            shop.pairs + self.pairs,
        )

    def in_stock(self, dataset: Dataset) -> Bools:
        """A product is in stock by its own id, or by that of any variant."""
        items = np.arange(dataset.ratings.n_items)
        found = [np.isin(items, dataset.item_codes(ids)) for ids in self.allowed]
        return np.all([items >= 0, *found], axis=0)

    def blocks(self, dataset: Dataset) -> Bools:
        if not self.blocked:
            return np.zeros(dataset.ratings.n_items, bool)
        return blocked(dataset, pa.concat_arrays(self.blocked))

    def pins(self, dataset: Dataset, may_lapse: bool = False) -> Codes | None:
        if self.pinned is None or not len(self.pinned):
            return None
        codes = dataset.item_codes(self.pinned)
        names = self.pinned.to_pylist()
        _tell_of_unknown("pinned_items", names, codes != UNKNOWN, dataset, [], may_lapse)
        return np.array([*dict.fromkeys(codes[codes != UNKNOWN])], np.int32)

    def exclusions(self, dataset: Dataset) -> Exclusions | None:
        for table in filter(len, self.pairs):
            items = table["item"].unique()
            if (dataset.item_codes(items) == UNKNOWN).all():  # it would exclude nothing
                raise SettingsError(
                    "rules.exclude_pairs names no known item. Check its columns, and write ids as "
                    f"in the ratings, such as '{dataset.ratings.items.ids[0]}'."
                )
        found = [Exclusions.of(_as_in_the_ratings(table, dataset), dataset) for table in self.pairs]
        return Exclusions.joined(found) if found else None

    def boosts(self, dataset: Dataset, may_lapse: bool = False) -> Floats | None:
        """For each item, the product of those that it comes under."""
        if not self.boost:
            return None
        names, factors = list(self.boost), np.array([*self.boost.values()], float)
        for name, factor in self.boost.items():
            if not LEAST_BOOST <= factor <= MOST_BOOST:
                raise SettingsError(
                    f"rules.boost: '{name}' has {factor:g}. Give a number from {LEAST_BOOST} to "
                    f"{MOST_BOOST}; to leave an item out, block it."
                )
        member, labels = dataset.catalogue.indicators("categories")
        categories = labels.ids.to_pylist()
        by_category = {name.casefold(): factor for name, factor in self.boost.items()}
        logs = member @ np.log([by_category.get(name.casefold(), 1) for name in categories])
        codes = dataset.item_codes(names)
        # Several variants of one product boost it once.
        items, first = np.unique(codes, return_index=True)
        logs[items[items != UNKNOWN]] += np.log(factors[first[items != UNKNOWN]])
        folded = set(map(str.casefold, categories))
        known = (codes != UNKNOWN) | [name.casefold() in folded for name in names]
        _tell_of_unknown("boost", names, known, dataset, categories, may_lapse)
        return np.clip(np.exp(logs), LEAST_BOOST, MOST_BOOST).astype(np.float32)


def blocked(dataset: Dataset, ids: pa.Array) -> Bools:
    """A product is blocked by its own id, or by those of all the variants folded into it."""
    items, (variants, product) = dataset.ratings.items, dataset.variants
    still_sold = ~np.isin(np.arange(len(variants)), variants.codes(ids))
    had, has = (np.bincount(product[:-1], flags, len(items)) > 0 for flags in (None, still_sold))
    return np.isin(np.arange(len(items)), items.codes(ids)) | (had & ~has)


def _as_in_the_ratings(pairs: pa.Table, dataset: Dataset) -> pa.Table:
    """An e-mail address counts in any case, as mailing tools write it in their own."""
    users = dataset.ratings.users.ids
    if not len(emails := users.filter(pc.match_substring(users, "@"))):
        return pairs
    known = pa.table({"folded": pc.utf8_lower(emails), "known": emails})
    folded = pairs.append_column("folded", pc.utf8_lower(pairs["user"]))
    both = folded.join(known, "folded", use_threads=False)  # so that the order is repeatable
    return pa.table({"user": pc.coalesce(both["known"], both["user"]), "item": both["item"]})


def _tell_of_unknown(
    rule: str,
    names: list[str],
    known: Bools,
    dataset: Dataset,
    categories: list[str],
    may_lapse: bool,
) -> None:
    """One product that has gone must not stop the night. A new table with none known is wrong."""
    if known.all():
        return
    name, what = names[int(np.argmin(known))], "item or category" if categories else "item"
    if not (known.any() or may_lapse):
        remedy = f"write ids as in the ratings, such as '{dataset.ratings.items.ids[0]}'"
        remedy = nearest(name, categories[:200]) if categories else remedy
        raise SettingsError(f"rules.{rule}: '{name}' is no known {what}; {remedy}")
    log.warning("rules.%s: %d are no known %s, such as '%s'.", rule, (~known).sum(), what, name)
