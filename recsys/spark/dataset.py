"""A data set in parts: joining its catalogue, and the outline of it that the driver may hold."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.arrays import Bools
from recsys.data import files
from recsys.data.attributes import Attributes
from recsys.data.dataset import CATALOGUE, RATINGS, Dataset
from recsys.data.interactions import Interactions
from recsys.data.profile import Profile
from recsys.data.rows import NO_TIME
from recsys.data.vocabulary import Vocabulary
from recsys.publishing.sketch import SKETCH, Sketch
from recsys.reading.joining import join_checked, told_of_bots
from recsys.spark.parts import Parts, Totals
from recsys.spark.reading import finish_parts


def join(
    parts: Parts,
    catalogue: Attributes | None,
    variants: Attributes | None,
    liked: float | None,
    output: Path,
) -> tuple[Profile, list[str]]:
    """Write a data set whose ratings, still in parts, share their codes with the catalogue."""
    items = files.read_items(parts.folder)
    rated = _one_row_each(parts.folder, items, np.ones(len(items), bool))
    joined, lines = join_checked(rated, catalogue, None, variants)
    totals = write_like(joined.with_liked_from(liked), parts, output)
    sketch = parts.cluster.reduce(lambda n: Sketch.of(Dataset.read(output, n)), range(len(parts)))
    sketch.write(output / SKETCH)
    counts = {
        "ratings": int(totals.sizes.sum()),
        "users": totals.users,
        "activity": totals.activity,
    }
    profile = Profile.of(outline(output))
    profile = profile.model_copy(update=counts | {"has_ratings": bool(totals.rated.any())})
    return profile, told_of_bots(totals.bots) + lines


def write_like(model: Dataset, parts: Parts, output: Path) -> Totals:
    """Write a data set of these parts' rows, with the items, scale and catalogue of `model`."""
    wider, scale = model.ratings.items, model.ratings.scale
    layout = files.log_layout(parts.folder)

    def rewrite(part: int) -> None:
        data = parts.read(part)
        data = data if layout is None else data.logged_like(*layout)
        data = replace(data.widened(data.users, wider), scale=scale)
        files.write_part(data, output / RATINGS, part)

    parts.map(rewrite)
    finish_parts(wider, output / RATINGS)
    files.write_attributes(model.catalogue, output / CATALOGUE)
    return Parts(parts.cluster, output / RATINGS).count()


def with_users(dataset: Dataset, parts: Parts, named: pa.ChunkedArray) -> Dataset:
    """An outline that knows, with no rows, the users who have these ids in any case."""
    wanted = pc.utf8_lower(named).unique()

    def matching(part: int) -> list[pa.Array]:
        ids = parts.user_ids(part)
        lowered = pc.utf8_lower(ids)
        # One id with a capital tells that not all are in lower case.
        capitalised = ids.filter(pc.not_equal(ids, lowered))
        return [
            ids.filter(pc.is_in(lowered, wanted)),
            pa.array(capitalised[:1].to_pylist(), ids.type),
        ]

    found = pa.concat_arrays(parts.cluster.reduce(matching, range(len(parts))))
    data = dataset.ratings
    users = data.users.union(Vocabulary.encode(found)[0])
    return replace(dataset, ratings=data.widened(users, data.items))


def outline(folder: Path) -> Dataset:
    """A data set in parts, with one row for each rated item: all that work on items alone needs."""
    ratings = folder / RATINGS
    totals = Totals.read(ratings)
    rows = _one_row_each(ratings, files.read_items(ratings), totals.sizes > 0, totals.end)
    return Dataset(rows, files.read_attributes(folder / CATALOGUE))


def _one_row_each(
    ratings: Path, items: Vocabulary, wanted: Bools, time: int = NO_TIME
) -> Interactions:
    item = np.flatnonzero(wanted).astype(np.int32)
    everyone = Vocabulary(pa.array([""], pa.large_string()))
    times, scale = np.full(len(item), time), files.read_scale(ratings)
    return Interactions.from_sorted(
        everyone, items, np.zeros_like(item), item, time=times, scale=scale
    )
