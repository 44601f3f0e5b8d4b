"""Ratings together with what is known of their items and users, all in one set of codes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.arrays import UNKNOWN, Bools, Codes
from recsys.data import files
from recsys.data.activity import Activity
from recsys.data.attributes import Attributes
from recsys.data.interactions import Interactions
from recsys.data.vocabulary import Vocabulary, as_ids
from recsys.errors import SettingsError

RATINGS, CATALOGUE, USER_INFO = "ratings", "catalogue.parquet", "user_info.parquet"


@dataclass(frozen=True, eq=False)
class Dataset:
    FILES: ClassVar = (RATINGS, CATALOGUE, USER_INFO)

    ratings: Interactions
    catalogue: Attributes
    """One row for each item code. Without a catalogue, all but the ids are null."""
    user_info: Attributes | None = None

    @classmethod
    def join(
        cls,
        ratings: Interactions,
        catalogue: Attributes | None = None,
        user_info: Attributes | None = None,
    ) -> Dataset:
        """The catalogue's unrated items get codes too, so that a model can reach them."""
        if catalogue is None:
            catalogue = Attributes.from_columns(id=ratings.items.ids)
        else:
            items = ratings.items.union(Vocabulary.encode(catalogue.table["id"])[0])
            ratings, catalogue = (
                ratings.widened(ratings.users, items),
                _marked(catalogue).aligned(items),
            )
        return cls(ratings, catalogue, user_info and user_info.aligned(ratings.users))

    @classmethod
    def read(cls, folder: Path, part: int | None = None) -> Dataset:
        """With all the ratings, or those of one part."""
        user_info = folder / USER_INFO
        return cls(
            files.read_interactions(folder / RATINGS, part),
            files.read_attributes(folder / CATALOGUE),
            files.read_attributes(user_info) if user_info.exists() else None,
        )

    def write(self, folder: Path) -> None:
        files.write_interactions(self.ratings, folder / RATINGS)
        files.write_attributes(self.catalogue, folder / CATALOGUE)
        if self.user_info:
            files.write_attributes(self.user_info, folder / USER_INFO)

    def with_liked_from(self, liked: float | None) -> Dataset:
        scale = self.ratings.scale
        if liked is None or scale is None:
            return self
        if not scale.low <= liked <= scale.high:
            raise SettingsError(
                f"evaluation.liked is {liked:g}; set it from {scale.low:g} to {scale.high:g}, "
                "the scale of the ratings."
            )
        return replace(self, ratings=replace(self.ratings, scale=replace(scale, liked=liked)))

    def with_variants(self, variants: Attributes | None) -> Dataset:
        """Knowing these ids too for their parents, unless they already stand for an item."""
        if variants is None:
            return self
        ids, parent = variants.table["id"], self.item_codes(variants.table["parent"])
        new = (parent != UNKNOWN) & (self.item_codes(ids) == UNKNOWN)
        known, product = self.variants
        ids = pa.concat_arrays([known.ids, *ids.filter(new).chunks])
        product = np.concatenate([product[:-1], parent[new]])
        order = np.argsort(product, kind="stable")
        starts = np.searchsorted(product[order], np.arange(len(self.catalogue) + 1))
        lists = pa.ListArray.from_arrays(
            starts, ids.take(order), mask=pa.array(np.diff(starts) == 0)
        )
        columns = dict(
            zip(self.catalogue.table.column_names, self.catalogue.table.columns, strict=True)
        )
        return replace(self, catalogue=Attributes.from_columns(**columns | {"variants": lists}))

    @cached_property
    def activity(self) -> Activity:
        return Activity.of(self.ratings)

    @property
    def describes_items(self) -> bool:
        return self.catalogue.describes()

    def user_codes(self, ids: Iterable[Any]) -> Codes:
        """The code of each user, or UNKNOWN. Where all ids are in lower case, any case will do."""
        ids, users = as_ids(ids), self.ratings.users
        codes = users.codes(ids)
        if (codes == UNKNOWN).any():
            lowered = users.codes(pc.utf8_lower(ids))
            if (lowered[codes == UNKNOWN] != UNKNOWN).any() and self._users_are_lower_case:
                return lowered
        return codes

    @cached_property
    def _users_are_lower_case(self) -> bool:
        return bool(pc.utf8_lower(self.ratings.users.ids).equals(self.ratings.users.ids))

    def item_codes(self, ids: Iterable[Any]) -> Codes:
        """The code of each item, or of the product that it was folded into, or UNKNOWN."""
        ids = as_ids(ids)
        codes = self.ratings.items.codes(ids)
        if not self.catalogue.has("variants"):
            return codes
        variants, product = self.variants
        return np.where(codes == UNKNOWN, product[variants.codes(ids)], codes)

    @cached_property
    def variants(self) -> tuple[Vocabulary, Codes]:
        """The folded ids, and the product of each; then UNKNOWN, as the product of UNKNOWN."""
        lists = self.catalogue.table["variants"].combine_chunks()
        variants, code = Vocabulary.encode(lists.flatten())
        product = np.full(len(variants) + 1, UNKNOWN, np.int32)
        product[code] = pc.list_parent_indices(lists).to_numpy()
        return variants, product

    def present_items(self) -> Bools:
        """Those rated or described. A refresh keeps a code for an item that has since gone."""
        return (self.ratings.item_sizes > 0) | self.catalogued()

    def catalogued(self) -> Bools:
        """The items that have a row in the catalogue."""
        return described(self.catalogue)

    def categorised(self) -> Bools:
        """The items that the catalogue gives a category."""
        lengths = pc.list_value_length(self.catalogue.table["categories"])
        return np.asarray(lengths.fill_null(0)) > 0

    def with_catalogue_rows(self, newer: Attributes) -> tuple[Dataset, Bools]:
        """Also which items `newer` has a row for. The others keep the rows that they had."""
        rows = _marked(newer).aligned(self.ratings.items)
        found, size = described(rows), len(rows)
        both = pa.concat_tables([self.catalogue.table, rows.table])
        return replace(self, catalogue=Attributes(both.take(np.arange(size) + size * found))), found

    @cached_property
    def labels(self) -> dict[str, pa.Array]:
        """The id, title and category of each item. One with no title keeps its id."""
        ids, table = self.ratings.items.ids, self.catalogue.table
        category = pc.binary_join(table["categories"].combine_chunks(), "|").cast(ids.type)
        has_titles = self.catalogue.has("title")
        return {
            "item": ids,
            "title": pc.coalesce(table["title"].combine_chunks(), ids) if has_titles else ids,
            "category": pc.if_else(pc.equal(category, ""), None, category),
        }


def described(catalogue: Attributes) -> Bools:
    """The rows that a catalogue gave. A title alone may come from the ratings' own rows."""
    # Format 1 did not mark its rows, and had titles from nowhere else.
    columns = ("categories", "text", "tags" if catalogue.has("tags") else "title")
    return np.any([np.asarray(catalogue.table[one].is_valid()) for one in columns], axis=0)


def _marked(catalogue: Attributes) -> Attributes:
    """Each row gets a list of tags, if only an empty one, to tell it from no row at all."""
    table = catalogue.table
    tags = pc.coalesce(table["tags"], pa.scalar([], table["tags"].type))
    return Attributes(table.set_column(table.column_names.index("tags"), "tags", tags))
