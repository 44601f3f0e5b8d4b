"""`deep-mf` in training.

A step hides some of its users' ratings from both towers, and those are what it predicts. A tower
that saw the rating it is asked for would learn only to copy it.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from recsys.data.interactions import Interactions
from recsys.models.base import Context
from recsys.models.deep.deep_mf import DeepMf, DeepMfScorer, damped, tower_inputs, tower_outputs
from recsys.models.deep.loop import TorchModel
from recsys.models.deep.parts import Bags, SparseRows, array
from recsys.models.deep.perceptron import Perceptron

_INITIAL_SPREAD = 0.02
_NEVER = -1e4


class Tower:
    def __init__(self, network: TorchModel, settings: DeepMf, inputs: sparse.csr_array) -> None:
        self.inputs, self.rows = inputs, SparseRows(inputs, network.device)
        width = settings.layers[0]
        self._first = network.parameter(inputs.shape[1], width, spread=_INITIAL_SPREAD)
        self._bias = network.parameter(width, spread=_INITIAL_SPREAD)
        self._rest = network.layers([*settings.layers, settings.factors])

    def __call__(self, bags: Bags, share_shown: float = 1) -> Tensor:
        first = replace(bags, value=bags.value / share_shown).times(self._first) + self._bias
        return functional.normalize(self._rest(first.relu()))

    def frozen(self) -> Perceptron:
        rest = self._rest.frozen()
        return Perceptron((array(self._first), *rest.weights), (array(self._bias), *rest.biases))


class DeepMfNetwork(TorchModel):
    metric = "cross-entropy"

    def __init__(self, settings: DeepMf, data: Interactions, context: Context) -> None:
        super().__init__(settings, data, context)
        self._settings, self.batch_size = settings, settings.users_a_step(data)
        ratings = tower_inputs(data)
        self.users = Tower(self, settings, damped(ratings, 1))
        # A column keeps some of its length, or the tower could not tell how popular an item is.
        self.items = Tower(self, settings, damped(ratings.T.tocsr(), 0.5))
        self._targets = self._weighted(data)
        shares = (1 / data.n_items + data.item_sizes / len(data)) / 2
        self._chance = self.tensor(np.minimum(settings.negatives * shares, 1), torch.float32)
        self.examples = (torch.arange(data.n_users, device=self.device),)
        # Drawn even with no validation, so that a refit follows the same random path.
        self._held_negatives = self._sample()
        if self.held is not None:
            self._held_targets = self._weighted(self.held)

    def loss(self, *batch: Tensor) -> tuple[Tensor, Tensor]:
        (users,), dropout = batch, self._settings.dropout
        own = self.users.rows[users]
        shown = self.kept(len(own.value), dropout=dropout)
        p = self.users(own.select(shown), 1 - dropout)

        targets, negatives = self._targets[users].select(~shown), self._sample()
        items, place = torch.unique(torch.cat([negatives, targets.column]), return_inverse=True)
        raters = self.kept(self.data.n_users, dropout=dropout).index_fill_(0, users, False)
        columns = self.items.rows[items]
        share = (1 - dropout) * (1 - len(users) / (self.data.n_users + 1))
        q = self.items(columns.select(raters[columns.column]), share)

        loss = self._cross_entropy(p, q, place, own, targets, negatives) / dropout
        return loss * (self.data.n_users / self.batch_size), loss

    def error(self, total: float) -> float:
        return total

    @torch.no_grad()
    def validate(self) -> float:
        q = self.tensor(tower_outputs(self.items.frozen(), self.items.inputs), torch.float32)
        total, negatives = 0.0, self._held_negatives
        for users in self.examples[0].split(self.batch_size):
            own, targets = self.users.rows[users], self._held_targets[users]
            place = torch.cat([negatives, targets.column])
            total += float(self._cross_entropy(self.users(own), q, place, own, targets, negatives))
        return total

    def scorer(self) -> DeepMfScorer:
        items = tower_outputs(self.items.frozen(), self.items.inputs)
        return DeepMfScorer(self.users.frozen(), items)

    def _weighted(self, rows: Interactions) -> SparseRows:
        """Weights that sum to 1. Top ratings count most, and a heavy user little more than any."""
        weights = damped(tower_inputs(rows).power(3), 1.5)
        return SparseRows(weights / np.float32(weights.sum()), self.device)

    def _sample(self) -> Tensor:
        """Negatives: half of them evenly, and half by popularity, where the close rivals are."""
        return self.kept(len(self._chance), dropout=1 - self._chance).nonzero().squeeze(1)

    def _cross_entropy(
        self, p: Tensor, q: Tensor, place: Tensor, own: Bags, targets: Bags, negatives: Tensor
    ) -> Tensor:
        """`place` holds the rows of `q` for the negatives, and then for the targets."""
        p = p / self._settings.temperature
        rivals, wanted = q.index_select(0, place).split([len(negatives), len(targets.row)])
        # A sampled item stands for all those that it was drawn from; a user's own is no rival.
        column = torch.full((len(self._chance),), len(negatives), device=self.device)
        column[negatives] = torch.arange(len(negatives), device=self.device)
        offsets = functional.pad(-self._chance[negatives].log(), (0, 1)).repeat(len(p), 1)
        offsets[own.row, column[own.column]] = _NEVER
        field = torch.addmm(offsets[:, :-1], p, rivals.T).logsumexp(dim=1)
        scores = torch.linalg.vecdot(p.index_select(0, targets.row), wanted)
        return targets.value @ functional.softplus(field.index_select(0, targets.row) - scores)
