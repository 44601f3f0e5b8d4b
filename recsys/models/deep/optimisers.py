"""Optimisers of one dense tensor each. The first use of `torch.optim` takes seconds of imports."""

import torch
from torch import Tensor
from torch.nn import functional


class Muon:
    """Steps square matrices along their momentum, with its singular values all brought near 1.

    It is Jordan et al.'s (2024). Torch's own works in bfloat16, which most CPUs are very slow at.
    """

    _MOMENTUM, _ROUNDS, _POLYNOMIAL = 0.9, 4, (3.4445, -4.775, 2.0315)

    def __init__(self, values: Tensor) -> None:
        self._values = values.flatten(0, -3)
        self._momentum = torch.zeros_like(self._values)

    def descend(self, slopes: Tensor, rate: float) -> None:
        slopes, (a, b, c) = slopes.flatten(0, -3), self._POLYNOMIAL
        step = slopes.lerp(self._momentum.lerp_(slopes, 1 - self._MOMENTUM), self._MOMENTUM)
        step = functional.normalize(step.flatten(1)).view_as(step)
        for _ in range(self._ROUNDS):
            gram = step @ step.mT
            step = torch.baddbmm(
                step, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), step, beta=a
            )
        self._values.sub_(step, alpha=rate)


class RmsProp:
    """Steps each number by its slope over the root mean square of its latest slopes."""

    _MEMORY = 100

    def __init__(self, values: Tensor) -> None:
        self._values, self._squares, self._steps = values, torch.zeros_like(values), 0

    def descend(self, slopes: Tensor, rate: float) -> None:
        self._steps += 1
        self._squares.lerp_(slopes.square(), 1 / min(self._steps, self._MEMORY))
        self._values.addcdiv_(slopes, self._squares.sqrt().add_(1e-6), value=-rate)
