"""One list, made when it is asked for, by the code that makes the published ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys.core.arrays import UNKNOWN, Bools, Codes
from recsys.data.dataset import Dataset
from recsys.data.vocabulary import as_ids
from recsys.serving.carts import with_items
from recsys.serving.categories import Categories
from recsys.serving.maker import Finished
from recsys.serving.server import ListServer

ANONYMOUS = ""


@dataclass(frozen=True)
class ListRequest:
    user: str = ANONYMOUS
    items: Sequence[str] = ()
    """The cart or session. It joins the user's history, and is never listed."""
    candidates: Sequence[str] | None = None
    categories: Sequence[str] = ()
    """An item may be in any of them."""
    exclude: Sequence[str] = ()

    @property
    def is_plain(self) -> bool:
        """Whether the user's published list answers it."""
        return self.candidates is None and not (self.items or self.categories or self.exclude)


def list_for(
    server: ListServer, request: ListRequest, length: int, categories: Categories
) -> Finished:
    """What the rules bar stays out, even as a candidate."""
    dataset, ids = server.dataset, as_ids([request.user])
    cart = _codes(dataset, request.items)
    history = with_items(dataset.ratings.history(dataset.user_codes(ids)), cart)
    wanted = np.ones(dataset.ratings.n_items, bool)
    if request.candidates is not None:
        wanted = among(dataset, request.candidates)
    if request.categories:
        wanted &= (asked := categories.any_of(request.categories))
        server = server.with_rules(server.rules.uncapped_in(asked))
    wanted[_codes(dataset, request.exclude)] = False
    # Most of a cart is left out as seen. Only the rest need narrow the rules, which costs more.
    wanted[list(set(cart) - set(history.excluded(server.rules.allow_repeats).item))] = False
    own = server if wanted.all() else server.narrowed(wanted)
    return own.maker.make(history, length, own.hashes(ids))


def among(dataset: Dataset, ids: Sequence[str] | pa.Array) -> Bools:
    """A flag for each item, set for these. Unknown ids are passed over."""
    flags = np.zeros(dataset.ratings.n_items, bool)
    flags[_codes(dataset, ids)] = True
    return flags


def _codes(dataset: Dataset, ids: Sequence[str] | pa.Array) -> Codes:
    codes = dataset.item_codes(ids) if len(ids) else np.empty(0, np.int32)
    return codes[codes != UNKNOWN]
