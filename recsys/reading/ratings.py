"""Reading ratings, purchases and clicks from any number of sources into one log of events."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from recsys.compute.parallel import map_chunks, map_jobs
from recsys.core.arrays import UNKNOWN, Codes
from recsys.data.attributes import Attributes
from recsys.data.encoder import in_byte_order
from recsys.data.events import Events
from recsys.data.interactions import Interactions
from recsys.data.merge import aggregate
from recsys.data.tally import Tally
from recsys.data.vocabulary import Vocabulary
from recsys.reading.batches import read_batches
from recsys.reading.collector import Collector, as_events
from recsys.reading.formats.opening import Source
from recsys.reading.guests import SAMPLE_ROWS, ask_of_guests
from recsys.reading.mapping.rows import RowPlan
from recsys.reading.mapping.scales import off_scale, strays
from recsys.reading.parts import (
    Part,
    check_rows,
    items_in,
    products_of,
    settle_scale,
    summarise,
    users_apart_by_case,
)
from recsys.reading.planning import planned
from recsys.reading.rejects import Rejects
from recsys.reading.settings import InputSettings
from recsys.reading.summary import ReadSummary


@dataclass(frozen=True)
class Reading:
    events: Events
    data: Interactions
    """The events, with the repeats of a user and item merged."""
    summary: ReadSummary
    items: Attributes | None
    """The parents and titles that the rows themselves gave."""
    plans: list[RowPlan]


def read_ratings(
    sources: Sequence[Source],
    settings: InputSettings,
    rejects: Path | None = None,
    catalogue: Attributes | None = None,
    *,
    one_user: str | None = None,
) -> Reading:
    """Unreadable rows are listed in `rejects`, if there are any.

    The catalogue's `parent` column folds variants into one product. `one_user` is the id to use
    where a source has no user column.
    """

    def read(plans: list[RowPlan]) -> Reading:
        rejected = Rejects(0 if one_user else settings.max_rejected, rejects)
        return _read(plans, settings, rejected, catalogue)

    return planned(sources, settings, read, catalogue, one_user)


def _read(
    plans: list[RowPlan], settings: InputSettings, rejects: Rejects, catalogue: Attributes | None
) -> Reading:
    rows, parts = Collector(), list(map(Part, plans))
    for part in parts:
        plan, start = part.plan, rows.size
        for batch, first_line in read_batches(plan.table, plan.columns, plan.convert, rejects):
            rows.add(batch, plan.table, first_line)
            part.counts += batch.counts
            part.items += batch.items
        if "rating" in plan.found:
            part.ratings = Tally.of(rows.column("rating")[start:])
    scale, notes = settle_scale(parts, rows.size, settings.scale)
    has_strays = scale is not None and any(
        off_scale(part.ratings.values, scale).any() for part in parts
    )
    if scale and has_strays:
        off = off_scale(rows.column("rating"), scale)
        for table, own, lines in rows.places(np.flatnonzero(off)):
            rejects.add(table, strays(lines, rows.column("rating")[own], scale))
        rows.keep(~off)
    check_rows(parts, rejects, rows.size)

    columns = rows.columns()
    ids = {name: encoder.finish() for name, encoder in rows.encoders.items() if name in columns}
    ask_of_guests(plans, ids["user"].take(columns["user"][:: 1 + rows.size // SAMPLE_ROWS].copy()))
    if (products := products_of(ids["item"], catalogue, settings, notes)) is not None:
        encoded = products.dictionary_encode()
        _recode(columns["item"], encoded.indices.to_numpy())
        ids["item"] = encoded.dictionary
    users, items, *orders = map_jobs(
        lambda name: _sorted(ids.pop(name), columns[name], has_strays), list(ids)
    )
    pa.default_memory_pool().release_unused()  # merging is when most memory is needed
    events = as_events(users, items, columns, orders[0] if orders else None, scale)
    data = aggregate(events)
    notes += users_apart_by_case(parts, lambda: [users.ids])
    summary = summarise(parts, rejects, notes, rows.size - len(data))
    return Reading(events, data, summary, items_in(parts), plans)


def _sorted(ids: pa.LargeStringArray, codes: Codes, may_be_unused: bool) -> Vocabulary:
    """The vocabulary of the ids that are used. The codes are changed to suit it."""
    used = np.unique(codes[codes != UNKNOWN]) if may_be_unused else slice(-1)
    new = np.full(len(ids) + 1, UNKNOWN, np.int32)
    vocabulary, new[used] = in_byte_order(ids.take(used) if may_be_unused else ids)
    _recode(codes, new)
    return vocabulary


def _recode(codes: Codes, new: Codes) -> None:
    def recode(start: int, stop: int) -> None:
        codes[start:stop] = new.take(codes[start:stop])

    map_chunks(recode, len(codes), 1 << 18)
