"""What differs from the release before."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import hypot
from pathlib import PurePath
from typing import Any

import numpy as np

from recsys.core import storage
from recsys.core.arrays import UNKNOWN
from recsys.data import files
from recsys.data.dataset import RATINGS
from recsys.data.hashing import id_hashes, under_share
from recsys.data.vocabulary import Vocabulary
from recsys.evaluation.gain import compare, margin
from recsys.evaluation.leaderboard import Figure, Selection
from recsys.publishing.coded import first_places
from recsys.publishing.manifest import Manifest
from recsys.publishing.release import RECOMMENDATIONS, Release
from recsys.report.wording import count, flattened, setting, share
from recsys.serving.rules import Rules
from recsys.serving.server import RULES, ListServer

_MOST_USERS, _PLACES = 100_000, 10
_UNCLEAR = "no clear change"


@dataclass(frozen=True)
class Change:
    what: str
    before: str
    now: str
    remark: str


@dataclass(frozen=True)
class Turnover:
    """How the first places of the lists changed, for users who have one in both releases."""

    users: int
    is_sample: bool
    places: int
    new_items: float
    """The share of their items that were not in those places before."""
    changed_users: int


@dataclass(frozen=True)
class Stock:
    """The items that the rules allow."""

    before: int
    barred: int
    added: int


@dataclass(frozen=True)
class Changes:
    before: Manifest
    facts: list[Change]
    settings: list[Change]
    files: list[str]
    """The names of the input files that are new, or have other content."""
    stock: Stock
    turnover: Turnover | None
    """None if no user has a list in both releases."""


def since(previous: Release, release: Release, server: ListServer) -> Changes:
    old, new = previous.manifest, release.manifest
    old_items, data = files.read_items(previous.folder / RATINGS), server.dataset.ratings
    was = old_items.ids.filter(storage.load(previous.folder / RULES, Rules).allowed)
    codes, allowed = data.items.codes(was), server.rules.allowed
    kept = int(np.count_nonzero(allowed[codes[codes != UNKNOWN]]))
    stock = Stock(len(was), len(was) - kept, int(allowed.sum()) - kept)
    known = set(old.input_digests.values())
    altered = [PurePath(name).name for name, one in new.input_digests.items() if one not in known]
    return Changes(
        old,
        [*_input(old, new), _stock(stock), *_winners(old, new)],
        list(_settings(old, new)),
        altered,
        stock,
        _turnover(previous, release, data.users, data.items.union(old_items)),
    )


def _input(old: Manifest, new: Manifest) -> Iterator[Change]:
    sizes = {
        "Rows read": (old.reading.rows_read, new.reading.rows_read),
        "Pairs of user and item": (old.input.ratings, new.input.ratings),
        "Users": (old.input.users, new.input.users),
        "Items": (old.input.items, new.input.items),
    }
    for name, (before, now) in sizes.items():
        moved = f"{share(abs(now - before), before)} {'more' if now > before else 'fewer'}"
        yield Change(name, count(before), count(now), moved if now != before else "same")
    if (then := old.input.newest) and (newest := new.input.newest):
        moved = "same" if newest == then else "later" if newest > then else "earlier"
        yield Change("Newest row", then.date().isoformat(), newest.date().isoformat(), moved)


def _stock(stock: Stock) -> Change:
    moves = {"no longer": stock.barred, "newly": stock.added}
    remark = ", ".join(f"{count(items)} {how}" for how, items in moves.items() if items) or "same"
    now = stock.before - stock.barred + stock.added
    return Change("Items allowed", count(stock.before), count(now), remark)


def _winners(old: Manifest, new: Manifest) -> Iterator[Change]:
    served = (old.served, new.served) if old.served and new.served else (old, new)
    how = "as served" if old.served and new.served else "without rules"
    for role, name, metric, label, (then, today) in (
        ("ranker", "Model for lists", "ndcg", f"List quality {how} (test nDCG)", served),
        ("rating_model", "Model for ratings", "rmse", "Rating error (test RMSE)", (old, new)),
    ):
        was, model = getattr(old, role), getattr(new, role)
        if was or model:
            retuned = old.model_settings.get(was) != new.model_settings.get(model)
            remark = "replaced" if was != model else "new settings" if retuned else "same"
            yield Change(name, was or "none", model or "none", remark)
        before, now = then.figure(was, "test", metric), today.figure(model, "test", metric)
        if new.kind == "refresh" or not (before and now):
            continue
        if new.basis != old.basis or new.overridden or then.k != today.k:
            remark = "not comparable: the data, or how it is read or judged, changed"
        elif metric == "rmse":
            remark = _moved(now, before)
        else:
            remark = _against_the_yardstick(then, today) or _moved(before, now)
        yield Change(label, f"{before.value:.4f}", f"{now.value:.4f}", remark)


def _against_the_yardstick(old: Selection, new: Selection) -> str | None:
    """A change from it or to it was tested user by user, and must read as that test does."""
    if old.ranker == new.ranker:
        return None
    if old.ranker == new.yardstick:
        finding: str = compare(new).finding
    elif new.ranker == old.yardstick:
        finding = {"better": "worse", "worse": "better"}.get(compare(old).finding, "unclear")
    else:
        return None
    return f"{finding}, on the same test users" if finding in ("better", "worse") else _UNCLEAR


def _moved(lower: Figure, higher: Figure) -> str:
    """It is "better" if the figures are as their names say."""
    if higher.value == lower.value:
        return "same"
    if abs(higher.value - lower.value) <= hypot(margin(higher), margin(lower)):
        return _UNCLEAR
    return "better" if higher.value > lower.value else "worse"


def _settings(old: Manifest, new: Manifest) -> Iterator[Change]:
    before, now = flattened(old.settings), flattened(new.settings)
    # A setting that the earlier version did not have is not one that somebody changed.
    is_upgrade = old.format_version < new.format_version
    for name in before if is_upgrade else now | before:
        was, value = (_or_default(one.get(name)) for one in (before, now))
        if was != value:
            yield Change(name, was, value, "setting")


def _or_default(value: Any) -> str:
    return "default" if value in (None, []) else setting(value)


def _turnover(
    previous: Release, release: Release, users: Vocabulary, items: Vocabulary
) -> Turnover | None:
    places = min(_PLACES, *(one.manifest.settings["top"] for one in (previous, release)))
    if len(users) > _MOST_USERS:
        drawn = under_share(id_hashes(users, 0), _MOST_USERS / len(users))
        users = Vocabulary(users.ids.filter(drawn))
    before, now = (
        first_places(one.folder / RECOMMENDATIONS, users, items, places)
        for one in (previous, release)
    )
    in_both = (before[:, 0] != UNKNOWN) & (now[:, 0] != UNKNOWN)
    before, now = before[in_both], now[in_both]
    if not len(now):
        return None
    is_new = ~(now[:, :, None] == before[:, None, :]).any(axis=2)
    return Turnover(
        len(now),
        len(users) < release.manifest.input.users,
        places,
        float(is_new[now != UNKNOWN].mean()),
        int(np.count_nonzero((before != now).any(axis=1))),
    )
