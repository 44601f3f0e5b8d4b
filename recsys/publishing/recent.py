"""What a list held in its last few releases."""

import logging
from pathlib import Path

import pyarrow as pa

from recsys.core import storage
from recsys.data import files
from recsys.data.dataset import RATINGS, Dataset
from recsys.publishing.release import Release
from recsys.publishing.store import ReleaseStore
from recsys.publishing.tables import RECOMMENDATIONS, named_list
from recsys.serving.exclusions import Exclusions
from recsys.serving.rules import Rules
from recsys.serving.server import RULES

log = logging.getLogger("recsys")


def last_remembered(store: ReleaseStore) -> Release | None:
    """The current release. A damaged one is passed over, or no run could ever replace it."""
    current = store.current()
    for release in reversed(store.releases()):
        if current and release.id > current.id:
            continue
        if release.is_whole():
            return release
        log.warning("%s is damaged, so exclude_recent does not count it.", release.id)
    return None


def recently_listed(
    release: Path, name: str | None, count: int, dataset: Dataset
) -> tuple[Exclusions, ...]:
    """From this release back, newest first, in the codes of `dataset`.

    Each release hands on what it left out itself, so the memory outlasts pruning.
    """
    main = storage.load(release / RULES, Rules)
    if not (rules := main.named.get(name) if name else main):
        return ()
    batches = (named_list(name) if name else RECOMMENDATIONS).batches(release)
    held = [Exclusions.of(pa.table(batch), dataset) for batch in batches]
    codes = dataset.item_codes(files.read_items(release / RATINGS).ids)
    return Exclusions.joined(held), *(one.recoded(codes) for one in rules.recent[: count - 1])
