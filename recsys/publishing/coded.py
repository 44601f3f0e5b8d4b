"""Reading published lists as codes."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from recsys.core.arrays import UNKNOWN, Codes
from recsys.data.vocabulary import Vocabulary
from recsys.publishing.release import row_groups


def first_places(table: Path, users: Vocabulary, items: Vocabulary, places: int) -> Codes:
    """Users x places, with UNKNOWN where a list has ended. One row group is held at a time."""
    top = np.full((len(users), places), UNKNOWN, np.int32)
    if not len(users):
        return top
    first, last = users.ids[0].as_py(), users.ids[-1].as_py()
    for file, group in row_groups(table):
        span = file.metadata.row_group(group).column(0).statistics
        if span and span.has_min_max and (span.max < first or last < span.min):
            continue
        for batch in file.read_row_group(group, ["user", "rank", "item"]).to_batches():
            user, item = codes_in(batch["user"], users), codes_in(batch["item"], items)
            place = batch["rank"].to_numpy() - 1
            wanted = (user != UNKNOWN) & (place < places)
            top[user[wanted], place[wanted]] = item[wanted]
    return top


def codes_in(column: pa.DictionaryArray, vocabulary: Vocabulary) -> Codes:
    """Of a column as `row_groups` gives it. A null is UNKNOWN."""
    codes = np.append(vocabulary.codes(column.dictionary), np.int32(UNKNOWN))
    return codes[column.indices.fill_null(UNKNOWN).to_numpy()]
