"""Checking the written tables against what is promised of them, before anyone reads them."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from recsys.core.arrays import UNKNOWN, Codes
from recsys.core.batches import map_ahead
from recsys.data.interactions import Interactions
from recsys.publishing.coded import codes_in
from recsys.publishing.release import row_groups
from recsys.publishing.tables import BUY_AGAIN, RECOMMENDATIONS, PublishedTable, tables_in
from recsys.scoring.metrics import hits
from recsys.serving.rules import Rules

_LABELS = ("title", "category", "source", "because")


def breaches(folder: Path, data: Interactions, rules: Rules) -> list[str]:
    """Each promise that the tables in `folder` break."""
    found = [
        one
        for table in tables_in(folder)
        for one in table_breaches(table, folder / table.file, data, rules)
    ]
    return found + emptiness(folder)


def table_breaches(
    table: PublishedTable, path: Path, data: Interactions, rules: Rules
) -> list[str]:
    """Of a table, or of its part for the users in `data`. A row group must hold whole lists."""
    name, columns = table.file, list(table.columns)
    if any(file.schema_arrow.names != columns for file, group in row_groups(path) if group == 0):
        return [f"{name}: its columns are not {', '.join(columns)}"]
    if "rank" not in columns:
        return []
    if table.list_name:
        rules = rules.named[table.list_name]
    needed = [c for c in columns if c not in _LABELS]
    groups = (file.read_row_group(group, needed) for file, group in row_groups(path))
    problems: list[str] = []
    lists_held = np.zeros(data.n_users, np.int32)
    check = partial(_group_breaches, table, data, rules)
    for broken, users in map_ahead(check, filter(len, groups)):
        problems += broken
        np.add.at(lists_held, users, 1)
    if lists_held.max() > 1:
        problems.append("a user has two lists")
    without_list = np.flatnonzero(lists_held == 0).astype(np.int32)
    if table.serves_everyone and _some_unserved(without_list, data, rules):
        problems.append("a user has no list")
    return [f"{name}: {problem}" for problem in dict.fromkeys(problems)]


def emptiness(folder: Path) -> list[str]:
    if any(file.metadata.num_rows for file, _ in row_groups(folder / RECOMMENDATIONS.file)):
        return []
    return [f"{RECOMMENDATIONS.file}: it is empty, as no user has an item left to list"]


def _group_breaches(
    kind: PublishedTable, data: Interactions, rules: Rules, table: pa.Table
) -> tuple[list[str], Codes]:
    """Also the users whose lists the group holds."""
    table, users = table.combine_chunks(), np.empty(0, np.int32)
    item = codes_in(table[kind.listed].chunk(0), data.items)
    owner = np.zeros(len(table), np.int32)
    if kind.owner:
        owner = codes_in(
            table[kind.owner].chunk(0), data.users if kind.owner == "user" else data.items
        )
    if (item == UNKNOWN).any() or (owner == UNKNOWN).any():
        return ["an id is not in the input"], users
    starts = np.diff(owner, prepend=UNKNOWN) != 0
    row = np.cumsum(starts) - 1
    place = np.arange(len(table)) - np.flatnonzero(starts)[row]
    lists = np.full((row[-1] + 1, place.max() + 1), UNKNOWN, np.int32)
    lists[row, place] = item
    ordered = np.sort(lists, axis=1)
    kept = {
        "ranks do not run 1, 2, 3...": (table["rank"].to_numpy() == place + 1).all(),
        "a list repeats an item": not ((np.diff(ordered) == 0) & (ordered[:, 1:] >= 0)).any(),
        "a score is not a number": np.isfinite(table["score"].to_numpy()).all(),
        "an item is blocked": rules.allowed[item].all(),
    }
    if kind.owner == "user":
        users = owner[starts]
    if kind is BUY_AGAIN:
        bought = data.history(users)
        own = hits(lists, bought.select(bought.kept)) | (lists == UNKNOWN)
        kept["a list holds an item that its user has not bought"] = own.all()
    if kind.serves_everyone:
        excluded = rules.seen_in(data, users)
        kept["a list holds an item that its user has"] = not hits(lists, excluded).any()
        if data.scale:
            predicted = table["predicted_rating"].to_numpy()
            kept["a predicted rating is off the scale"] = (
                data.scale.clip(predicted) == predicted
            ).all()
    return [promise for promise, holds in kept.items() if not holds], users


def _some_unserved(without_list: Codes, data: Interactions, rules: Rules) -> bool:
    """A user may lack a list only if the rules leave them nothing."""
    return rules.min_predicted is None and rules.leave_an_item(data, without_list)
