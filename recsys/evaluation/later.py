"""Scoring anyone's lists on the events that came after them."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.arrays import UNKNOWN, Codes
from recsys.data.dataset import Dataset
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.data.vocabulary import Vocabulary, as_ids
from recsys.errors import InputError
from recsys.evaluation.evaluate import accuracy
from recsys.evaluation.leaderboard import Figure
from recsys.evaluation.measure import Measure
from recsys.scoring.metrics import RANKING_METRICS

log = logging.getLogger("recsys")


@dataclass(frozen=True)
class ListScores:
    k: int
    figures: dict[str, Figure]
    """By metric."""
    users_without_list: int
    """They came later too, but are not judged."""
    ndcg: Measure
    """User by user, to set beside that of other lists for the same users."""

    def as_dict(self) -> dict[str, Any]:
        return {
            **{name: figure.value for name, figure in self.figures.items()},
            "intervals": {name: [one.low, one.high] for name, one in self.figures.items()},
            "k": self.k,
            "users": self.figures["ndcg"].users,
            "users_without_list": self.users_without_list,
        }


def score_lists(
    lists: pa.Table, dataset: Dataset, k: int, earlier: Interactions | None = None
) -> ListScores:
    """`lists` has `user, item, order`. What a user had in `earlier` is not wanted again."""
    if not len(lists):
        raise InputError("the lists have no rows. Export them again.")
    later = dataset.ratings
    # Ids as the events write them: a variant as its product, and an address in lower case.
    users, user = _encoded(lists["user"], later.users.decode(dataset.user_codes(lists["user"])))
    listed, item = _encoded(lists["item"], later.items.decode(dataset.item_codes(lists["item"])))
    items = listed.union(later.items)
    top = _top(user, items.codes(listed.ids)[item], lists["order"].to_numpy(), users, k)
    held = history_of(later, users, items)
    known = held.emptied() if earlier is None else history_of(earlier, users, items)
    measures = accuracy(top, held, known, False, k)
    figures = {
        name: Figure.of(found) for name in RANKING_METRICS if (found := measures[name].estimate())
    }
    if not figures:
        raise InputError(
            f"no user with a list, such as '{users.ids[0]}', chose anything in the later events, "
            f"whose users are like '{later.users.ids[0]}'. Check that both write ids alike."
        )
    if (later.items.codes(listed.ids) == UNKNOWN).all():
        log.warning(
            "No listed item, such as '%s', is in the later events, whose items are like '%s'. "
            "Check that both write ids alike.",
            listed.ids[0],
            later.items.ids[0],
        )
    choosers = later.users.ids.take(np.unique(later.user[later.liked]))
    unlisted = int(np.count_nonzero(users.codes(choosers) == UNKNOWN))
    return ListScores(k, figures, unlisted, measures["ndcg"])


def history_of(data: Interactions, users: Vocabulary, items: Vocabulary) -> History:
    """The rows of these users and items, in their codes."""
    rows = data.history(data.users.codes(users.ids))
    item = items.codes(data.items.ids)[rows.item]
    return replace(rows, item=item, catalogue_size=len(items)).select(item != UNKNOWN)


def _encoded(given: pa.ChunkedArray, known: pa.Array) -> tuple[Vocabulary, Codes]:
    return Vocabulary.encode(pc.coalesce(known, as_ids(given)))


def _top(user: Codes, item: Codes, order: np.ndarray, users: Vocabulary, k: int) -> Codes:
    """Users x places. An item that a list repeats takes its places, and is a hit once."""
    rows = np.lexsort((order, user))
    user, item = user[rows], item[rows]
    place = np.arange(len(user)) - np.searchsorted(user, user)
    user, item, place = (column[place < k] for column in (user, item, place))
    _, first = np.unique(user.astype(np.int64) << 32 | item, return_index=True)
    top = np.full((len(users), k), UNKNOWN, np.int32)
    top[user[first], place[first]] = item[first]
    return top
