"""Rules that worked last night, and that a change in the shop must not turn into a failure."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from recsys.data import files
from recsys.data.attributes import Attributes
from recsys.data.dataset import CATALOGUE
from recsys.data.interactions import Interactions
from recsys.publishing.contract import EMPTY
from recsys.publishing.store import ReleaseStore
from recsys.publishing.tables import TABLE_FILES
from recsys.serving.rules import Rules

log = logging.getLogger("recsys")

_NAMING = ("categories", "exclude_categories", "pinned_items", "boost")
_USERS_AT_ONCE = 1000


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


def with_something_left(rules: Rules, data: Interactions) -> Rules:
    """An empty table is never published, so `exclude_recent` would never move on from it."""

    def leave_an_item(tried: Rules) -> bool:
        users = np.arange(data.n_users, dtype=np.int32)
        batches = np.array_split(users, len(users) // _USERS_AT_ONCE + 1)
        return any(tried.leave_an_item(data, some) for some in batches)

    for kept in range(len(rules.recent), -1, -1) if rules.recent else ():
        if leave_an_item(shorter := replace(rules, recent=rules.recent[:kept])):
            if kept < len(rules.recent):
                log.warning("exclude_recent leaves nobody an item, so it counts only %d.", kept)
            return shorter
    return rules


def was_held_empty(store: ReleaseStore) -> bool:
    """Since the current release. Under `min_predicted` or on Spark, only lists show that."""
    current = store.current()
    since = (one for one in store.held() if current and one.id > current.id and one.has_manifest())
    return any(EMPTY in one.manifest.held for one in since)
