"""The Bayesian factorisation machine beside myFM: time to the same test RMSE.

Both have who-rated-what on both sides and the same rank. Only fitting is timed.
"""

import argparse
from functools import partial

import numpy as np
from scipy import sparse

from benchmarks.harness import SHAPES, Comparison, best_time, rmse_of, show, train_and_test
from recsys.data.generate import planted
from recsys.data.interactions import Interactions
from recsys.models.fm import FactorisationMachine
from recsys.models.trained import train

# Ours is given the first of these that matches the peer's RMSE.
_EPOCHS = (20, 30, 45, 70, 100)


def compare(shape: str = "1m", rank: int = 16, sweeps: int = 80) -> list[Comparison]:
    """`sweeps` are myFM's."""
    training, test = train_and_test(shape)
    train(FactorisationMachine(epochs=20), planted(100, 50, 1000).ratings)  # loads the kernels
    peer_seconds, peer_error = _myfm(training, test, rank, sweeps)
    peer = f"myFM, rank {rank}, {sweeps} sweeps"

    def row(job: str, seconds: float, error: float, target: float | None) -> Comparison:
        accuracy = f"RMSE {error:.4f} / {peer_error:.4f}"
        return Comparison(f"fm {shape}, {job}", peer, seconds, peer_seconds, target, accuracy)

    for epochs in _EPOCHS:
        seconds, error = _ours(FactorisationMachine(factors=rank, epochs=epochs), training, test)
        if error <= peer_error:
            matched = row(f"to equal RMSE ({epochs} sweeps)", seconds, error, 5)
            break
    else:
        matched = row("equal RMSE not reached", float("inf"), error, 5)
    return [matched, row("defaults", *_ours(FactorisationMachine(), training, test), None)]


def _ours(
    settings: FactorisationMachine, training: Interactions, test: Interactions
) -> tuple[float, float]:
    seconds, model = best_time(partial(train, settings, training), repeats=1)
    return seconds, rmse_of(model.predict(training.history(), test.user, test.item), test)


def _myfm(
    training: Interactions, test: Interactions, rank: int, sweeps: int
) -> tuple[float, float]:
    import myfm

    def table(rated: sparse.csr_array) -> sparse.csr_matrix:
        """One-hot ids, and who rated what at unit length."""
        scale = sparse.diags_array(np.maximum(np.diff(rated.indptr), 1) ** -0.5)
        return sparse.csr_matrix(sparse.hstack([sparse.eye_array(rated.shape[0]), scale @ rated]))

    users, items = table(training.matrix()), table(training.matrix().T.tocsr())

    def blocks(rows: Interactions) -> list[myfm.RelationBlock]:
        return [myfm.RelationBlock(rows.user, users), myfm.RelationBlock(rows.item, items)]

    groups = [training.n_users, training.n_items, training.n_items, training.n_users]
    model = myfm.MyFMRegressor(rank=rank, random_seed=0)
    given = {"X_rel": blocks(training), "group_shapes": groups, "n_iter": sweeps}
    seconds, _ = best_time(
        lambda: model.fit(None, training.rating, n_kept_samples=sweeps - sweeps // 5, **given),
        repeats=1,
    )
    return seconds, rmse_of(model.predict(None, blocks(test)), test)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="1m")
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--sweeps", type=int, default=80, help="myFM's sweeps")
    show(compare(**vars(parser.parse_args())))
