"""The weights with which `sasrec` starts: an earlier fit's, or new ones."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from recsys.compute.parallel import one_blas_thread
from recsys.core.arrays import UNKNOWN, Floats
from recsys.data.interactions import Interactions
from recsys.errors import ModelError
from recsys.models.base import Start
from recsys.models.deep.sasrec import HEADS, Sasrec, SasrecScorer, directions
from recsys.models.deep.sasrec_batches import Batches
from recsys.models.deep.sequences import MARKS, Sequences
from recsys.models.deep.transformer import Transformer

_ITEM_LENGTH = 0.4
_REACH, _SHRINKAGE = 5, 10
_ROUNDS, _STAYING = 6, 0.2


def first_weights(
    settings: Sasrec,
    data: Interactions,
    start: Start | None,
    batches: Batches,
    random: np.random.Generator,
) -> SasrecScorer:
    earlier = start.scorer if start else None
    assert earlier is None or isinstance(earlier, SasrecScorer)
    width = settings.width(data)
    if earlier and not settings.factors:
        width = earlier.item_vectors.shape[1]
    vectors = random.standard_normal((data.n_items, width), np.float32)
    fresh = SasrecScorer(
        _new_transformer(settings, width, random),
        _ITEM_LENGTH * directions(vectors),
        item_bias=np.log(batches.counts / batches.counts.sum()).astype(np.float32),
        item_squares=np.ones(data.n_items, np.float32),
        temperature=settings.temperature,
    )
    links = _links(batches.sample(), data.n_items)
    if not (start and earlier):
        return replace(fresh, item_vectors=_ITEM_LENGTH * _smoothed(vectors, links))

    was, wanted = earlier.transformer, fresh.transformer
    if (was.matrices.shape, was.window) != (wanted.matrices.shape, wanted.window):
        raise ModelError(
            "sasrec cannot continue with other factors, blocks or window. Fit it afresh."
        )
    known = start.items != UNKNOWN
    fresh.item_squares[known] = earlier.item_squares[start.items[known]]
    vectors = np.where(known[:, None], earlier.item_vectors[start.items], 0)
    # A new item starts among the known ones that it was chosen with, if any.
    near = links[~known] @ vectors + 1e-3 * fresh.item_vectors[~known]
    vectors[~known] = _ITEM_LENGTH * directions(near)
    return replace(fresh, transformer=was, item_vectors=vectors)


def _new_transformer(settings: Sasrec, width: int, random: np.random.Generator) -> Transformer:
    matrices = random.normal(0, width**-0.5, (settings.blocks, 8, width, width))
    matrices[:, [3, 6, 7]] *= 0.1  # each block starts by changing little
    # One head starts by looking near, and the other far.
    nearness = -np.outer(np.linspace(1.5, 0.25, HEADS), np.log1p(np.arange(settings.window)))
    weights = np.zeros((MARKS, width)), matrices, np.tile(nearness, (settings.blocks, 1, 1))
    return Transformer(*(np.asarray(one, np.float32) for one in weights))


def _links(events: Sequences, n_items: int) -> sparse.csr_array:
    """How often two items were chosen a few steps apart, over the roots of their totals."""
    links = sparse.csr_array((n_items, n_items), dtype=np.float32)
    for steps in range(1, _REACH + 1):
        at = np.flatnonzero(events.user[steps:] == events.user[:-steps])
        cells = events.item[at], events.item[at + steps]
        links += sparse.csr_array(
            (events.weight[at] * events.weight[at + steps], cells), links.shape
        )
    links += links.T
    scale = sparse.diags_array((links.sum(axis=1) + _SHRINKAGE) ** -0.5)
    return sparse.csr_array(scale @ links @ scale)


def _smoothed(vectors: Floats, links: sparse.csr_array) -> Floats:
    """Random vectors, turned part of the way to the links' leading eigenvectors.

    An item with few events could never learn as much of its place from steps alone.
    """
    if len(vectors) > vectors.shape[1]:
        with one_blas_thread():
            for _ in range(_ROUNDS):
                vectors = links @ vectors + _STAYING * vectors
                # This makes the columns orthonormal far sooner than a QR does.
                spreads, axes = np.linalg.eigh(vectors.T @ vectors)
                vectors = vectors @ (axes * np.maximum(spreads, 1e-6) ** -0.5)
    return directions(vectors)
