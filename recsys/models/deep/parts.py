"""What the networks are built from."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from recsys.core.arrays import Floats
from recsys.models.deep.perceptron import Perceptron


def array(tensor: Tensor) -> Floats:
    """A copy, which later steps leave alone."""
    return tensor.detach().to("cpu", copy=True).numpy()


class EmbeddingTable:
    """Embeddings with row-wise Adagrad. A step costs what the batch does, at any table size.

    With `fading`, each of a row's steps forgets that share of its past, so steps stop shrinking.
    """

    def __init__(self, values: Tensor, fading: float = 0) -> None:
        self.values, self._fading = values, fading
        self.squares = torch.ones(len(values), device=values.device)
        self._taken: list[tuple[Tensor, Tensor]] = []

    def __getitem__(self, rows: Tensor) -> Tensor:
        taken = self.values.index_select(0, rows).requires_grad_()
        self._taken.append((rows, taken))
        return taken

    def step(self, rate: float) -> None:
        for rows, taken in self._taken:
            assert taken.grad is not None
            self.descend(rows, taken.grad, rate)
        self._taken.clear()

    def descend(self, rows: Tensor, slopes: Tensor, rate: float) -> None:
        # Repeats are summed first, or a label in every row of the batch would step wildly.
        distinct, place = torch.unique(rows, return_inverse=True)
        slope = slopes.new_zeros(len(distinct), slopes.shape[1]).index_add_(0, place, slopes)
        squares = self.squares.index_select(0, distinct)
        if self._fading:
            squares += self._fading * (1 - squares)
        squares += torch.linalg.vecdot(slope, slope)
        self.squares.index_copy_(0, distinct, squares)
        self.values.index_add_(0, distinct, slope.mul_(squares.rsqrt_().mul_(-rate)[:, None]))


@dataclass(frozen=True)
class Layers:
    """A perceptron in training: linear layers with ReLU between them."""

    weights: list[Tensor]
    biases: list[Tensor]

    def __call__(self, values: Tensor) -> Tensor:
        for place, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = torch.addmm(bias, values.relu() if place else values, weight)
        return values

    def frozen(self) -> Perceptron:
        return Perceptron(tuple(map(array, self.weights)), tuple(map(array, self.biases)))


@dataclass(frozen=True)
class Bags:
    """Some rows of a sparse matrix, flattened."""

    row: Tensor
    """Each entry's position among the rows that were asked for."""
    column: Tensor
    value: Tensor
    offsets: Tensor

    def select(self, keep: Tensor) -> Bags:
        entry = keep.nonzero().squeeze(1)
        row, column, value = (x.index_select(0, entry) for x in (self.row, self.column, self.value))
        return Bags(row, column, value, torch.searchsorted(entry, self.offsets))

    def times(self, matrix: Tensor) -> Tensor:
        return functional.embedding_bag(
            self.column, matrix, self.offsets, mode="sum", per_sample_weights=self.value
        )


class SparseRows:
    """A CSR matrix on the device."""

    def __init__(self, matrix: sparse.csr_array, device: torch.device) -> None:
        self._indptr = torch.tensor(matrix.indptr, dtype=torch.int64, device=device)
        self._column = torch.tensor(matrix.indices, dtype=torch.int64, device=device)
        self._value = torch.tensor(matrix.data, dtype=torch.float32, device=device)

    def __getitem__(self, rows: Tensor) -> Bags:
        starts = self._indptr[rows]
        sizes = self._indptr[rows + 1] - starts
        offsets, row = sizes.cumsum(0) - sizes, torch.repeat_interleave(sizes)
        entry = (starts - offsets).index_select(0, row) + torch.arange(len(row), device=row.device)
        column, value = self._column.index_select(0, entry), self._value.index_select(0, entry)
        return Bags(row, column, value, offsets)
