"""Erasing forgotten users from releases and held runs.

A release never changes, so each is replaced by a copy without them. The copy's id keeps the time
and has a new ending, so destinations see that it is another. Everybody else's lists stay the same.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa

from recsys.core import storage
from recsys.core.arrays import UNKNOWN
from recsys.core.atomic import remove, replacing
from recsys.data import files
from recsys.data.dataset import RATINGS, USER_INFO
from recsys.data.hashing import text_hashes
from recsys.data.vocabulary import as_ids
from recsys.errors import InputError
from recsys.models.erasure import without_unlinked_users
from recsys.models.trained import Trained
from recsys.publishing.backend import Backend
from recsys.publishing.forgotten import Forgotten
from recsys.publishing.manifest import Manifest
from recsys.publishing.publish import copy_into, finish
from recsys.publishing.recorded import former_place
from recsys.publishing.release import Release, moment_of, row_groups
from recsys.publishing.sketch import SKETCH, Sketch
from recsys.publishing.snapshots import Snapshot
from recsys.publishing.store import ReleaseStore
from recsys.publishing.tables import tables_in
from recsys.serving.reach import Reach, ReachCounter
from recsys.serving.roles import Models
from recsys.serving.rules import Rules
from recsys.serving.server import RULES
from recsys.serving.tables import plain, write_parquet


def erase(
    store: ReleaseStore, forgotten: Forgotten, backend_for: Callable[[Path], Backend]
) -> None:
    """What cannot be written again without them is deleted. It is safe to repeat after a crash."""
    if store.releases():  # without a current one, the destinations could not be loaded again
        store.require_current().require_whole()
    for release in store.kept():
        if not release.folder.exists():
            continue
        is_current = release == store.current()
        if not release.is_whole() or _is_beyond_mending(release, forgotten, store.current()):
            if is_current:
                raise InputError(f"no other user is in {release.id}. Delete the workspace instead.")
        elif not _may_hold(release, forgotten):
            continue
        else:
            copy = _copy_without(release, forgotten, store, backend_for(release.folder))
            if is_current:
                store.make_current(copy)
        remove(release.folder)
    if current := store.current():
        store.make_current(current)  # where a copy of the workspace has a folder for its link


def absent_users(store: ReleaseStore, users: list[str]) -> list[str]:
    """Those of these users that no release has, which may be mistyped."""
    wanted, found = Forgotten().adding(users), []
    for release in store.releases():
        if release.is_whole(quickly=True):
            for part in files.parts_of(release.folder / RATINGS / files.USERS):
                ids = files.read_table(part)["id"]
                found += ids.filter(wanted.among(ids)).to_pylist()
    return list(compress(users, ~Forgotten().adding(found).among(users)))


def _is_beyond_mending(release: Release, forgotten: Forgotten, current: Release | None) -> bool:
    users = files.parts_of(release.folder / RATINGS / files.USERS)
    if all(forgotten.among(files.read_table(part)["id"]).all() for part in users):
        return True
    if not release.manifest.held:
        return False
    # On a bad night they may be anywhere: among the items, or in tables that break the contract.
    items = files.read_items(release.folder / RATINGS).ids
    suspects = items.filter(forgotten.among(items))
    known = files.read_items(current.folder / RATINGS) if current else None
    misplaced = len(suspects) and (known is None or (known.codes(suspects) == UNKNOWN).any())
    return bool(misplaced) or release.manifest.breaks_contract


def _may_hold(release: Release, forgotten: Forgotten) -> bool:
    manifest = release.manifest
    return manifest.forgotten != forgotten.digest and (
        manifest.kind == "refresh"  # its models may know users who have left its ratings
        or bool(forgotten.in_ratings(release.folder / RATINGS))
        or _unnamed(manifest, forgotten) != manifest
    )


def _copy_without(
    release: Release, forgotten: Forgotten, store: ReleaseStore, backend: Backend
) -> Release:
    old = release.manifest
    fingerprint = hashlib.sha256(f"{old.fingerprint}{forgotten.digest}".encode()).hexdigest()[:32]
    folder = release.folder.with_name(f"{moment_of(release.id)}-{fingerprint[:8]}")
    if folder.exists():
        return Release(folder)
    snapshot = Snapshot.of(release)
    assert snapshot  # as the release is whole
    with replacing(folder) as draft:
        copy_into(draft, {name: release.folder / name for name in old.files})
        _erase_from_models(draft, forgotten)
        forgotten.erase_from_ratings(draft / RATINGS)
        backend.recount(draft)
        if (user_info := draft / USER_INFO).exists():
            files.write_attributes(
                forgotten.erased_from(files.read_attributes(user_info)), user_info
            )
        (sketch := Sketch.of_folder(draft)).write(draft / SKETCH)
        sizes, peak = sketch.sizes, snapshot.peak
        place = former_place(release.record, store.folder.parent)
        changes = {
            "release": folder.name,
            "fingerprint": fingerprint,
            "forgotten": forgotten.digest,
            "workspace": place and str(place),
            "input": old.input.model_copy(update={key: sizes[key] for key in ("ratings", "users")}),
            "reach": _erase_from_tables(
                release.folder, draft, forgotten, old.reach, sizes["users"]
            ),
            "peak": {key: peak[key] - snapshot.sketch.sizes[key] + sizes[key] for key in sizes},
        }
        previous = store.find(old.previous)
        manifest = _unnamed(old, forgotten).model_copy(update=changes)
        whole = previous if previous and previous.is_whole() else None
        finish(draft, manifest, backend.inspect(draft), whole)
    return Release(folder)


def _erase_from_models(draft: Path, forgotten: Forgotten) -> None:
    parts = files.parts_of(draft / RATINGS / files.USERS)
    ids = as_ids(pa.concat_tables(map(files.read_table, parts))["id"])
    stays, rules = ~forgotten.among(ids), storage.load(draft / RULES, Rules)
    storage.save(rules.without_users(text_hashes(ids.filter(~stays))), draft / RULES)
    code = np.where(stays, np.cumsum(stays) - 1, UNKNOWN).astype(np.int32)
    for path in filter(Path.exists, (draft / Models.file_of(role) for role in Models.ROLES)):
        model = storage.load(path, Trained)
        items = np.arange(model.n_items, dtype=np.int32)
        model = model.recoded(code, items, int(stays.sum()), model.n_items)
        storage.save(without_unlinked_users(model), path)


def _erase_from_tables(
    release: Path, draft: Path, forgotten: Forgotten, before: Reach, users: int
) -> Reach:
    def others(part: Path) -> Iterator[pa.Table]:
        for file, group in row_groups(part):
            rows = file.read_row_group(group).combine_chunks()
            if len(rows) and forgotten.among(rows["user"].chunk(0).dictionary).any():
                # Encoded anew, or the ids would stay in the column's dictionary.
                text = plain(rows).filter(~forgotten.among(rows["user"].cast(pa.string())))
                rows = text.cast(rows.schema)
            yield rows

    counter = ReachCounter(files.read_items(draft / RATINGS), users, before.recommendable_items)
    for table in tables_in(release):
        for part in table.parts(release) if table.owner == "user" else ():
            write_parquet(table.counted(others(part), counter), draft / part.relative_to(release))
    return counter.reach()


def _unnamed(manifest: Manifest, forgotten: Forgotten) -> Manifest:
    """A note on the reading may quote a user."""
    lines = list(map(forgotten.unquoted, manifest.reading.lines))
    return manifest.model_copy(
        update={"reading": manifest.reading.model_copy(update={"lines": lines})}
    )
