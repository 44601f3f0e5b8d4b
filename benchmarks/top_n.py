"""Every user's top 25 beside `implicit` and the bare product: `python -m benchmarks.top_n --help`.

The first row is what a user calls, `recsys.fit(...).recommend()`, timed on a model's first call. It
returns a DataFrame with ids, titles and reasons, where the peer returns two arrays. The other rows
are the search alone. Trained vectors differ in length, which lets it skip items; the last row gives
every item the same length, so nothing can be skipped.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import recsys
from benchmarks.harness import Comparison, add_data_options, best_time, ratings_of, show
from recsys.compute.parallel import map_chunks
from recsys.core.arrays import Codes, Floats
from recsys.core.resources import thread_count
from recsys.scoring.dense import ItemVectors

_LENGTH = 25
_REPEATS = 5


def compare(data: str | Path = "1m", factors: int = 64) -> list[Comparison]:
    from implicit.cpu.als import AlternatingLeastSquares

    ratings, first_calls = ratings_of(data), []
    for _ in range(_REPEATS):
        # `replace` drops what an earlier run cached on the data.
        model = recsys.fit(replace(ratings), "ials", factors=factors)
        seconds, frame = best_time(partial(model.recommend, top=_LENGTH), repeats=1)
        first_calls.append(seconds)
    user_vectors, item_vectors = model.user_vectors(), model.item_vectors()
    users, items = (np.array(table, order="C") for table in (user_vectors, item_vectors))
    known = np.flatnonzero(ratings.item_sizes).astype(np.int32)
    rows = ratings.restricted(np.arange(ratings.n_users, dtype=np.int32), known)
    history, allowed = rows.history(), np.ones(rows.n_items, bool)

    def top(vectors: Floats) -> Codes:
        return ItemVectors(vectors).scores(users).top(_LENGTH, history, allowed).item

    search, _ = best_time(lambda: top(items))
    lengths = np.linalg.norm(items, axis=1, keepdims=True)
    level = np.divide(items, lengths, out=np.full_like(items, factors**-0.5), where=lengths > 0)
    unskipped, _ = best_time(lambda: top(level))
    bare, _ = best_time(lambda: _bare_product(users, items))

    with threadpool_limits(1, "blas"):
        peer = AlternatingLeastSquares(factors=factors, num_threads=thread_count())
    peer.user_factors, peer.item_factors = users, items
    everyone, seen = np.arange(rows.n_users), sparse.csr_matrix(rows.matrix())
    timings = []
    for blas_threads in (1, thread_count()):
        with threadpool_limits(blas_threads, "blas"):
            timings.append(best_time(lambda: peer.recommend(everyone, seen, _LENGTH), repeats=2))
    theirs, (their_lists, _) = min(timings, key=lambda timing: timing[0])

    listed = frame[frame["source"] == "ials"]
    places = user_vectors.index.get_indexer(listed["user"]), listed["rank"] - 1
    agree = item_vectors.index.get_indexer(listed["item"]) == their_lists[places]
    same = f"{agree.mean():.2%} of places agree"
    job = f"top {_LENGTH}, {Path(data).name}, {factors} factors"
    return [
        Comparison(f"{job}, recommend()", "implicit", min(first_calls), theirs, 5, same),
        Comparison(f"{job}, search alone", "implicit", search, theirs, None),
        Comparison(f"{job}, search alone", "bare product", search, bare, 1 / 1.5),
        Comparison(f"{job}, equal lengths", "bare product", unskipped, bare, 1 / 1.5),
    ]


def _bare_product(users: Floats, items: Floats) -> None:
    """BLAS on every core, in tiles that stay in cache, with the result thrown away."""

    def multiply(start: int, stop: int) -> None:
        out = np.empty((stop - start, 1024), np.float32)
        for first in range(0, len(items), 1024):
            tile = items[first : first + 1024]
            np.matmul(users[start:stop], tile.T, out=out[:, : len(tile)])

    map_chunks(multiply, len(users), 512)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_options(parser)
    parser.add_argument("--factors", type=int, default=64)
    show(compare(**vars(parser.parse_args())))
