"""`bought_together` from orders in parts. A sample sets the clock, and every order is counted."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from scipy import sparse

from recsys.compute.groups import Lines
from recsys.core.arrays import Codes
from recsys.data.interactions import Interactions
from recsys.models.companions import Companions, Orders, counts_in, ranked
from recsys.scoring.scores import Lists
from recsys.serving.server import ListServer
from recsys.serving.tables import bought_together_table
from recsys.spark.parts import Parts
from recsys.spark.sample import Sample
from recsys.spark.spread import Spread


def bought_together(parts: Parts, server: ListServer, top: int) -> Iterator[pa.Table]:
    """In batches. `server` is that of the items."""
    sampled, allowed = Orders.of(Sample.drawn(parts).data), server.rules.allowed
    half_life, clock = Companions.fit(sampled.lines).half_life, sampled.clock()
    loyal, n_items = sampled.loyal, len(allowed)

    def weighed(rows: Interactions) -> Companions:
        own = Orders.of(rows, loyal)
        return Companions(own.lines, half_life, clock.ages(own.time))

    groups = Spread.of(parts.of_people()).map(weighed)
    sales, visits = groups.sum(lambda own: (own.sales, own.visits))

    def finish(batches: Iterator[Lines], start: int, stop: int) -> tuple[Codes, Lists, Codes]:
        together = orders = sparse.csr_array((stop - start, n_items), dtype=np.float32)
        for batch in batches:
            weighted = batch.matrix(n_items)
            lines, theirs = weighted.sign(), weighted[:, start:stop].T.tocsr()
            together, orders = together + theirs @ lines, orders + theirs.sign() @ lines
        items = np.arange(start, stop, dtype=np.int32)
        lists = ranked(items, together, sales, top, allowed)
        return items, lists, counts_in(orders, lists)

    for found in groups.map(lambda own: Lines.of(own.weighted)).by_items(visits, finish):
        yield bought_together_table(*found, server.dataset)
