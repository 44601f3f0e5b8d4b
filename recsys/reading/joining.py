"""Joining a catalogue and user info to the ratings, and saying how well they match."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow.compute as pc

from recsys.data.attributes import Attributes
from recsys.data.bots import bots
from recsys.data.dataset import Dataset
from recsys.data.interactions import Interactions
from recsys.data.vocabulary import Vocabulary
from recsys.errors import InputError, NoMatchError
from recsys.reading.questions import Question, Questions
from recsys.reading.summary import counted, listed

Table = TypeVar("Table")
Ratings = TypeVar("Ratings")
Joined = TypeVar("Joined")


def read_together(
    describe: Callable[[str], Table | None],
    convert: Callable[[Table | None], Ratings],
    join: Callable[[Ratings, Table | None, Table | None], Joined],
    do_without: Callable[[str, InputError], None],
) -> tuple[Ratings, Joined]:
    """Read the "items" and the "user_info", then the ratings given those items, and join them.

    A file that was only found beside the ratings must not stop the reading. `do_without` hears of
    one that is unreadable or matches nothing, and raises the error if the user had named it.
    The questions on all of them are asked together.
    """
    tables: dict[str, Table | None] = dict.fromkeys(("items", "user_info"))
    asked: list[Question] = []
    for role in tables:
        try:
            tables[role] = describe(role)
        except Questions as error:
            asked += error.questions
        except InputError as error:
            do_without(role, error)
    try:
        ratings = convert(tables["items"])
    except Questions as error:
        asked = error.questions + asked
    if asked:
        raise Questions(asked)
    while True:
        try:
            return ratings, join(ratings, tables["items"], tables["user_info"])
        except NoMatchError as error:
            do_without(error.role, error)
            tables[error.role] = None


def told_of_bots(count: int) -> list[str]:
    line = (
        f"Taken for bots, with far more events than the others: {counted(count, 'user')}. "
        "They get lists, but no model learns from them."
    )
    return [line] if count else []


def join_checked(
    ratings: Interactions,
    catalogue: Attributes | None,
    user_info: Attributes | None,
    from_rows: Attributes | None = None,
) -> tuple[Dataset, list[str]]:
    """Also returns a sentence for each table. One that matches nothing is an error.

    `from_rows` has the parents and titles that the ratings themselves gave.
    """
    lines = told_of_bots(int(bots(ratings).sum()))
    if catalogue is not None:
        rated = ratings.items.subset(np.flatnonzero(ratings.item_sizes).astype(np.int32))
        share = matched_share(catalogue, rated, "items")
        lines.append(f"The catalogue has an entry for {share:.1%} of the rated items.")
        if n_unpublished := int(catalogue.unpublished().sum()):
            lines.append(
                f"The catalogue marks {counted(n_unpublished, 'item')} as draft, archived or "
                "hidden. Such items are not listed, unless `rules.allow_unpublished` is set."
            )
    if user_info is not None:
        share = matched_share(user_info, ratings.users, "user_info")
        lines.append(f"The user info has an entry for {share:.1%} of the users.")
    dataset = Dataset.join(ratings, catalogue, user_info)
    if from_rows is not None and from_rows.has("parent"):
        dataset = dataset.with_variants(
            Attributes(from_rows.table.filter(pc.field("parent").is_valid()))
        )
    if from_rows is not None and from_rows.has("title"):
        titled = Attributes(from_rows.table.filter(pc.field("title").is_valid()))
        table = dataset.catalogue.table
        titles = titled.aligned(dataset.ratings.items).table["title"]
        table = table.set_column(1, "title", pc.coalesce(table["title"], titles))
        dataset = replace(dataset, catalogue=Attributes(table))
    return dataset, lines


def matched_share(attributes: Attributes, vocabulary: Vocabulary, role: str) -> float:
    """The share of the vocabulary that has an entry; `role` is "items" or "user_info"."""
    ids = attributes.table["id"].combine_chunks()
    matched = pc.sum(pc.is_in(vocabulary.ids, ids)).as_py()
    if not matched:
        file, section = ("catalogue", "catalogue") if role == "items" else ("user file", role)
        raise NoMatchError(
            f"No id in the {file} is in the ratings: its ids are like {listed(ids[:3].to_pylist())}"
            f", and theirs like {listed(vocabulary.ids[:3].to_pylist())}. Give the file that "
            f"belongs to these ratings, or set `input.{section}.id` to the right column.",
            role,
        )
    return float(matched / len(vocabulary))
