"""MatFac beside Surprise's SVD, LIBMF and cmfrec: `python -m benchmarks.matfac --help`.

Our time is all of `recsys.fit`, on ratings that have been read. A peer's is its training alone,
with its data already in its own form. LIBMF has the best of a few penalties on the test ratings.
"""

import argparse
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from threadpoolctl import threadpool_limits

import recsys
from benchmarks.harness import (
    Comparison,
    add_data_options,
    best_time,
    rmse_of,
    show,
    train_and_test,
)
from recsys.core.resources import thread_count
from recsys.data.interactions import Interactions

PEERS = ("surprise", "libmf", "cmfrec")

_SGD = "matfac-sgd"
_SGD_EPOCHS, _ALS_EPOCHS = 20, 10
_LIBMF_PENALTIES = (0.05, 0.06, 0.09, 0.12)
# The best of a grid on the million generated ratings.
_CMFREC_PENALTY = 0.065


def compare(
    data: str | Path = "1m",
    factors: int | None = None,
    mf_train: Path | None = None,
    peers: tuple[str, ...] = PEERS,
) -> list[Comparison]:
    """By default SGD has 100 factors and ALS 64. LIBMF is left out unless `mf_train` is given."""
    bench = _Bench(Path(data).name, *train_and_test(data))
    rows = []
    if "surprise" in peers:
        rows += _beside_surprise(bench, factors or 100)
    if "libmf" in peers and mf_train:
        rows += _beside_libmf(bench, factors or 100, mf_train)
    if "cmfrec" in peers:
        rows += _beside_cmfrec(bench, factors or 64)
    return rows


class _Bench:
    def __init__(self, title: str, data: Interactions, test: Interactions) -> None:
        if data.scale is None or not (data.rated.all() and test.rated.all()):
            raise SystemExit(f"{title} has rows with no rating. Name a file of ratings.")
        self.title, self.data, self.scale = title, data, data.scale
        # The peers differ in what they say of a pair that training never saw.
        self.test = test.select((data.user_sizes[test.user] > 0) & (data.item_sizes[test.item] > 0))

    def rmse(self, predicted: Any) -> float:
        return rmse_of(predicted, self.test)

    def beside(
        self, peer: str, seconds: float, rmse: float, target: float | None, name: str, **given: Any
    ) -> Comparison:
        # `replace` drops what an earlier run cached on the data.
        ours, model = best_time(lambda: recsys.fit(replace(self.data), name, **given))
        pairs = self.test.to_table()
        our_rmse = self.rmse(model.predict(pairs["user"], pairs["item"]))
        job = f"{name}, {self.title}, {given['factors']} factors, {given['epochs']} epochs"
        return Comparison(job, peer, ours, seconds, target, f"RMSE {our_rmse:.4f} / {rmse:.4f}")

    def sgd_beside(
        self, peer: str, seconds: float, rmse: float, factors: int, targets: tuple[Any, Any]
    ) -> list[Comparison]:
        """One row for as many epochs as the peer ran, and one for as few as match its RMSE."""
        given: dict[str, Any] = {"factors": factors, "epochs": _SGD_EPOCHS, "early_stopping": False}
        curve = recsys.fit(self.data, _SGD, validation=self.test, **given).curve()
        matching = curve["epoch"][curve["validation"] <= rmse]
        peer = f"{peer}, {_SGD_EPOCHS} epochs"
        whole, matched = (
            self.beside(peer, seconds, rmse, target, _SGD, factors=factors, epochs=epochs)
            for epochs, target in zip(
                (_SGD_EPOCHS, int(min(matching, default=_SGD_EPOCHS))), targets, strict=True
            )
        )
        if matching.empty:
            matched = replace(matched, our_seconds=np.inf, accuracy="its RMSE is not reached")
        return [whole, matched]


def _beside_surprise(bench: _Bench, factors: int) -> list[Comparison]:
    import surprise

    data, test = bench.data, bench.test
    frame = pd.DataFrame({"user": data.user, "item": data.item, "rating": data.rating})
    reader = surprise.Reader(rating_scale=(bench.scale.low, bench.scale.high))
    rows = surprise.Dataset.load_from_df(frame, reader).build_full_trainset()
    svd = surprise.SVD(n_factors=factors, n_epochs=_SGD_EPOCHS, random_state=0)
    seconds, _ = best_time(lambda: svd.fit(rows), repeats=1)
    pairs = zip(test.user.tolist(), test.item.tolist(), strict=True)
    rmse = bench.rmse([svd.predict(user, item).est for user, item in pairs])
    return bench.sgd_beside("Surprise SVD", seconds, rmse, factors, targets=(40, None))


def _beside_libmf(bench: _Bench, factors: int, mf_train: Path) -> list[Comparison]:
    data = bench.data
    with tempfile.TemporaryDirectory() as folder:
        ratings = Path(folder, "ratings")
        table = pa.table({"user": data.user, "item": data.item, "rating": data.rating})
        csv.write_csv(table, ratings, csv.WriteOptions(include_header=False, delimiter=" "))
        runs = [_libmf(bench, factors, mf_train, ratings, l2) for l2 in _LIBMF_PENALTIES]
    seconds, rmse = map(min, zip(*runs, strict=True))
    return bench.sgd_beside("LIBMF", seconds, rmse, factors, targets=(None, 4))


def _libmf(
    bench: _Bench, factors: int, mf_train: Path, ratings: Path, penalty: float
) -> tuple[float, float]:
    """Its seconds and its RMSE."""
    model, test = ratings.with_name("model"), bench.test
    options = {"-k": factors, "-t": _SGD_EPOCHS, "-l2": penalty, "-s": thread_count()}
    words = [str(word) for option in options.items() for word in option]
    with subprocess.Popen([mf_train, *words, ratings, model], stdout=subprocess.PIPE) as run:
        # It prints a line after each epoch, which leaves out its reading and its set-up.
        moments = [time.perf_counter() for _ in run.stdout or ()][-_SGD_EPOCHS:]
    if run.returncode:
        raise SystemExit(f"{mf_train} failed with status {run.returncode}")
    saved = pd.read_csv(model, sep=" ", skiprows=5, header=None)
    vectors = saved.iloc[:, 2 : 2 + factors].to_numpy(np.float32)
    users, items = (vectors[saved[0].str.startswith(side)] for side in "pq")
    seconds = (moments[-1] - moments[0]) * _SGD_EPOCHS / (_SGD_EPOCHS - 1)
    return seconds, bench.rmse(np.einsum("ij,ij->i", users[test.user], items[test.item]))


def _beside_cmfrec(bench: _Bench, factors: int) -> list[Comparison]:
    from cmfrec import CMF

    matrix = bench.data.matrix(bench.data.rating).tocoo()
    peer = CMF(
        k=factors,
        lambda_=_CMFREC_PENALTY,
        scale_lam=True,
        niter=_ALS_EPOCHS,
        use_cg=True,
        finalize_chol=False,
        use_float=True,
        precompute_for_predictions=False,
        nthreads=thread_count(),
    )
    with threadpool_limits(1, "blas"):
        seconds, _ = best_time(lambda: peer.fit(matrix), repeats=2)
    rmse = bench.rmse(peer.predict(bench.test.user, bench.test.item))
    given = {"factors": factors, "epochs": _ALS_EPOCHS}
    return [bench.beside("cmfrec CG", seconds, rmse, 2.5, "matfac-als", **given)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_options(parser)
    parser.add_argument("--factors", type=int)
    parser.add_argument("--mf-train", type=Path, help="LIBMF's program, built with AVX and OpenMP")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    show(compare(**vars(parser.parse_args())))
