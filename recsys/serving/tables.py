"""Finished lists as Arrow tables with the user's own ids, and as Parquet files."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys.core.arrays import UNKNOWN, Codes, Floats
from recsys.data.dataset import Dataset
from recsys.scoring.scores import Lists
from recsys.serving.maker import Finished


def recommendations_table(
    users: pa.Array,
    lists: Finished,
    predicted: Floats | None,
    sources: list[str],
    dataset: Dataset,
    *,
    encoded: bool = True,
) -> pa.Table:
    """Text is dictionary-encoded for a file. For a DataFrame that would only have to be undone."""
    user, item = lists.pairs()
    filled = lists.item != UNKNOWN
    labels, lookup = dataset.labels, _lookup if encoded else _spelled_out
    return pa.table(
        {
            **lookup(user, user=users),
            "rank": _ranks(lists),
            **lookup(item, **labels),
            "score": lists.score[filled],
            "predicted_rating": pa.nulls(len(item), "float32") if predicted is None else predicted,
            **lookup(lists.source[filled], source=pa.array(sources)),
            **lookup(lists.because[filled], because=labels["item"]),
        }
    )


def buy_again_table(users: pa.Array, lists: Lists, dataset: Dataset) -> pa.Table:
    user, item = lists.pairs()
    return pa.table(
        {
            **_lookup(user, user=users),
            "rank": _ranks(lists),
            **_lookup(item, item=dataset.labels["item"], title=dataset.labels["title"]),
            "score": lists.score[lists.item != UNKNOWN],
        }
    )


def similar_table(items: Codes, lists: Lists, dataset: Dataset) -> pa.Table:
    row, similar = lists.pairs()
    return pa.table(
        {
            **_lookup(items[row], item=dataset.labels["item"]),
            "rank": _ranks(lists),
            **_lookup(similar, similar_item=dataset.labels["item"]),
            "score": lists.score[lists.item != UNKNOWN],
        }
    )


def bought_together_table(items: Codes, lists: Lists, orders: Codes, dataset: Dataset) -> pa.Table:
    pairs = similar_table(items, lists, dataset).rename_columns({"similar_item": "other_item"})
    return pairs.append_column("orders", pa.array(orders))


def variants_table(dataset: Dataset) -> pa.Table:
    """Each variant's product, whether or not the variants were folded into it."""
    folded, product = dataset.variants
    unfolded = dataset.catalogue.table.filter(pc.field("parent") != pc.field("id"))
    variant = pa.chunked_array([folded.ids, *unfolded["id"].chunks])
    item = pa.chunked_array(
        [dataset.ratings.items.decode(product[:-1]), *unfolded["parent"].chunks]
    )
    return pa.table({"variant": variant, "item": item}).sort_by("variant")


def plain(table: pa.Table) -> pa.Table:
    """With ordinary text columns in place of dictionary-encoded ones."""
    fields = [
        field.with_type(pa.large_string()) if pa.types.is_dictionary(field.type) else field
        for field in table.schema
    ]
    return table.cast(pa.schema(fields))


def write_parquet(tables: Iterable[pa.Table], path: Path) -> None:
    """Write one or more batches, each a row group, while the next is being made."""
    batches = iter(tables)
    first = next(batches)
    path.parent.mkdir(exist_ok=True)
    text = [field.name for field in first.schema if pa.types.is_dictionary(field.type)]
    writer = pq.ParquetWriter(
        path,
        first.schema,
        store_schema=False,  # readers get plain text columns
        use_dictionary=[*text, *{"rank"} & set(first.column_names)],
        dictionary_pagesize_limit=1 << 26,
        write_statistics=[first.column_names[0]],  # enough to find one user's group
    )
    with writer, ThreadPoolExecutor(1) as background:
        writing: Future[None] = background.submit(writer.write_table, first)
        for batch in batches:
            writing.result()
            writing = background.submit(writer.write_table, batch)
        writing.result()


def _ranks(lists: Lists) -> Codes:
    ranks = np.arange(1, lists.item.shape[1] + 1, dtype=np.int32)
    return np.broadcast_to(ranks, lists.item.shape)[lists.item != UNKNOWN]


def _spelled_out(codes: Codes, /, **columns: pa.Array) -> dict[str, pa.Array]:
    rows = pa.array(codes, mask=codes == UNKNOWN)
    return {name: column.cast(pa.large_string()).take(rows) for name, column in columns.items()}


def _lookup(codes: Codes, /, **columns: pa.Array) -> dict[str, pa.Array]:
    """Dictionary-encoded, so that a title is copied once a batch and not once a row.

    The first column holds the ids, which are distinct already.
    """
    used = pa.array(codes, mask=codes == UNKNOWN).dictionary_encode()
    ids = next(iter(columns.values()))
    named = pa.DictionaryArray.from_arrays(used.indices, ids.take(used.dictionary), safe=False)

    def labelled(column: pa.Array) -> pa.Array:
        if column.null_count == len(column):
            return pa.nulls(len(codes), named.type)
        return column.take(used.dictionary).dictionary_encode().take(used.indices)

    return {name: named if column is ids else labelled(column) for name, column in columns.items()}
