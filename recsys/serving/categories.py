"""The items in some categories, whose names match in any case."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys.core.arrays import Bools, Codes
from recsys.core.section import nearest
from recsys.data.dataset import Dataset
from recsys.errors import SettingsError

log = logging.getLogger("recsys")


@dataclass(frozen=True, eq=False)
class Categories:
    dataset: Dataset

    def any_of(self, names: Sequence[str]) -> Bools:
        """A flag for each item."""
        flags = np.zeros(self.dataset.ratings.n_items, bool)
        for name in {name.casefold() for name in names}:
            for items in self._spellings.get(name, {}).values():
                flags[items] = True
        return flags

    def require(self, names: Sequence[str], may_lapse: bool) -> None:
        """With `may_lapse`, one that no item has is only a warning."""
        if not self._spellings:
            raise SettingsError("category rules need categories. Name a catalogue with --items.")
        for name in (name for name in names if name.casefold() not in self._spellings):
            if not may_lapse:
                hint = nearest(name, [one for some in self._spellings.values() for one in some])
                raise SettingsError(f"rules: no item has the category '{name}'; {hint}")
            log.warning("rules: no item has the category '%s' today.", name)

    @cached_property
    def _spellings(self) -> dict[str, dict[str, Codes]]:
        """By a category's name in lower case, the items under each spelling of it."""
        member, names = self.dataset.catalogue.indicators("categories")
        by_category, found = member.tocsc(), defaultdict[str, dict[str, Codes]](dict)
        parts = np.split(by_category.indices, by_category.indptr[1:-1])
        for name, items in zip(names.ids.to_pylist(), parts, strict=False):
            found[name.casefold()][name] = items
        return found
