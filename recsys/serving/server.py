"""Everything that makes lists and predictions for a data set, in its codes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from recsys.core import progress, storage
from recsys.core.arrays import UNKNOWN, Bools, Codes, Floats, Hashes, Longs
from recsys.core.batches import map_ahead
from recsys.core.resources import limits, thread_count
from recsys.core.section import nearest
from recsys.data.activity import Activity
from recsys.data.dataset import Dataset
from recsys.data.hashing import text_hashes
from recsys.data.history import History
from recsys.data.rows import NO_TIME
from recsys.errors import ModelError, SettingsError
from recsys.models.companions import Companions, Orders
from recsys.models.popular import popularity
from recsys.scoring.scores import Lists
from recsys.scoring.shared import SharedScores
from recsys.serving.audience import interest
from recsys.serving.buy_again import own_items
from recsys.serving.control import in_control
from recsys.serving.exclusions import user_hashes
from recsys.serving.maker import ListMaker
from recsys.serving.new_items import NewItems
from recsys.serving.roles import Models
from recsys.serving.rules import Rules
from recsys.serving.tables import (
    bought_together_table,
    buy_again_table,
    recommendations_table,
    similar_table,
    variants_table,
)

Result = TypeVar("Result")

RULES = "rules.npz"
_BATCH_ROWS = 250_000


@dataclass(frozen=True, eq=False)
class ListServer:
    dataset: Dataset
    models: Models
    rules: Rules
    whole_popularity: Floats | None = None
    """Where `dataset` holds only some of the users."""
    whole_activity: Activity | None = None

    @classmethod
    def read(cls, folder: Path) -> ListServer:
        return cls(Dataset.read(folder), Models.read(folder), storage.load(folder / RULES, Rules))

    def write(self, folder: Path) -> None:
        self.dataset.write(folder)
        self.models.write(folder)
        storage.save(self.rules, folder / RULES)

    def named(self, name: str) -> ListServer:
        """The server of a named list."""
        if name not in self.rules.named:
            known = nearest(name, list(self.rules.named)) if self.rules.named else "there are none"
            raise SettingsError(f"no list is named '{name}'; {known}")
        return self._named[name]

    def with_rules(self, rules: Rules) -> ListServer:
        """It shares what this one has worked out from the data."""
        other = replace(self, rules=rules)
        vars(other).update(
            popularity=self.popularity, popular=self.popular, new_items=self.new_items
        )
        return other

    def narrowed(self, items: Bools) -> ListServer:
        """For those of these items that its rules allow."""
        return self.with_rules(replace(self.rules, allowed=self.rules.allowed & items))

    @cached_property
    def _named(self) -> dict[str, ListServer]:
        return {name: self.with_rules(rules) for name, rules in self.rules.named.items()}

    @cached_property
    def popularity(self) -> Floats:
        whole = self.whole_popularity
        return popularity(self.dataset.ratings) if whole is None else whole

    @cached_property
    def popular(self) -> SharedScores:
        return SharedScores(self.popularity)

    @cached_property
    def new_items(self) -> NewItems:
        return NewItems(self.dataset, self.models.ranker, self.popularity)

    @cached_property
    def maker(self) -> ListMaker:
        bars_repeats = not self.rules.allow_repeats and self.dataset.ratings.has_purchases
        rankers = (self.models.ranker_for(self.rules.adds_repeats, bars_repeats),)
        return ListMaker(rankers, self.popular, self.rules, self.models.rater, self.new_items)

    @property
    def activity(self) -> Activity:
        return self.whole_activity or self.dataset.activity

    def hashes(self, ids: pa.Array) -> Hashes | None:
        """Who the users are, for `ListMaker.make`, where the rules need to know."""
        return user_hashes(ids, self.dataset) if self.rules.go_by_user else None

    def lists(self, ids: pa.Array, history: History, top: int, encoded: bool = True) -> pa.Table:
        lists = self.maker.make(history, top, self.hashes(ids))
        predicted = self.maker.predicted_ratings(history, lists)
        return recommendations_table(
            ids, lists, predicted, self.maker.sources, self.dataset, encoded=encoded
        )

    def all_lists(
        self, top: int, ids: pa.Array | None = None, encoded: bool = True
    ) -> Iterator[pa.Table]:
        """In batches, for these users or for everyone."""
        return self._by_users("lists", partial(self.lists, top=top, encoded=encoded), ids, top)

    def buy_again(self, top: int, ids: pa.Array | None = None) -> Iterator[pa.Table]:
        """In batches, for these users or for everyone."""
        ranker = self.models.repeats or self.models.ranker
        model, rules = (
            ranker if ranker.settings.knows_repeats else None,
            replace(self.rules, recent=()),
        )

        def table(ids: pa.Array, history: History) -> pa.Table:
            barred = rules.adding_exclusions(history.emptied(), self.hashes(ids))
            return buy_again_table(ids, own_items(history, barred, model, rules, top), self.dataset)

        return self._by_users("buy again", table, ids, top)

    def bought_together(self, top: int) -> Iterator[pa.Table]:
        """In batches. They are counted afresh from the orders, so a refresh renews them."""
        companions = Companions.fit(Orders.of(self.dataset.ratings).lines)
        items = np.unique(companions.orders.indices).astype(np.int32)

        def table(batch: slice) -> pa.Table:
            lists = companions.top(items[batch], top, self.rules.allowed)
            orders = companions.shared_orders(items[batch], lists)
            return bought_together_table(items[batch], lists, orders, self.dataset)

        return _map_batches("bought together", table, len(items), top)

    def variants(self) -> pa.Table:
        return variants_table(self.dataset)

    def popular_list(self, top: int) -> pa.Table:
        """The list for a user never seen."""
        nobody = self.dataset.ratings.history(np.array([UNKNOWN], np.int32))
        return self.lists(pa.array([""]), nobody, top).select(["rank", "item", "title", "score"])

    def similar_items(self, top: int, items: Codes | None = None) -> Iterator[pa.Table]:
        """In batches, for these items or all. Content speaks for those that nobody has touched."""
        model, allowed = self.models.neighbours or self.models.ranker, self.rules.allowed
        is_known = (model.item_code[:-1] != UNKNOWN) & (self.popularity > 0)
        items = np.arange(model.n_items, dtype=np.int32) if items is None else items
        items = items[(is_known | self.dataset.present_items())[items]]

        def table(batch: slice) -> pa.Table:
            chosen, length = items[batch], min(top, model.n_items)
            lists, known = Lists.empty(len(chosen), length), is_known[chosen]
            if known.any() and (scores := model.similarity(chosen[known])):
                found = scores.top(length, self._itself(chosen[known]), allowed)
                lists.item[known], lists.score[known] = found.item, found.score
            if (alone := ~(lists.score[:, 0] > 0)).any():
                found = self.new_items.similar(
                    chosen[alone], length, self._itself(chosen[alone]), allowed
                )
                lists.item[alone], lists.score[alone] = found.item, found.score
            lists.item[lists.score <= 0] = UNKNOWN
            return similar_table(chosen, lists, self.dataset)

        return _map_batches("similar items", table, len(items), top)

    def audience(self, item: int, top: int) -> pa.Table:
        """`rank, user, score` of the users most likely to want an item, which may be unlisted."""
        data, model = self.dataset.ratings, self.maker.rankers[0]
        if self.new_items.flags[item]:
            if not self.new_items.content:
                raise ModelError(
                    f"nothing is known of the item '{data.items.ids[item]}' but its id. Give a "
                    "catalogue that describes it, with --items."
                )
            model = self.new_items.content
        span = data.end - int(data.time.min(initial=data.end, where=data.time != NO_TIME))

        def table(ids: pa.Array, history: History) -> pa.Table:
            seen = self.rules.seen(history, self.hashes(ids))
            score = interest(model, item, history, seen, self.rules.allowed, span)
            is_control = in_control(text_hashes(ids), self.rules.control)
            return pa.table({"user": ids, "score": score}).filter((score > 0) & ~is_control)

        scored = pa.concat_tables(self._by_users("audience", table, None, 50))
        best = scored.sort_by([("score", "descending")]).slice(0, top)
        return best.add_column(0, "rank", pa.array(np.arange(1, len(best) + 1, dtype=np.int32)))

    def predict(self, users: Codes, items: Codes, times: Longs) -> Floats:
        """A pair whose time is NO_TIME is predicted as of its user's last time."""
        if (rater := self.models.rater) is None:
            raise ModelError("the data has no ratings, so none can be predicted. Ask for lists.")
        order = np.argsort(users, kind="stable")

        def ratings(batch: slice) -> Floats:
            rows = order[batch]
            distinct, user = np.unique(users[rows], return_inverse=True)
            history = self.dataset.ratings.history(distinct)
            time = np.where(times[rows] == NO_TIME, history.last_times[user], times[rows])
            return rater.predict(history, user.astype(np.int32), items[rows], time)

        predicted = np.empty(len(users), np.float32)
        predicted[order] = np.concatenate(list(_map_batches("predict", ratings, len(order), 1)))
        return predicted

    def _by_users(
        self,
        name: str,
        make: Callable[[pa.Array, History], pa.Table],
        ids: pa.Array | None,
        top: int,
    ) -> Iterator[pa.Table]:
        data = self.dataset.ratings
        if ids is None:
            ids, users = data.users.ids, np.arange(data.n_users, dtype=np.int32)
        else:
            users = self.dataset.user_codes(ids)

        def table(batch: slice) -> pa.Table:
            return make(ids[batch], data.history(users[batch]))

        return _map_batches(name, table, len(users), top)

    def _itself(self, items: Codes) -> History:
        """Histories of one item each, so that no item is similar to itself."""
        nobody = self.dataset.ratings.history(np.full(len(items), UNKNOWN, np.int32))
        return nobody.including(np.arange(len(items), dtype=np.int32), items)


def _map_batches(
    description: str, function: Callable[[slice], Result], total: int, rows_each: int
) -> Iterator[Result]:
    """There is at least one batch, so that an empty result still has its columns."""
    rows = total * rows_each
    least = 2 if rows > _BATCH_ROWS // 4 else 1
    count = max(min(max(-(-rows // _BATCH_ROWS), least), total), 1)
    batches = [slice(total * n // count, total * (n + 1) // count) for n in range(count)]

    def on_one_thread(batch: slice) -> Result:
        with limits(threads=1):
            return function(batch)

    # A thread for each batch also shares out the work between kernels. Those left over, too few
    # to go round, each take all the threads.
    even = count - count % thread_count()
    results = chain(map_ahead(on_one_thread, batches[:even]), map(function, batches[even:]))
    with progress.bar(description, count) as advance:
        for result in results:
            yield result
            advance(1)
