"""The leading eigenvectors of a sparse matrix's Gram matrix, by subspace iteration (Halko 2011).

A few passes find them roughly, which is all that a filter needs. SciPy's `svds` runs on one thread
until they are exact.
"""

from functools import partial

import numpy as np
from scipy import sparse

from recsys.compute.groups import Groups
from recsys.compute.parallel import map_chunks, one_blas_thread
from recsys.core.arrays import Floats

_PASSES = 4
_SPARE = 16
_COLUMNS_AT_ONCE = 32
_ROUNDING = 1e-6


def leading_eigenpairs(
    groups: Groups[sparse.csr_array], size: int, count: int, seed: int
) -> tuple[Floats, Floats]:
    """Of X.T @ X, where X is all the groups' rows, each of this size.

    The largest come first, with the vectors as columns. A low rank gives fewer.
    """

    def times_gram(basis: Floats) -> Floats:
        return groups.sum(partial(_times_gram, basis))

    random = np.random.default_rng(seed % 2**64)
    basis: np.ndarray = random.standard_normal((size, count + _SPARE), np.float32)
    with one_blas_thread():
        for _ in range(_PASSES):
            basis = times_gram(basis)
            squares, axes = _principal(basis.T @ basis)
            basis = basis @ (axes / np.sqrt(squares))
        values, axes = _principal(basis.T @ times_gram(basis))
        return values[:count], basis @ axes[:, :count]


def _times_gram(basis: Floats, rows: sparse.csr_array) -> Floats:
    product = np.empty_like(basis)

    def multiply(start: int, stop: int) -> None:
        product[:, start:stop] = rows.T @ (rows @ basis[:, start:stop])

    map_chunks(multiply, basis.shape[1], _COLUMNS_AT_ONCE)
    return product


def _principal(symmetric: Floats) -> tuple[Floats, Floats]:
    """Its eigenvalues that are more than rounding, largest first, and their vectors."""
    values, vectors = np.linalg.eigh(symmetric.astype(np.float64))
    kept = np.flatnonzero(values > _ROUNDING * values.max(initial=0))[::-1]
    return values[kept].astype(np.float32), vectors[:, kept].astype(np.float32)
