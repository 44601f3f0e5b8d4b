"""Carrying a release over to newer ratings in parts, for a refresh and for the night after."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.arrays import Bools, Longs
from recsys.data import files
from recsys.data.dataset import CATALOGUE, RATINGS, Dataset
from recsys.data.interactions import Interactions
from recsys.data.split import Method, Split
from recsys.data.split import Parts as Assignment
from recsys.evaluation import seen
from recsys.serving.fold_in import carry_over
from recsys.serving.roles import Models
from recsys.spark.dataset import write_like
from recsys.spark.holding import write_sides
from recsys.spark.parts import Parts
from recsys.spark.sample import Sample


def fold_in(release: Path, parts: Parts, output: Path) -> None:
    """Write its models and the data set in one set of codes. It knows only a sample of users."""
    models, old = Models.read(release).by_role(), Parts(parts.cluster, release / RATINGS)
    known, firsts = np.concatenate([one.users for one in models.values()]), old.first_users
    before = Sample.chosen(old, lambda n, _: np.isin(np.arange(*firsts[n : n + 2]), known))
    ids = before.data.users.ids
    # With each part's first user, there is someone even if all of those have gone.
    now = Sample.chosen(parts, lambda _, data: _among(data, ids) | (np.arange(data.n_users) == 0))
    carried, dataset = carry_over(
        Models(**{role: before.taken_in(model) for role, model in models.items()}),
        before.data,
        Dataset(now.data, files.read_attributes(parts.folder.parent / CATALOGUE)),
    )
    Models(**{role: now.given_back(one) for role, one in carried.by_role().items()}).write(output)
    write_like(dataset, parts, output)


def following(parts: Parts, before: Parts, method: Method, output: Path) -> Longs:
    """Write the split of `parts`, with no event held out further than it was `before`."""
    spans = before.map(lambda part: _span(before.user_ids(part)))

    def sides(part: int) -> Assignment:
        data = parts.unselected(part)
        usual, own = Split(data, method, parts.assignment(part)), _span(data.users.ids)
        pieces = [
            Sample.of_part(before, number, lambda _, rows: _among(rows, data.users.ids))
            for number, span in enumerate(spans)
            if own and span and span[0] <= own[1] and own[0] <= span[1]
        ]
        if not any(len(piece.data) for piece in pieces):
            return usual.parts
        theirs = Sample.joined(before, pieces)
        return seen.following(usual, Split(theirs.data, method, theirs.sides)).parts

    return write_sides(parts, sides, output)


def _among(data: Interactions, ids: pa.Array) -> Bools:
    return np.asarray(pc.is_in(data.users.ids, ids))


def _span(ids: pa.Array) -> tuple[str, str] | None:
    return (ids[0].as_py(), ids[-1].as_py()) if len(ids) else None
