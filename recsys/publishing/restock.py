"""Keeping an earlier release to today's stock, blocks and catalogue.

A release that stays after a held night, or comes back in a rollback, was made under the rules of
its day. If they allowed an item that today's do not, its models make their lists again without it.
"""

from __future__ import annotations

import hashlib
import logging
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from recsys.core import storage
from recsys.core.arrays import Bools
from recsys.core.atomic import replacing
from recsys.data import files
from recsys.data.attributes import Attributes
from recsys.data.dataset import RATINGS, Dataset
from recsys.errors import RecsysError
from recsys.publishing.backend import Backend
from recsys.publishing.deletions import deleted_items
from recsys.publishing.gate import LEAST_STOCK_LEFT
from recsys.publishing.publish import copy_into, finish
from recsys.publishing.release import Release
from recsys.publishing.settings import PublishSettings
from recsys.publishing.store import ReleaseStore
from recsys.publishing.tables import TABLE_FILES
from recsys.serving.rule_tables import RuleTables, blocked
from recsys.serving.rules import Rules, RuleSettings, permitted
from recsys.serving.server import RULES

log = logging.getLogger("recsys")


@dataclass(frozen=True)
class Availability:
    """What is known today of which items may be listed."""

    rules: RuleSettings
    tables: RuleTables
    catalogue: Attributes | None
    is_complete: bool
    """False if a list or a catalogue that the settings name could not be read."""
    named: dict[str, tuple[RuleSettings, RuleTables]]

    def of_list(self, name: str) -> Availability:
        """A list that has since been removed keeps to the shop's stock and blocks."""
        plain = RuleSettings(allow_unpublished=self.rules.allow_unpublished)
        rules, tables = self.named.get(name, (plain, self.tables))
        return replace(self, rules=rules, tables=tables)


def restocked(
    store: ReleaseStore,
    release: Release,
    today: Availability,
    recorded: dict[str, Any],
    backend: Backend,
) -> Release:
    """`release`, or a new one like it that lists nothing which is barred today.

    Args:
        recorded: The `settings` and `workspace` for its manifest.
    """
    before, current = storage.load(release.folder / RULES, Rules), store.current()
    settings = PublishSettings.model_validate(recorded["settings"]["publish"])
    dataset = backend.outline(release.folder)
    named = {
        name: _narrowed(own, dataset, today.of_list(name), store, settings, name)
        for name, own in before.named.items()
    }
    rules = replace(_narrowed(before, dataset, today, store, settings), named=named)
    allowed = _allowed_in_each(rules)
    barred = np.count_nonzero((_allowed_in_each(before) & ~allowed).any(axis=0))
    if not barred:
        return release
    if not rules.allowed.any():
        raise RecsysError(f"today's rules allow none of the items of {release.id}. Check them.")

    original = release.manifest.restocks or release.id
    fingerprint = hashlib.sha256(original.encode() + allowed.tobytes()).hexdigest()[:32]
    if current and current.is_whole() and current.manifest.fingerprint == fingerprint:
        return current
    folder = store.next_folder(fingerprint)
    with replacing(folder) as draft:
        kept = [name for name in release.manifest.files if not name.startswith(TABLE_FILES)]
        copy_into(draft, {name: release.folder / name for name in kept})
        storage.save(rules, draft / RULES)
        changes = recorded | {
            "reach": backend.write_tables(draft, release.manifest.settings["top"]),
            "release": folder.name,
            "created": datetime.now(UTC),
            "fingerprint": fingerprint,
            "restocks": original,
        }
        inspection = backend.inspect(draft)
        if broken := inspection.breaches:
            raise RecsysError(f"{release.id} cannot be kept to today's rules: {'; '.join(broken)}.")
        finish(draft, release.manifest.model_copy(update=changes), inspection, release)
    log.info("%s is %s, less %d items that may not be listed today.", folder.name, original, barred)
    return Release(folder)


def _allowed_in_each(rules: Rules) -> Bools:
    return np.array([one.allowed for one in (rules, *rules.named.values())])


def _narrowed(
    rules: Rules,
    dataset: Dataset,
    today: Availability,
    store: ReleaseStore,
    how: PublishSettings,
    name: str | None = None,
) -> Rules:
    """Today's files may be the very thing that is wrong, so a wholesale loss is not believed."""
    allowed, is_known, deleted = rules.allowed.copy(), today.is_complete, rules.deleted

    def leaves_enough(left: Bools) -> bool:
        return bool((rules.allowed & left).sum() >= LEAST_STOCK_LEFT * rules.allowed.sum())

    allowed &= ~today.tables.blocks(dataset)
    if today.tables.allowed:
        in_stock = today.tables.in_stock(dataset)
        if leaves_enough(in_stock) or (in_stock.any() and _was_published(in_stock, dataset, store)):
            allowed &= in_stock
        else:
            log.warning("The allowed items are too few to be believed, so they are not applied.")
            is_known = False
    by_catalogue = permitted(today.rules, dataset, deleted)
    if today.catalogue is not None:
        described, found = dataset.with_catalogue_rows(today.catalogue)
        lost = dataset.catalogued() & ~found
        if lost.sum() <= how.max_shrink * dataset.catalogued().sum():
            deleted = lost | deleted_items(store, dataset.catalogue, found)
        else:
            log.warning("The catalogue has lost too much for its gaps to be taken as deletions.")
            is_known = False
        if leaves_enough(as_it_is := permitted(today.rules, described, deleted)):
            by_catalogue = as_it_is
        else:
            is_known = False
    allowed &= by_catalogue
    if not is_known:
        allowed &= ~_barred_now(dataset, store, name)
    return replace(rules, allowed=allowed, deleted=deleted)


def _was_published(in_stock: Bools, dataset: Dataset, store: ReleaseStore) -> bool:
    """Whether the current release allows about as few, as after a sell-out that was forced."""
    return bool(in_stock.sum() >= LEAST_STOCK_LEFT * (~_barred_now(dataset, store)).sum())


def _barred_now(dataset: Dataset, store: ReleaseStore, name: str | None = None) -> Bools:
    """By the current release, which holds what was last known."""
    current = store.current()
    if not (current and current.is_whole(but=TABLE_FILES)):
        return np.zeros(dataset.ratings.n_items, bool)
    rules = storage.load(current.folder / RULES, Rules)
    allowed = rules.named.get(name or "", rules).allowed
    return blocked(dataset, files.read_items(current.folder / RATINGS).ids.filter(~allowed))
