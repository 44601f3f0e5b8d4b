"""The commands that ask the current release: `recommend`, `similar`, `audience` and `predict`."""

from __future__ import annotations

import sys
from collections import defaultdict
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from flows.cli.options import Config, Json, Output, Top, WorkspaceFolder, table_file, workspace_of
from flows.cli.terminal import narrating, printable, say, say_json, say_table
from recsys.errors import SettingsError
from recsys.publishing.release import Release
from recsys.publishing.titles import with_reasons_named, with_titles

if TYPE_CHECKING:
    import pandas as pd

    from recsys.recommender import Recommender

Rows = list[dict[str, Any]]

_LIST_COLUMNS = ["rank", "item", "title", "category", "predicted_rating", "source", "because"]
_HISTORY_COLUMNS = ["item", "title", "category", "rating", "predicted_rating"]


def recommend(
    user: Annotated[list[str] | None, Argument(metavar="USER...", help="Users' ids.")] = None,
    users: Annotated[
        str | None, Option(metavar="FILE", help="Ids in a column, or on one line with commas.")
    ] = None,
    ratings: Annotated[
        Path | None, Option(metavar="FILE", help="A new person's `item, rating` rows.")
    ] = None,
    top: Top = None,
    min_predicted: Annotated[
        float | None, Option(metavar="X", help="List only items predicted at least this.")
    ] = None,
    named: Annotated[
        str | None, Option("--list", metavar="NAME", help="Show this named list.")
    ] = None,
    history: Annotated[
        bool, Option("--history", help="Show each user's own ratings beside the predicted ones.")
    ] = False,
    as_json: Json = False,
    config: Config = None,
    workspace: WorkspaceFolder = None,
) -> None:
    """Show lists, with titles, from the current release."""
    home = workspace_of(workspace, config)
    release = home.store.require_current()
    published_top = release.record["settings"]["top"]
    top, ids = top or (None if named else published_top), list(user or [])
    if users is not None:
        from recsys.reading.ids import read_ids
        from recsys.sources.fetch import fetch_files

        ids += read_ids(fetch_files(users, home.downloads), "user").to_pylist()
    if not ids and ratings is None:
        raise SettingsError("name a user, a file of users (--users) or of ratings (--ratings).")

    lists: dict[str, Rows] = {one: [] for one in ids}
    if ids and min_predicted is None and not named and top and top <= published_top:
        lists |= _by_user([row for row in release.lists_of(ids) if row["rank"] <= top])
    unanswered = [one for one, rows in lists.items() if not rows]
    histories: dict[str, Rows] = {}
    if unanswered or history or ratings:
        model = _open(release)
        for one in model.strangers(unanswered):
            print(
                printable(f"User {one} has no ratings, so gets the popular list."), file=sys.stderr
            )
        lists |= _by_user(_records(model.recommend(unanswered, top, min_predicted, list=named)))
        if ratings:
            lists |= _by_user(
                _records(model.recommend_for(ratings, top, min_predicted, list=named))
            )
        if history:
            histories = _by_user(_records(model.history(ids)))
    explained = (with_titles if as_json else with_reasons_named)(release, [*chain(*lists.values())])
    _show_lists(lists | _by_user(explained), histories, as_json)


def similar(
    item: Annotated[list[str], Argument(metavar="ITEM", help="An id, or part of a title.")],
    title: Annotated[bool, Option("--title", help="Search the titles for any text.")] = False,
    top: Top = 10,
    as_json: Json = False,
    config: Config = None,
    workspace: WorkspaceFolder = None,
) -> None:
    """Show the items most like one."""
    model = _open(workspace_of(workspace, config).store.require_current())
    text = _item_meant(model, item, title, for_a_program=as_json)
    rows = _records(model.similar(text, top or 10))
    if as_json:
        say_json(rows)
        return
    name = _named(model, text)
    say(f"Like {name}:" if rows else f"Too little is known of {name} to find similar items.")
    say_table(rows, ["rank", "similar_item", "title", "category", "score"], digits=3)


def audience(
    item: Annotated[list[str], Argument(metavar="ITEM", help="An id, or part of a title.")],
    title: Annotated[bool, Option("--title", help="Search the titles for any text.")] = False,
    top: Annotated[int, Option(metavar="N", min=1, help="How many users.")] = 100,
    output: Annotated[
        Path | None,
        Option(metavar="FILE", callback=table_file, help="Write a .csv or .parquet file."),
    ] = None,
    as_json: Json = False,
    config: Config = None,
    workspace: WorkspaceFolder = None,
) -> None:
    """Show the users most likely to want an item."""
    model = _open(workspace_of(workspace, config).store.require_current())
    found = _item_meant(model, item, title, for_a_program=as_json or output is not None)
    users = model.audience(found, top)
    if output:
        import pyarrow as pa

        from flows.cli.converting import write_table

        write_table(pa.table(users), output)
        say(f"{output}: {len(users):,} users")
    elif as_json:
        say_json(_records(users))
    else:
        say(f"For {_named(model, found)}:" if len(users) else f"No user is known to suit {found}.")
        say_table(_records(users), ["rank", "user", "score"], digits=3)


def predict(
    pairs: Annotated[str, Argument(metavar="PAIRS", help="A table of user, item[, timestamp].")],
    output: Output,
    config: Config = None,
    workspace: WorkspaceFolder = None,
) -> None:
    """Write user, item, predicted_rating for a table of pairs."""
    from flows.cli.converting import predict_pairs
    from recsys.settings import Settings

    settings = Settings.load(config, workspace=workspace)
    home = workspace_of(settings.workspace, None)
    model = _open(home.store.require_current())
    with narrating():
        count = predict_pairs(model, pairs, settings, output)
    say(f"{output}: {count:,} predicted ratings")


COMMANDS = (recommend, similar, audience, predict)


def _open(release: Release) -> Recommender:
    from recsys.recommender import Recommender
    from recsys.serving.server import ListServer

    release.require_whole(quickly=True)
    return Recommender(ListServer.read(release.folder))


def _item_meant(model: Recommender, words: list[str], by_title: bool, for_a_program: bool) -> str:
    """A person sees which title a word has found. A program does not, and a number is no word."""
    text = " ".join(words)
    if by_title or not model.could_be_id(text) or (text.isalpha() and not for_a_program):
        return str(model.find_item(text)["item"])
    return text


def _named(model: Recommender, item: str) -> str:
    found = model.find_item(item)
    return (
        str(found["item"])
        if found["title"] == found["item"]
        else "{title} ({item})".format(**found)
    )


def _records(frame: pd.DataFrame) -> Rows:
    rows: Rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return rows


def _by_user(rows: Rows) -> dict[str, Rows]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["user"]].append(row)
    return grouped


def _show_lists(lists: dict[str, Rows], histories: dict[str, Rows], as_json: bool) -> None:
    if as_json:
        say_json([{"user": u, "items": lists[u], "history": histories.get(u)} for u in lists])
        return
    for user, rows in lists.items():
        say(f"For user {user}:" if rows else f"No item is left to list for user {user}.")
        say_table(rows, _LIST_COLUMNS)
        if own := histories.get(user):
            say()
            say(f"User {user}'s own ratings:")
            say_table(own, _HISTORY_COLUMNS)
        say()
