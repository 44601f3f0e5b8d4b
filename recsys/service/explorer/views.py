"""What the pages show of a release, in the shop's own ids and in words."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from recsys.core.arrays import Codes
from recsys.data.history import History
from recsys.data.log import CART, DISLIKE, NO_TIME, PURCHASE, REMOVE, VIEW
from recsys.reading.summary import counted
from recsys.service.loaded import LoadedRelease
from recsys.service.schemas import Listed
from recsys.serving.on_request import ListRequest
from recsys.serving.why_not import why_not

Rows = list[dict[str, Any]]

MOST_HISTORY = 100

_DONE = {CART: "in the cart", VIEW: "viewed", REMOVE: "put back", DISLIKE: "disliked"}


def products(loaded: LoadedRelease, items: Codes) -> Rows:
    dataset = loaded.dataset
    columns = {name: column.take(items) for name, column in dataset.labels.items()}
    rows: Rows = pa.table(columns | {"users": dataset.ratings.item_sizes[items]}).to_pylist()
    return rows


def customers(loaded: LoadedRelease, users: Codes) -> Rows:
    data = loaded.dataset.ratings
    columns = {"user": data.users.ids.take(users), "items": data.user_sizes[users]}
    rows: Rows = pa.table(columns).to_pylist()
    return rows


def with_reasons(loaded: LoadedRelease, entries: list[Listed]) -> Rows:
    codes = loaded.dataset.item_codes
    reasons = products(loaded, codes([entry.because or entry.item for entry in entries]))
    rows = products(loaded, codes([entry.item for entry in entries]))
    return [
        row | {"source": entry.source, "because": reason if entry.because else None}
        for entry, row, reason in zip(entries, rows, reasons, strict=True)
    ]


def history_of(loaded: LoadedRelease, user: str) -> History:
    return loaded.dataset.ratings.history(np.array([loaded.user_code(user)], np.int32))


def latest(loaded: LoadedRelease, history: History) -> Rows:
    rows = np.lexsort((-history.rating, -history.time))[:MOST_HISTORY]
    return [
        product | {"done": _done(history, row), "day": _day(int(history.time[row]))}
        for row, product in zip(rows, products(loaded, history.item[rows]), strict=True)
    ]


def explanation(loaded: LoadedRelease, user: str, item: int, name: str | None) -> str:
    """Why an item is, or is not, in one of a user's lists."""
    server, top = loaded.named(name)
    entries = loaded.recommendations(ListRequest(user), name=name)
    listed = loaded.dataset.item_codes([entry.item for entry in entries])
    history = history_of(loaded, user)
    found = why_not(server, user, history, listed, item)
    place = _ordinal(found.rank or 0)
    match found.cause:
        case "listed":
            return f"It is listed, in {place} place."
        case "disliked":
            return "They rated it low, disliked it or sent it back, so it is never listed for them."
        case "seen":
            return "They have already bought or rated it, and allow_repeats is off."
        case "excluded":
            return "exclude_pairs has it for them."
        case "recent":
            return "One of the last releases listed it for them, and exclude_recent is on."
        case "barred":
            return why_barred(loaded, item, name)
        case "low rating":
            return (
                f"Their predicted rating is {found.predicted:.2f}, and min_predicted is "
                f"{server.rules.min_predicted:g}."
            )
        case "capped":
            return (
                f"It is capped. It ranks {place}, but the list already has as many of its "
                "category, or of its product's variants, as the rules allow."
            )
        case "unranked":
            return f"It is not among the {found.rank:,} items that rank highest for them."
    if (found.rank or 0) <= top:
        return f"It would rank {place} on its score, but other items were given the list's places."
    return f"It ranks {place} for them, and the list has {counted(top, 'place')}."


def why_barred(loaded: LoadedRelease, item: int, name: str | None = None) -> str:
    """A release keeps which items were allowed, and the settings, but no copy of the stock."""
    dataset, rules = loaded.dataset, loaded.named(name)[0].rules
    settings = loaded.release.record["settings"]
    own_rules = settings.get("lists", {}).get(name, {})  # a restock outlives a list's settings
    given = settings["rules"] | {key: one for key, one in own_rules.items() if one is not None}
    labels = dataset.catalogue.table["categories"][item].as_py() or []
    own = {label.casefold() for label in labels}
    only = set(map(str.casefold, given["categories"]))
    never = set(
        map(str.casefold, given["exclude_categories"] + settings["rules"]["exclude_categories"])
    )
    if not given.get("allow_unpublished"):
        if rules.deleted is not None and rules.deleted[item]:
            return "The catalogue has dropped it."
        if dataset.catalogue.unpublished()[item]:
            return "The catalogue marks it as a draft, archived or hidden."
    if own & never or (only and not own & only):
        return "The rules on categories leave it out."
    by_files = {
        "allowed_items": "sold out (allowed_items lacks it)",
        "blocked_items": "blocked (blocked_items has it)",
    }
    causes = [cause for key, cause in by_files.items() if given.get(key)]
    if dataset.describes_items and not dataset.catalogued()[item]:
        causes.append("missing from the catalogue")
    return f"It is {' or '.join(causes or ['barred by rules that are newer than this release'])}."


def _done(history: History, row: int) -> str:
    standing = PURCHASE if history.log is None else int(history.log.standing[row])
    if history.rated[row] and standing == PURCHASE:
        return f"rated {history.rating[row]:.3g}"
    if standing == PURCHASE and history.count[row] == 0:
        return "sent back"
    done, times = _DONE.get(standing, "bought"), history.frequency[row]
    return f"{done} {times:g} times" if times > 1 and standing in (PURCHASE, VIEW) else done


def _day(time: int) -> str:
    return "" if time == NO_TIME else str(np.datetime64(time, "s").astype("datetime64[D]"))


def _ordinal(number: int) -> str:
    ending = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10)
    return f"{number:,}{ending or 'th'}"
