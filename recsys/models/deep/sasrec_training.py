"""`sasrec` in training. What is kept is an average of the weights over the latest steps."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recsys.compute.parallel import map_jobs
from recsys.core.arrays import UNKNOWN
from recsys.data.interactions import Interactions
from recsys.errors import ModelError
from recsys.models.base import Context, Start
from recsys.models.common.stopping import EpochLoop
from recsys.models.deep.loop import device_for, run_torch_epochs
from recsys.models.deep.parts import EmbeddingTable, Muon, array
from recsys.models.deep.sasrec import HEADS, Sasrec, SasrecScorer
from recsys.models.deep.sasrec_batches import Batch, Batches, Draw
from recsys.models.deep.sasrec_network import LogSumExp, Weights, states
from recsys.models.deep.sasrec_validation import NextVisits
from recsys.models.deep.sequences import MARKS
from recsys.models.deep.transformer import Transformer

_ITEM_SPREAD = 0.05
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
    loop = EpochLoop(settings.name, training.advance, training.scorer, metric="cross-entropy")
    if (held := context.validation) is not None and len(
        visits := NextVisits(data, held, settings.window, training.batches.repeats, judging)
    ):
        loop = replace(loop, validate=lambda: visits.cross_entropy(training.scorer()))
    return run_torch_epochs(loop, settings, context, training.epochs)


class SasrecTraining:
    def __init__(
        self, settings: Sasrec, data: Interactions, context: Context, random: np.random.Generator
    ) -> None:
        self._settings, self._device = settings, device_for(settings)
        self.batches = Batches(settings, data, random)
        self.epochs = settings.most_epochs(data, context)
        self._cools, self._steps = context.validation is None, 0

        start = context.start
        width = settings.width(data)
        if start and isinstance(start.scorer, SasrecScorer):
            width = settings.factors or start.scorer.item_vectors.shape[1]
        first = _untrained(settings, width, self.batches.counts, random)
        first = _continued(first, start) if start else first
        self.weights = Weights(
            *(self._tensor(getattr(first.transformer, n)) for n in Weights._fields)
        )
        self._items = EmbeddingTable(self._tensor(first.item_vectors), _ITEM_FADING)
        self._items.squares = self._tensor(first.item_squares)
        self._item_bias = self._tensor(first.item_bias)
        self._averages = [one.clone() for one in (self._items.values, *self.weights)]
        self._muon = Muon(self.weights.matrices)
        self._small = [one for one in self.weights if one is not self.weights.matrices]
        self._adam = torch.optim.Adam(self._small, betas=(0.9, 0.99), fused=True)

        # The commonest marks stay at zero, so one that training never saw means what is usual.
        self._usual = [int(np.bincount(one).argmax()) for one in self.batches.sequences.marks.T]
        # Dropout takes slices of this, as to draw afresh would take a third of the time.
        size = (
            2
            * (min(settings.batch_size, len(self.batches.sequences)) + 2 * settings.window)
            * width
        )
        kept = random.random(size, np.float32) >= settings.dropout
        self._kept = self._tensor(kept / np.float32(1 - settings.dropout))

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
        return SasrecScorer(Transformer(*weights), items, bias, squares)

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

        users = states(weights, vectors.index_select(0, inputs), marks, run, drop)
        own = torch.linalg.vecdot(users, vectors.index_select(0, targets)) + bias[targets]
        logits = offsets.add_(bias[negatives]).addmm_(users, vectors.index_select(0, negatives).T)
        return counts @ functional.softplus(LogSumExp.apply(logits) - own)

    def _descend(self, items: Tensor, parts: tuple[tuple[Tensor, ...], ...], rate: float) -> None:
        of_items, *of_weights = zip(*parts, strict=True)
        slopes = Weights(*(sum(rest, first) for first, *rest in of_weights))
        slopes.marks[self._usual] = 0
        self._items.descend(items, torch.cat(of_items), _ITEM_RATE * rate)
        self._muon.descend(slopes.matrices, rate)
        for weight, slope in zip(self.weights, slopes, strict=True):
            weight.grad = slope
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()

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


def _untrained(
    settings: Sasrec, width: int, counts: np.ndarray, random: np.random.Generator
) -> SasrecScorer:
    """It lists the most popular items."""
    matrices = random.normal(0, width**-0.5, (settings.blocks, 8, width, width))
    matrices[:, [3, 6, 7]] *= 0.1  # each block starts by changing little
    # One head starts by looking near, and the other far.
    nearness = -np.outer(np.linspace(1.5, 0.25, HEADS), np.log1p(np.arange(settings.window)))
    nearness = np.tile(nearness, (settings.blocks, 1, 1))
    weights = np.zeros((MARKS, width)), matrices, nearness, np.ones(width), np.zeros(width)
    return SasrecScorer(
        Transformer(*(np.asarray(one, np.float32) for one in weights)),
        item_vectors=_ITEM_SPREAD * random.standard_normal((len(counts), width), np.float32),
        item_bias=np.log(counts / counts.sum()).astype(np.float32),
        item_squares=np.ones(len(counts), np.float32),
    )


def _continued(untrained: SasrecScorer, start: Start) -> SasrecScorer:
    """The earlier fit, with new items as they are in the untrained one."""
    earlier, known = start.scorer, start.items != UNKNOWN
    assert isinstance(earlier, SasrecScorer)
    for field in fields(Transformer):
        if len({getattr(one.transformer, field.name).shape for one in (earlier, untrained)}) > 1:
            raise ModelError(
                "sasrec cannot continue with other factors, blocks or window. Fit it afresh."
            )
    untrained.item_vectors[known] = earlier.item_vectors[start.items[known]]
    untrained.item_squares[known] = earlier.item_squares[start.items[known]]
    return replace(untrained, transformer=earlier.transformer)
