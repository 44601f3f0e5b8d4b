"""The inverse of a sparse matrix's Gram matrix, by the sweep operator in blocks (Goodnight 1979).

It takes as many steps as LAPACK's Cholesky route. That one runs on a single thread or gives a
result that depends on their number, and Ctrl-C cannot reach it.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse

from recsys.compute.groups import Groups, Lines
from recsys.compute.parallel import kernel, map_chunks, one_blas_thread
from recsys.core.arrays import Codes, Floats, Longs

_BLOCK = 256


def inverse_gram(rows: sparse.csr_array, penalty: float) -> Floats:
    """(rows @ rows.T + penalty I) ** -1."""
    return _inverted(_gram_rows([rows], 0, rows.shape[0]), penalty)


def inverse_gram_of_columns(groups: Groups[Lines], visits: Longs, penalty: float) -> Floats:
    """(X.T @ X + penalty I) ** -1, where X is all the groups' lines. See `Groups.by_items`."""
    size = len(visits)

    def finish(batches: Iterator[Lines], start: int, stop: int) -> Floats:
        return _gram_rows((one.matrix(size).T.tocsr() for one in batches), start, stop)

    ranges = groups.by_items(visits, finish)
    if len(ranges) == 1:
        return _inverted(ranges[0], penalty)
    lower = np.zeros((size, size), np.float32)
    for rows in ranges:
        stop = rows.shape[1]
        lower[stop - len(rows) : stop, :stop] = rows
    return _inverted(lower, penalty)


def _gram_rows(matrices: Iterable[sparse.csr_array], start: int, stop: int) -> Floats:
    """Some rows of the sum of their Gram matrices, as far as its diagonal."""
    lower = np.zeros((stop - start, stop), np.float32)

    def add(rows: sparse.csr_array) -> None:
        by_row, by_column = (
            (side.indptr.astype(np.int64), side.indices.astype(np.int32, copy=False), side.data)
            for side in (rows, rows.T.tocsr())
        )
        map_chunks(
            lambda a, b: _add_products(start + a, *by_row, *by_column, lower[a:b]),
            len(lower),
            _BLOCK,
        )

    for rows in matrices:
        add(rows)
    return lower


def _inverted(lower: Floats, penalty: float) -> Floats:
    size = len(lower)
    # In single precision, a penalty far below the diagonal would be lost to rounding.
    lower[np.diag_indices(size)] += np.maximum(penalty, 1e-4 * lower.diagonal())
    with one_blas_thread():
        for start in range(0, size, _BLOCK):
            _sweep(lower, start, min(start + _BLOCK, size))

    def mirror(start: int, stop: int) -> None:
        lower[start:stop, stop:] = lower[stop:, start:stop].T

    map_chunks(mirror, size, _BLOCK)
    return np.negative(lower, out=lower)


def _sweep(lower: Floats, start: int, stop: int) -> None:
    """Once every block of pivots is swept, the blocks up to the diagonal hold minus the inverse."""
    size, pivots = len(lower), slice(start, stop)
    # Working through the pivots' Cholesky factor keeps the rounding as small as LAPACK's.
    root = np.linalg.inv(np.linalg.cholesky(lower[pivots, pivots].astype(np.float64)))
    inverse, root = (root.T @ root).astype(np.float32), root.astype(np.float32)
    scaled = np.empty((size, stop - start), np.float32)

    def columns(first: int, last: int) -> Floats:
        return lower[pivots, first:last].T if first < start else lower[first:last, pivots]

    def scale(first: int, last: int) -> None:
        scaled[first:last] = columns(first, last) @ root.T

    def update(first: int, last: int) -> None:
        if first != start:
            lower[first:last, :last] -= scaled[first:last] @ scaled[:last].T
            columns(first, last)[:] = scaled[first:last] @ root

    map_chunks(scale, size, _BLOCK)
    map_chunks(update, size, _BLOCK)
    lower[pivots, pivots] = -inverse


@kernel
def _add_products(
    start: int,
    indptr: Longs,
    column: Codes,
    value: Floats,
    column_indptr: Longs,
    column_row: Codes,
    column_value: Floats,
    gram: Floats,
) -> None:
    """Some rows of the Gram matrix, as far as its diagonal. A column's rows must ascend."""
    for row in range(start, start + len(gram)):
        sums = gram[row - start]
        for entry in range(indptr[row], indptr[row + 1]):
            other, own = np.uint64(column_indptr[column[entry]]), value[entry]
            while column_row[other] < row:
                sums[np.uint32(column_row[other])] += own * column_value[other]
                other += np.uint64(1)
            sums[row] += own * own
