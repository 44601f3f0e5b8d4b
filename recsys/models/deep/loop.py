"""The training loop that the PyTorch models share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recsys.data.interactions import Interactions
from recsys.errors import ModelError
from recsys.models.base import Context
from recsys.models.common.stopping import EpochLoop, run_epochs
from recsys.models.common.validation import held_out_rmse
from recsys.models.deep.parts import EmbeddingTable, Layers
from recsys.models.deep.settings import DeepSettings, TorchSettings


def device_for(settings: TorchSettings) -> torch.device:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise ModelError(f"{settings.name} found no CUDA device. Set device to 'auto'.")
    return torch.device("cuda" if settings.device != "cpu" and torch.cuda.is_available() else "cpu")


class TorchModel:
    """A model in training. Its randomness is its own, so torch's global generator is untouched."""

    metric = "rmse"
    ceiling = np.inf
    """A training error this high has diverged."""
    examples: tuple[Tensor, ...]
    """Whole tensors of equal length, from which batches are cut."""

    def __init__(self, settings: DeepSettings, data: Interactions, context: Context) -> None:
        self.device = device_for(settings)
        self.random = torch.Generator(self.device).manual_seed(context.seed % 2**63)
        self.data, self.held = data, context.validation
        self.batch_size = settings.batch_size
        self.table_rate = self.parameter_rate = settings.learning_rate
        self.tables: list[EmbeddingTable] = []
        self.parameters: list[Tensor] = []

    def loss(self, *batch: Tensor) -> tuple[Tensor, Tensor]:
        """What to minimise, and the batch's part of the total that `error` is given."""
        raise NotImplementedError

    def error(self, total: float) -> float:
        raise NotImplementedError

    def scorer(self) -> Any:
        """A frozen copy of what has been learned, with a field `epochs`."""
        raise NotImplementedError

    def validate(self) -> float:
        raise NotImplementedError

    def tensor(self, values: np.ndarray, kind: torch.dtype) -> Tensor:
        return torch.tensor(values, dtype=kind, device=self.device)

    def table(self, rows: int, width: int, spread: float = 0) -> EmbeddingTable:
        self.tables.append(EmbeddingTable(self._normal((rows, width), spread)))
        return self.tables[-1]

    def parameter(self, *shape: int, spread: float) -> Tensor:
        """A dense tensor that Adam trains."""
        self.parameters.append(self._normal(shape, spread).requires_grad_())
        return self.parameters[-1]

    def layers(self, sizes: list[int], last_gain: float = 1) -> Layers:
        gains = [np.sqrt(2)] * (len(sizes) - 2) + [last_gain]
        weights = [
            self.parameter(fan_in, fan_out, spread=gain / np.sqrt(fan_in))
            for (fan_in, fan_out), gain in zip(pairwise(sizes), gains, strict=True)
        ]
        return Layers(weights, [self.parameter(size, spread=0) for size in sizes[1:]])

    def kept(self, *shape: int, dropout: float | Tensor) -> Tensor:
        """A mask that is False with this chance."""
        return torch.rand(shape, generator=self.random, device=self.device) >= dropout

    def _normal(self, shape: tuple[int, ...], spread: float) -> Tensor:
        return torch.randn(shape, generator=self.random, device=self.device).mul_(spread)


class RatingNetwork(TorchModel):
    """Learns ratings as standard scores, so that one set of defaults suits every scale."""

    def __init__(self, settings: DeepSettings, data: Interactions, context: Context) -> None:
        super().__init__(settings, data, context)
        self.mean = float(data.rating.mean(dtype=np.float64))
        self.spread = float(data.rating.std(dtype=np.float64)) or 1.0
        self.ceiling = 10 * self.spread
        self.examples = (
            self.tensor(data.user, torch.int64),
            self.tensor(data.item, torch.int64),
            self.tensor((data.rating - self.mean) / self.spread, torch.float32),
        )

    def error(self, total: float) -> float:
        return self.spread * float(np.sqrt(total / len(self.data)))

    def validate(self) -> float:
        assert self.held is not None
        return held_out_rmse(self.scorer(), self.data.history(), self.held)


def train_network(network: TorchModel, settings: DeepSettings, context: Context) -> Any:
    """Returns the network's scorer, as of the epoch to keep."""
    adam = None
    if network.parameters:
        adam = torch.optim.Adam(network.parameters, network.parameter_rate, fused=True)

    def advance(epoch: int) -> float:
        size, device = len(network.examples[0]), network.device
        order = torch.randperm(size, generator=network.random, device=device)
        columns = [whole[order].split(network.batch_size) for whole in network.examples]
        total = torch.zeros((), dtype=torch.float64, device=device)
        for batch in zip(*columns, strict=True):
            objective, error = network.loss(*batch)
            objective.backward()
            for table in network.tables:
                table.step(network.table_rate)
            if adam:
                adam.step()
                adam.zero_grad()
            total += error.detach()
        return network.error(float(total))

    validate = None if context.validation is None else network.validate
    training = EpochLoop(
        settings.name, advance, network.scorer, validate, network.metric, ceiling=network.ceiling
    )
    return run_torch_epochs(training, settings, context, settings.epochs)


def run_torch_epochs(
    training: EpochLoop[Any], settings: TorchSettings, context: Context, most_epochs: int
) -> Any:
    patience = settings.patience if settings.early_stopping else None
    try:
        with one_torch_thread(), torch.enable_grad():
            best, epochs = run_epochs(training, context, most_epochs, patience=patience)
    except torch.OutOfMemoryError as error:
        raise ModelError(
            f"{settings.name} does not fit on the GPU. Lower batch_size or set device to 'cpu'."
        ) from error
    return replace(best, epochs=epochs)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Torch splits its sums by thread, so the thread count would change the result."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
