"""The release as a graph, in the CSV format of `neo4j-admin database import`.

(:User)-[:RATED]->(:Item), (:User)-[:RECOMMENDED]->(:Item), (:Item)-[:SIMILAR_TO]->(:Item),
and likewise BUY_AGAIN, BOUGHT_TOGETHER and, for the named lists, LISTED.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.batches import BATCH_ROWS, map_ahead
from recsys.data.log import NO_TIME, PURCHASE, RETURN, Kind
from recsys.publishing.destinations.columns import importable_lines
from recsys.publishing.destinations.folder import FolderDestination
from recsys.publishing.tables import (
    BOUGHT_TOGETHER,
    BUY_AGAIN,
    POPULAR,
    RECOMMENDATIONS,
    SIMILAR_ITEMS,
    VARIANTS,
    tables_in,
)

if TYPE_CHECKING:
    from recsys.data.attributes import Attributes
    from recsys.data.interactions import Interactions

# The importer has no escape for its array delimiter, and real categories hold its default, ";".
ARRAY_DELIMITER = "\x1f"

# For each file, the importer's name for each of our columns. Users and items have separate id
# spaces, since user 7 is not item 7.
_HEADERS = {
    "users.csv": {"id": "id:ID(User)"},
    "items.csv": {
        "id": "id:ID(Item)",
        "title": "title",
        "categories": "categories:string[]",
        "popular_rank": "popular_rank:int",
    },
    "release.csv": {"id": "id:ID(Release)"},
    "rated.csv": {
        "user": ":START_ID(User)",
        "item": ":END_ID(Item)",
        "rating": "rating:double",
        "count": "count:double",
        "timestamp": "timestamp:long",
        "kind": "kind",
    },
    "recommended.csv": {
        "user": ":START_ID(User)",
        "item": ":END_ID(Item)",
        "rank": "rank:int",
        "score": "score:double",
        "predicted_rating": "predicted_rating:double",
        "source": "source",
        "because": "because",
    },
    "similar_to.csv": {
        "item": ":START_ID(Item)",
        "similar_item": ":END_ID(Item)",
        "rank": "rank:int",
        "score": "score:double",
    },
    "buy_again.csv": {
        "user": ":START_ID(User)",
        "item": ":END_ID(Item)",
        "rank": "rank:int",
        "score": "score:double",
    },
    "bought_together.csv": {
        "item": ":START_ID(Item)",
        "other_item": ":END_ID(Item)",
        "rank": "rank:int",
        "score": "score:double",
        "orders": "orders:int",
    },
    "variants.csv": {"variant": "id:ID(Variant)", "item": "item"},
}
_HEADERS["listed.csv"] = _HEADERS["recommended.csv"] | {"list": "list"}


class Neo4j(FolderDestination):
    """Users, items, ratings, similar items and lists, as files for Neo4j's importer."""

    kind: Literal["neo4j"] = "neo4j"
    """The kind of destination."""

    files = tuple(_HEADERS)

    def write(self, release: Path, folder: Path) -> None:
        from recsys.data import files
        from recsys.data.dataset import CATALOGUE, RATINGS

        # Part by part, as the ratings of a release made on Spark may not fit in memory.
        parts = files.parts_of((ratings := release / RATINGS) / files.USERS)
        users = (files.read_table(part).to_batches(BATCH_ROWS) for part in parts)
        rated = (_rated(files.read_interactions(ratings, at)) for at in range(len(parts)))
        items = _items(files.read_attributes(release / CATALOGUE), release)
        _write(folder / "users.csv", chain.from_iterable(users))
        _write(folder / "items.csv", items.to_batches(BATCH_ROWS))
        _write(folder / "release.csv", [pa.record_batch({"id": [release.name]})])
        _write(folder / "rated.csv", chain.from_iterable(rated))
        _write(folder / "recommended.csv", RECOMMENDATIONS.batches(release))
        _write(folder / "similar_to.csv", SIMILAR_ITEMS.batches(release))
        # Always there, if only as a header, so that one import command suits every release.
        for table in (BUY_AGAIN, BOUGHT_TOGETHER, VARIANTS):
            _write(folder / f"{table.name}.csv", table.batches(release))
        listed = (
            batch.append_column("list", pa.repeat(table.list_name, len(batch)))
            for table in tables_in(release)
            if table.list_name
            for batch in table.batches(release)
        )
        _write(folder / "listed.csv", listed)


def _write(path: Path, batches: Iterable[pa.RecordBatch]) -> None:
    header = _HEADERS[path.name]
    chosen = (batch.select(list(header)) for batch in batches)
    with path.open("wb") as file:
        file.write(",".join(header.values()).encode() + b"\n")
        file.writelines(map_ahead(importable_lines, chosen))


def _items(catalogue: Attributes, release: Path) -> pa.Table:
    items = catalogue.table.select(["id", "title"])
    lists = catalogue.table["categories"].combine_chunks()
    labels = pc.replace_substring(lists.values, ARRAY_DELIMITER, " ")
    joined = pc.binary_join(pa.ListArray.from_arrays(lists.offsets, labels), ARRAY_DELIMITER)
    categories = pc.if_else(pc.greater(pc.list_value_length(lists), 0), joined, None)
    popular = pa.Table.from_batches(POPULAR.batches(release))
    rank = popular["rank"].take(pc.index_in(items["id"], popular["item"].cast(pa.large_string())))
    return items.append_column("categories", categories).append_column("popular_rank", rank)


def _rated(ratings: Interactions) -> Iterator[pa.RecordBatch]:
    kinds = pa.array([kind.name.lower() for kind in Kind])
    for start in range(0, len(ratings), BATCH_ROWS):
        rows = slice(start, start + BATCH_ROWS)
        time = np.asarray(ratings.time[rows])
        standing = PURCHASE if ratings.log is None else ratings.log.standing[rows]
        is_sent_back = (standing == PURCHASE) & (ratings.count[rows] == 0)
        yield pa.record_batch(
            {
                "user": ratings.users.decode(ratings.user[rows]),
                "item": ratings.items.decode(ratings.item[rows]),
                "rating": pa.array(ratings.rating[rows], from_pandas=True),
                "count": ratings.count[rows],
                "timestamp": pa.array(time, mask=time == NO_TIME),
                "kind": kinds.take(np.where(is_sent_back, RETURN, standing)),
            }
        )
