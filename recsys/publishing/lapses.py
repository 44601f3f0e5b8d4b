"""Rules that worked last night, and that a change in the shop must not turn into a failure."""

from typing import Any

from recsys.data import files
from recsys.data.attributes import Attributes
from recsys.data.dataset import CATALOGUE
from recsys.publishing.store import ReleaseStore
from recsys.publishing.tables import TABLE_FILES

_NAMING = ("categories", "exclude_categories", "pinned_items", "boost")


def may_lapse(
    store: ReleaseStore, named: list[dict[str, Any]], name: str | None, catalogue: Attributes
) -> bool:
    """Whether a list's rules name what they did in the current release, so that none is a typo.

    An excluded category that goes as a new one comes may have been renamed, and must stay barred.
    """
    current = store.current()
    if not (current and current.is_whole(quickly=True, but=TABLE_FILES)):
        return False
    if named != naming_rules(current.manifest.settings, name):
        return False
    excluded = {one.casefold() for rules in named for one in rules["exclude_categories"] or ()}
    if not excluded:
        return True
    before, now = map(_categories, (files.read_attributes(current.folder / CATALOGUE), catalogue))
    return not (excluded & (before - now) and now - before)


def naming_rules(settings: dict[str, Any], name: str | None) -> list[dict[str, Any]]:
    """Those of `[rules]`, and of the named list, from settings as a release records them."""
    tables = settings["rules"], settings.get("lists", {}).get(name, {})
    return [{rule: table.get(rule) or None for rule in _NAMING} for table in tables]


def _categories(catalogue: Attributes) -> set[str]:
    return {one.casefold() for one in catalogue.indicators("categories")[1].ids.to_pylist()}
