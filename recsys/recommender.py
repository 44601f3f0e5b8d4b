"""A trained model or a release, spoken to in the user's own ids."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.compute.parallel import one_blas_thread
from recsys.core.arrays import UNKNOWN, Codes, Floats
from recsys.core.atomic import replacing
from recsys.core.places import local_path
from recsys.data.attributes import Attributes
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.data.log import PURCHASE
from recsys.data.rows import NO_TIME
from recsys.data.vocabulary import as_ids
from recsys.errors import InputError, ModelError, SettingsError
from recsys.evaluation.leaderboard import curves_table
from recsys.models.registry import model_settings
from recsys.models.trained import Trained, train
from recsys.scoring.dense import DenseScores
from recsys.serving.carts import with_items
from recsys.serving.given_rules import with_given
from recsys.serving.on_request import among
from recsys.serving.roles import tells_similar_items
from recsys.serving.server import ListServer
from recsys.serving.tables import plain

if TYPE_CHECKING:
    import pandas as pd

Ids = Iterable[str | int]
_TOP = 25
_NEW_PERSON = "new"


@dataclass(frozen=True, eq=False, repr=False)
class Recommender:
    server: ListServer

    def __repr__(self) -> str:
        return f"Recommender({self.server.models.ranker.name}, {self._data})"

    def predict(self, users: Ids, items: Ids, timestamps: Iterable[Any] | None = None) -> Floats:
        """A rating within the scale for each pair, known or not. Times are dates or seconds."""
        user, item = self.server.dataset.user_codes(users), self.server.dataset.item_codes(items)
        times = np.full(len(user), NO_TIME)
        if timestamps is not None:
            from recsys.reading.loading import as_seconds

            times = as_seconds(timestamps)
        if not len(user) == len(item) == len(times):
            raise InputError(
                f"{len(user)} users, {len(item)} items: give one of each (and one timestamp, "
                "if any) for every pair."
            )
        return self._with_ratings.predict(user, item, times)

    def recommend(
        self,
        users: Ids | None = None,
        top: int | None = None,
        min_predicted: float | None = None,
        *,
        list: str | None = None,
        rules: Mapping[str, Any] | None = None,
        candidates: Ids | None = None,
    ) -> pd.DataFrame:
        """Lists, with the columns of `recommendations.parquet`.

        Args:
            users: By default, everyone. A user never seen gets the popular list.
            top: The length of each list. By default 25, or that of the named list.
            min_predicted: List only items whose predicted rating is at least this.
            list: The name of one of a release's named lists.
            rules: Settings of `[rules]`, on top of the release's own.
            candidates: Re-rank these items alone. By default all that the rules allow are listed.
        """
        ids = None if users is None else pc.unique(as_ids(users))
        server, top = self._ruled(top, min_predicted, list, rules, candidates)
        return _frame(server.all_lists(top, ids, encoded=False))

    def recommend_for(
        self,
        ratings: Any,
        top: int | None = None,
        min_predicted: float | None = None,
        *,
        list: str | None = None,
        rules: Mapping[str, Any] | None = None,
        candidates: Ids | None = None,
    ) -> pd.DataFrame:
        """Lists for new people, with no retraining.

        `ratings` is a dict from id or title to rating (None for a purchase), or a table or file of
        `item, rating`, which may have a `user` column.
        """
        server, top = self._ruled(top, min_predicted, list, rules, candidates)
        read = self._one_person if isinstance(ratings, dict) else self._read_people
        with one_blas_thread():  # once, and not around each of the models' steps
            return _frame([server.lists(*read(ratings), top, encoded=False)])

    def similar(self, item: Any, top: int = 25) -> pd.DataFrame:
        """The items most like one. Text that could be an id is never looked for in titles."""
        code = np.array([self._item_code(item, by_title=not self.could_be_id(item))], np.int32)
        frame = _frame(self._with_neighbours.similar_items(_at_least_one(top), code))
        similar = self._data.items.codes(frame["similar_item"])
        return frame.assign(**self._labels(similar, "title", "category"))

    def buy_again(self, users: Ids | None = None, top: int = 25) -> pd.DataFrame:
        """What these users, or all, have bought before and are likeliest to buy again."""
        ids = None if users is None else pc.unique(as_ids(users))
        return _frame(self.server.buy_again(_at_least_one(top), ids))

    def bought_together(self, top: int = 25) -> pd.DataFrame:
        """For each item, those that share its orders most beyond chance. It needs order ids."""
        return _frame(self.server.bought_together(_at_least_one(top)))

    def audience(self, item: str | int, top: int = 100) -> pd.DataFrame:
        """`rank, user, score` of the users most likely to want the item with this id."""
        return _frame(
            [self.server.audience(self._item_code(item, by_title=False), _at_least_one(top))]
        )

    def history(self, users: Ids) -> pd.DataFrame:
        """These users' own ratings, best first, beside the predictions for them."""
        ids = pc.unique(as_ids(users))
        rows = self._data.history(self.server.dataset.user_codes(ids))
        predicted = np.full(len(rows), np.nan, np.float32)
        if self._data.scale:
            predicted = self._with_ratings.predict(rows.code[rows.user], rows.item, rows.time)
        columns = {
            "user": ids.take(rows.user),
            **self._labels(rows.item, "item", "title", "category"),
        }
        table = pa.table(columns | {"rating": rows.rating, "predicted_rating": predicted})
        return _frame([table.take(np.lexsort((-rows.count, -rows.rating, rows.user)))])

    def item_vectors(self) -> pd.DataFrame:
        """A row for each item that the model knows, indexed by its id."""
        model, scores = self._factors(np.empty(0, np.int32))
        return _vectors(scores.items.vectors, self._data.items.decode(model.items), "item")

    def user_vectors(self, users: Ids | None = None) -> pd.DataFrame:
        """The same for these users or all, folded in if need be. A score is the product of a user's
        and an item's vector, plus any biases."""
        ids = self._data.users.ids if users is None else pc.unique(as_ids(users))
        return _vectors(
            self._factors(self.server.dataset.user_codes(ids))[1].user_vectors, ids, "user"
        )

    def curve(self) -> pd.DataFrame:
        """Training and validation error by epoch. A release's final fits have no validation."""
        models = self.server.models.by_role().values()
        return _frame([curves_table({model.name: model.curve for model in models})])

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a new folder, which `recsys.load` opens."""
        folder = local_path(folder)
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"{folder} exists. Name a new folder, or delete that one first.")
        with replacing(folder) as unfinished:
            self.server.write(unfinished)

    def find_item(self, wanted: Any) -> dict[str, str | None]:
        """The id, title and category of the item meant. Among titles, the most rated one wins."""
        code = self._item_code(wanted, by_title=True)
        return {name: column[code].as_py() for name, column in self.server.dataset.labels.items()}

    def strangers(self, users: Ids) -> list[str]:
        """Those of these users who were not in the data."""
        ids = as_ids(users)
        unknown: list[str] = ids.filter(self.server.dataset.user_codes(ids) == UNKNOWN).to_pylist()
        return unknown

    def could_be_id(self, item: Any) -> bool:
        """All but several words, where no item's id is several words."""
        if " " not in as_ids([item])[0].as_py():
            return True
        return bool(pc.match_substring(self._data.items.ids, " ").true_count)

    def _item_code(self, wanted: Any, *, by_title: bool) -> int:
        text = as_ids([wanted])[0].as_py()
        if (code := int(self.server.dataset.item_codes([text])[0])) != UNKNOWN:
            return code
        if not by_title:
            raise InputError(
                f"no item has the id '{text}'. To search the titles, use `find_item` or --title."
            )
        catalogue = self.server.dataset.catalogue
        if not catalogue.has("title"):
            raise InputError(
                f"no item has the id '{text}', and there are no titles. Give a catalogue, with "
                "--items or `items=`."
            )
        titles = pc.utf8_lower(catalogue.table["title"].combine_chunks())
        for match in (pc.equal, pc.starts_with, pc.match_substring, _has_each_word):
            if len(found := np.flatnonzero(match(titles, text.lower()).fill_null(False))):
                return int(found[np.argmax(self._data.item_sizes[found])])
        raise InputError(f"no item has the id '{text}', or that in its title. Try fewer words.")

    def _factors(self, users: Codes) -> tuple[Trained, DenseScores]:
        """Of the ranker, or else of the rating model."""
        models = self.server.models
        for model in filter(None, (models.ranker, models.rating_model)):
            scores = model.scorer.scores(model.own_history(self._data.history(users)))
            if isinstance(scores, DenseScores):
                return model, scores
        raise ModelError(f"{models.ranker.name} has no vectors. Fit ials or matfac-als for them.")

    @property
    def _data(self) -> Interactions:
        return self.server.dataset.ratings

    @cached_property
    def _with_ratings(self) -> ListServer:
        """`baseline` stands in where the model predicts no ratings."""
        models = self.server.models
        if models.rater or not self._data.scale:
            return self.server
        stand_in = train(model_settings("baseline"), self._data)
        return replace(self.server, models=replace(models, rating_model=stand_in))

    @cached_property
    def _with_neighbours(self) -> ListServer:
        models = self.server.models
        if models.neighbours or tells_similar_items(models.ranker):
            return self.server
        stand_in = train(model_settings("rp3beta"), self._data)
        return replace(self.server, models=replace(models, neighbours=stand_in))

    @cached_property
    def _parents(self) -> Attributes:
        variants, product = self.server.dataset.variants
        return Attributes.from_columns(
            id=variants.ids, parent=self._data.items.decode(product[:-1])
        )

    def _ruled(
        self,
        top: int | None,
        min_predicted: float | None,
        name: str | None,
        rules: Mapping[str, Any] | None,
        candidates: Ids | None,
    ) -> tuple[ListServer, int]:
        server = self._with_ratings if name is None else self._with_ratings.named(name)
        usual = _TOP if name is None else server.rules.top or _TOP
        dataset = server.dataset
        if candidates is not None:
            wanted = among(dataset, as_ids(candidates))
            server, usual = server.narrowed(wanted), max(int(wanted.sum()), 1)
        top = _at_least_one(usual if top is None else top)
        if rules:
            server = server.with_rules(with_given(server.rules, rules, dataset, top))
        if min_predicted is not None:
            server = server.with_rules(server.rules.with_min_predicted(min_predicted, dataset))
        return server, top

    def _labels(self, items: Codes, *names: str) -> dict[str, pa.Array]:
        return {name: self.server.dataset.labels[name].take(items) for name in names}

    def _one_person(self, ratings: dict[Any, float | None]) -> tuple[pa.Array, History]:
        dataset, named = self.server.dataset, as_ids(ratings)
        item = dataset.item_codes(named)
        for at in np.flatnonzero(item == UNKNOWN):
            item[at] = pc.index(dataset.labels["title"], named[at]).as_py()
        self._require_known(item, named)
        try:
            given = self._on_the_scale(np.array([*ratings.values()], np.float32))
        except (TypeError, ValueError):
            raise InputError("give each item a number, or None for a purchase.") from None
        nobody = self._data.history(np.array([UNKNOWN], np.int32))
        return as_ids([_NEW_PERSON]), with_items(nobody, item, given)

    def _read_people(self, ratings: Any) -> tuple[pa.Array, History]:
        from recsys.reading.ratings import read_ratings
        from recsys.reading.settings import InputSettings

        people, data = ratings, self._data
        if not isinstance(people, Interactions):
            source = Path(ratings) if isinstance(ratings, str | PathLike) else ratings
            settings = InputSettings()
            people = read_ratings(
                [source], settings, None, self._parents, one_user=_NEW_PERSON
            ).data
        if people.log:  # a cart is no purchase just because these people have bought nothing
            strongest = data.log.strongest if data.log else PURCHASE
            people = replace(people, log=replace(people.log, strongest=strongest))
        people = replace(people, rating=self._on_the_scale(people.rating), scale=data.scale)
        history = people.history(now=np.full(people.n_users, max(people.end, data.end)))
        item = data.items.codes(people.items.ids)[history.item]
        self._require_known(item, people.items.ids)
        history = history.recoded(np.full(people.n_users, UNKNOWN, np.int32), item, data.n_items)
        # Ratings with no time were given just now.
        time = np.where(history.time == NO_TIME, history.now[history.user], history.time)
        return people.users.ids, replace(history, time=time)

    def _require_known(self, item: Codes, ids: pa.Array) -> None:
        if (item == UNKNOWN).all():
            example = f", such as '{ids[0]}'," if len(ids) else ""
            raise InputError(
                f"none of the rated items{example} is known. "
                f"Write ids as in the training data, such as '{self._data.items.ids[0]}'."
            )

    def _on_the_scale(self, ratings: Floats) -> Floats:
        scale, given = self._data.scale, ratings[~np.isnan(ratings)]
        if scale is None:
            return np.full_like(ratings, np.nan)
        if len(off := given[scale.clip(given) != given]):
            raise InputError(
                f"the rating {off[0]:g} is off the model's scale. "
                f"Rate from {scale.low:g} to {scale.high:g}."
            )
        return ratings


def _has_each_word(titles: pa.Array, text: str) -> pa.Array:
    """In any order, since some catalogues write "Matrix, The" and the like."""
    return reduce(pc.and_, (pc.match_substring(titles, word) for word in text.split() or [text]))


def _at_least_one(top: int) -> int:
    if top < 1:
        raise SettingsError(f"top is {top}; ask for at least 1 item.")
    return top


def _vectors(vectors: Floats, ids: pa.Array, name: str) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(vectors, pd.Index(ids.to_pandas(), name=name), copy=True)


def _frame(tables: Iterable[pa.Table]) -> pd.DataFrame:
    return pa.concat_tables(map(plain, tables)).to_pandas()
