"""The layers of `sasrec`, in PyTorch. `transformer` has the same sums in NumPy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from recsys.models.deep.transformer import EPSILON, NEVER


class Weights(NamedTuple):
    """The fields of a `Transformer`."""

    marks: Tensor
    matrices: Tensor
    nearness: Tensor


def states(
    weights: Weights, vectors: Tensor, marks: Tensor, run: Tensor, drop: Callable[[Tensor], Tensor]
) -> Tensor:
    """The user's vector after each event. An event sees those before it in its window and `run`."""
    (windows, places), width, heads = run.shape, vectors.shape[1], weights.nearness.shape[1]
    steps = torch.arange(places, device=run.device)
    back = steps[:, None] - steps
    # A run is contiguous, so its start tells all that an event may see.
    began = torch.searchsorted(run, run)
    too_early = torch.where(back > 0, NEVER, 0.0).index_select(0, began.flatten())
    nearness = weights.nearness.index_select(2, back.clamp(min=0).flatten())
    nearness = nearness.view(-1, heads, 1, places, places).masked_fill(back < 0, NEVER)

    flags = vectors.new_zeros(len(marks), len(weights.marks)).scatter_(1, marks, 1.0)
    values = drop(torch.addmm(vectors, flags, weights.marks, beta=width**0.5))
    squares = weights.matrices.flatten(0, 1).unbind()
    each = len(squares) // len(nearness)
    for block, near in enumerate(nearness):
        query, key, value, output, *perceptron = squares[block * each : (block + 1) * each]
        # With the heads first, each product below takes its operands as they lie.
        shown = _normalised(values)
        queries, keys, said = (
            torch.bmm(shown.expand(heads, -1, -1), one.view(width, heads, -1).transpose(0, 1)).view(
                heads * windows, places, -1
            )
            for one in (query * (width // heads) ** -0.5, key, value)
        )
        bias = (near + too_early.view(windows, places, places)).flatten(0, 1)
        mixed = torch.baddbmm(bias, queries, keys.mT).softmax(2) @ said
        mixed = mixed.view(heads, len(values), -1).transpose(0, 1).flatten(1)
        values = values + drop(mixed @ output)
        half = len(perceptron) // 2
        hidden = (_normalised(values) @ torch.cat(perceptron[:half], 1)).relu_()
        values = values + drop(hidden @ torch.cat(perceptron[half:]))
    return _normalised(values) * width**-0.5


def _normalised(values: Tensor) -> Tensor:
    return functional.layer_norm(values, values.shape[1:], eps=EPSILON)


class LogSumExp(torch.autograd.Function):
    """Of each row. Torch's own takes every exponential twice, and is slow where they underflow."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor) -> Tensor:
        ctx.shares = logits.softmax(1)
        return logits.amax(1) - ctx.shares.amax(1).log()

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> Tensor:
        shares: Tensor = ctx.shares
        return shares.mul_(slope[:, None])
