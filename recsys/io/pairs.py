"""Reading what to predict or recommend for: pairs of user and item, and lists of ids."""

from collections.abc import Sequence
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.rows import NO_TIME
from recsys.errors import InputError
from recsys.io.batches import read_rows
from recsys.io.columns import RATINGS, Roles
from recsys.io.opening import Source, names_of, open_table
from recsys.io.plan import RowPlan
from recsys.io.rejects import Rejects
from recsys.io.settings import FormSettings, InputSettings, SourceSettings
from recsys.io.summary import listed
from recsys.io.table import Table
from recsys.io.texts import are_floats, as_id_text, as_text, says_total

PAIRS = pa.schema({"user": pa.large_string(), "item": pa.large_string(), "timestamp": pa.int64()})


def read_pairs(sources: Sequence[Source], settings: InputSettings) -> pa.Table:
    """Every row, in file order, with its time in seconds or null. An unreadable row is an error.

    Of the settings, only those on column names and dates apply: the rest describe the ratings.
    """
    usual = {role: RATINGS[role] for role in ("user", "item", "parent", "timestamp")}
    batches = []
    for source, name in zip(sources, names_of(sources), strict=True):
        given = settings.for_source(name)
        own = SourceSettings(date_order=given.date_order, returned={})
        roles = Roles(usual, ("user", "item"), {role: getattr(given, role) for role in usual})
        table = open_table(source, name, own, roles)
        roles = roles.where_present(table)
        if not settings.fold_variants:
            roles = roles.without_parent(table)
        # A table with only our own names may come from `convert`, which writes seconds.
        if not set(table.columns) <= {*PAIRS.names, "rating", "count"}:
            own = own.replace(date_format=given.date_format, time_unit=given.time_unit)
        batches += map(_as_pairs, read_rows(RowPlan.of(table, roles, own), max_rejected=0))
    return pa.Table.from_batches(batches, PAIRS)


def _as_pairs(rows: pa.RecordBatch) -> pa.RecordBatch:
    time = pa.nulls(len(rows), pa.int64())
    if "timestamp" in rows.schema.names:
        time = pc.if_else(pc.equal(rows["timestamp"], NO_TIME), time, rows["timestamp"])
    return pa.record_batch([rows["user"], rows["item"], time], PAIRS.names).cast(PAIRS)


def read_ids(sources: Sequence[Source], kind: Literal["user", "item"]) -> pa.LargeStringArray:
    """In file order, from a column, a table with such a column, or a line of ids with commas."""
    others = ["id", "ids", f"{kind}s", f"{kind}ids", "parentasin", "variantsku"]
    usual = (*RATINGS[kind], frozenset(others))
    roles = Roles({kind: usual}, (kind,))
    parts = []
    for source, name in zip(sources, names_of(sources), strict=True):
        table = open_table(source, name, FormSettings(), roles, is_list=True)
        parts += _ids_of(table, roles, kind)
    return pa.chunked_array(parts, pa.string()).cast(pa.large_string()).combine_chunks().drop_null()


def _ids_of(table: Table, roles: Roles, kind: str) -> list[pa.StringArray]:
    try:
        column = roles.find(table).get(kind)
    except InputError:
        column = None
    if column is None and len(table.columns) > 1:
        raise InputError(
            f"It is not clear which column of {table.name} holds the ids: they are "
            f"{listed(list(table.columns))}. Give it a header in which one is named '{kind}_id'."
        )
    column = column or table.columns[0]
    parts, rejected, line = [], Rejects(), table.first_line
    for chunk in table.chunks([column], lambda amount: None):
        cells = table.parse(chunk, [column])
        parts.append(as_text(cells.table[column]))
        rejected.add(table, cells.rejects, line)
        line += cells.n_lines
    rejected.check(table, line - table.first_line, allowed=0)
    if parts and len(table.columns) > 1 and says_total((last := parts[-1].drop_null())[-1:]).any():
        parts[-1] = last[:-1]
    were_floats = bool(parts) and are_floats(parts[0])
    return [as_id_text(part, were_floats) for part in parts]
