"""`sasrec` in training. What is kept is an average of the weights over the latest steps."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recsys.compute.parallel import map_jobs
from recsys.data.interactions import Interactions
from recsys.models.base import Context
from recsys.models.common.stopping import EpochLoop
from recsys.models.deep.loop import device_for, run_torch_epochs
from recsys.models.deep.optimisers import Muon, RmsProp
from recsys.models.deep.parts import EmbeddingTable, array
from recsys.models.deep.sasrec import Sasrec, SasrecScorer
from recsys.models.deep.sasrec_batches import Batch, Batches, Draw
from recsys.models.deep.sasrec_network import LogSumExp, Weights, states
from recsys.models.deep.sasrec_start import first_weights
from recsys.models.deep.sasrec_validation import NextVisits
from recsys.models.deep.transformer import Transformer

_LEAST_GAIN = 0.002
_ITEM_RATE, _ITEM_FADING = 40, 0.01
_WEIGHT_DECAY = 0.05
_WARM_UP_STEPS = 20
_COOLING_SHARE, _COOLEST = 0.6, 0.05
_AVERAGED_SHARE = 0.1
# Whatever touches every item is done once in so many steps as there are of these in the catalogue.
_ITEMS_A_STEP = 2048


def train_sasrec(settings: Sasrec, data: Interactions, context: Context) -> Any:
    learning, judging = np.random.default_rng(context.seed % 2**63).spawn(2)
    training = SasrecTraining(settings, data, context, learning)
    loop = EpochLoop(
        settings.name,
        training.advance,
        training.scorer,
        metric="cross-entropy",
        least_gain=_LEAST_GAIN,
    )
    if context.validation is not None:
        repeats = training.batches.repeats
        if len(visits := NextVisits(data, context.validation, settings.window, repeats, judging)):
            loop = replace(loop, validate=lambda: visits.error(training.scorer()))
    return run_torch_epochs(loop, settings, context, training.epochs)


class SasrecTraining:
    def __init__(
        self, settings: Sasrec, data: Interactions, context: Context, random: np.random.Generator
    ) -> None:
        self._settings, self._device = settings, device_for(settings)
        self.batches = Batches(settings, data, random)
        self.epochs = settings.most_epochs(data, context)
        self._cools, self._steps = context.validation is None, 0

        first = first_weights(settings, data, context.start, self.batches, random)
        self.weights = Weights(
            *(self._tensor(getattr(first.transformer, n)) for n in Weights._fields)
        )
        self._items = EmbeddingTable(self._tensor(first.item_vectors), _ITEM_FADING)
        self._items.squares = self._tensor(first.item_squares)
        self._item_bias = self._tensor(first.item_bias)
        self._averages = [one.clone() for one in (self._items.values, *self.weights)]
        marks, matrices, nearness = self.weights
        self._optimisers: tuple[Muon | RmsProp, ...] = (
            RmsProp(marks),
            Muon(matrices),
            RmsProp(nearness),
        )

        # The commonest marks stay at zero, so one that training never saw means what is usual.
        self._usual = [int(np.bincount(one).argmax()) for one in self.batches.sequences.marks.T]
        # Dropout takes slices of one mask, as torch draws random numbers slowly on a CPU.
        events = min(settings.batch_size, len(self.batches.sequences)) + 2 * settings.window
        dropout = settings.dropout_for(data)
        kept = random.random(2 * events * first.item_vectors.shape[1], np.float32) >= dropout
        self._kept = self._tensor(kept / np.float32(1 - dropout))

    def advance(self, epoch: int) -> float:
        steps, loss, weight = self.batches.epoch(), 0.0, 0.0
        for done, draws in enumerate(steps):
            self._steps += 1
            rate = self._settings.learning_rate * min(self._steps / _WARM_UP_STEPS, 1)
            if self._cools:
                left = 1 - (epoch - 1 + done / len(steps)) / self.epochs
                rate *= min(max(left / _COOLING_SHARE, _COOLEST), 1)
            losses, weights, items, slopes = zip(*map_jobs(self._slopes, draws), strict=True)
            self._descend(torch.cat(items), slopes, rate)
            loss, weight = loss + sum(losses), weight + sum(weights)
            every = 1 + len(self._item_bias) // _ITEMS_A_STEP
            if (done + 1) % every == 0 or done + 1 == len(steps):
                self._decay_and_average(done % every + 1, rate)
        return loss / (weight or 1)

    def scorer(self) -> SasrecScorer:
        items, *weights = map(array, self._averages)
        bias, squares = array(self._item_bias), array(self._items.squares)
        return SasrecScorer(Transformer(*weights), items, bias, squares, self._settings.temperature)

    def _slopes(self, draw: Draw) -> tuple[float, float, Tensor, tuple[Tensor, ...]]:
        """The loss, the targets' weight, the items, and the slopes of those and of the weights."""
        torch.set_num_threads(1)  # each thread has a count of its own
        batch = draw.batch()
        items = self._shared(batch.items).long()
        with torch.enable_grad():
            vectors = self._items.values.index_select(0, items).requires_grad_()
            weights = Weights(*(one.detach().requires_grad_() for one in self.weights))
            loss = self._loss(batch, weights, vectors, self._item_bias[items])
            slopes = torch.autograd.grad(loss, (vectors, *weights))
        return loss.item(), float(batch.weights.sum()), items, slopes

    def _loss(self, batch: Batch, weights: Weights, vectors: Tensor, bias: Tensor) -> Tensor:
        inputs, targets, negatives = map(
            self._shared, (batch.inputs, batch.targets, batch.negatives)
        )
        marks, run = map(self._shared, (batch.marks, batch.run))
        offsets, counts = map(self._shared, (batch.offsets, batch.weights))
        noise = iter(batch.noise.tolist())

        def drop(values: Tensor) -> Tensor:
            start = next(noise) % (len(self._kept) - values.numel() + 1)
            return values * self._kept[start : start + values.numel()].view_as(values)

        vectors = functional.normalize(vectors)
        users = states(weights, vectors.index_select(0, inputs), marks, run, drop)
        users = users / self._settings.temperature
        own = torch.linalg.vecdot(users, vectors.index_select(0, targets)) + bias[targets]
        logits = offsets.add_(bias[negatives]).addmm_(users, vectors.index_select(0, negatives).T)
        return counts @ functional.softplus(LogSumExp.apply(logits) - own)

    def _descend(self, items: Tensor, parts: tuple[tuple[Tensor, ...], ...], rate: float) -> None:
        of_items, *of_weights = zip(*parts, strict=True)
        slopes = Weights(*(sum(rest, first) for first, *rest in of_weights))
        slopes.marks[self._usual] = 0
        self._items.descend(items, torch.cat(of_items), _ITEM_RATE * rate)
        for optimiser, slope in zip(self._optimisers, slopes, strict=True):
            optimiser.descend(slope, rate)

    def _decay_and_average(self, steps: int, rate: float) -> None:
        for one in (self._items.values, self.weights.matrices):
            one.mul_((1 - _WEIGHT_DECAY * rate) ** steps)
        share = steps / (steps + _AVERAGED_SHARE * self._steps)
        for average, one in zip(self._averages, (self._items.values, *self.weights), strict=True):
            average.lerp_(one, share)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device)

    def _shared(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._device)
