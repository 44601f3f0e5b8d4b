"""A causal transformer over each user's events (SASRec, Kang and McAuley 2018):

    score(u, i) = cosine(transformer(u's latest events), q_i) / temperature + log(i's popularity)

An event enters as its item's vector q, plus vectors for its kind and its timing. Attention has a
learned bias by distance where the paper has vectors for positions. Each event learns to foretell
the next in a softmax over a sample of the catalogue, so a score is a logit.

Every user, new or not, is scored from their history. An unknown item has no score.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field

from recsys.core.arrays import Codes, Floats
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.models.base import Context, Range, RankerSettings, Scorer, SearchSpace
from recsys.models.deep.sequences import Sequences
from recsys.models.deep.settings import TorchSettings
from recsys.models.deep.transformer import Transformer
from recsys.scoring.dense import DenseScores, ItemVectors

HEADS = 2
EPOCH_EVENTS = 1_500_000
"""Of larger data, an epoch is a sample of the users that has so many events."""

# The default work: so many events where histories are long, and down to a share where they are
# short, since there order tells less. Small data ends sooner, after so many epochs.
_WORK, _LONG_HISTORY, _LEAST_SHARE, _MOST_EPOCHS = 20_000_000, 100, 0.3, 24
_SMALL_DATA = 30_000
_NIGHT_RATE = 0.002


class Sasrec(TorchSettings, RankerSettings):
    """A transformer that reads the user's latest events in order, and foretells the next."""

    name = "sasrec"
    continues = True
    trains_once = True
    gives_logits = True

    factors: int | None = Field(None, ge=HEADS, le=1024, multiple_of=HEADS)
    """The length of each vector. By default 64, or 32 for small data."""
    blocks: int = Field(2, ge=1, le=8)
    """How many layers of attention there are."""
    window: int = Field(64, ge=1, le=1024)
    """How many of a user's latest events it reads."""
    epochs: int | None = Field(None, ge=1)
    """The most passes over the events. By default, by the data's size and its histories' length."""
    learning_rate: float = Field(0.01, gt=0, le=1)
    """The size of each step."""
    batch_size: int = Field(4096, ge=1)
    """The events in one step, lowered for small data."""
    negatives: int = Field(512, ge=16)
    """About how many items are sampled in each step for the next events to compete with."""
    temperature: float = Field(0.09, ge=0.01, le=10)
    """Divides the cosines; lower fits the training data more sharply."""
    dropout: float | None = Field(None, ge=0, le=0.9)
    """The share of each layer's values that a step hides. By default, more for sparser data."""
    patience: int = Field(2, ge=1)
    """How many epochs with no gain on validation end the training."""

    def fit_with_torch(self, data: Interactions, context: Context) -> Scorer:
        from recsys.models.deep.sasrec_training import train_sasrec

        return train_sasrec(self, data, context)

    def search_space(self, data: Interactions) -> SearchSpace:
        return {"dropout": Range(0.0, 0.5, log=False), "temperature": Range(0.05, 0.2)}

    def width(self, data: Interactions) -> int:
        return self.factors or (32 if len(data) < _SMALL_DATA else 64)

    def dropout_for(self, data: Interactions) -> float:
        if self.dropout is not None:
            return self.dropout
        return float(np.interp(np.log10(len(data) / data.n_items), [1, 2.3], [0.3, 0.1]))

    def most_epochs(self, data: Interactions, context: Context) -> int:
        """A fit with validation does half of the work, and leaves half for the refit."""
        if self.epochs:
            return self.epochs
        events = len(data.unmerged)
        share = min(max(events / data.n_users / _LONG_HISTORY, _LEAST_SHARE), 1)
        epochs = min(_WORK * share / min(events, EPOCH_EVENTS), _MOST_EPOCHS)
        return math.ceil(epochs if context.validation is None and not context.start else epochs / 2)

    def for_refit(self, fitted: Scorer) -> Self:
        assert isinstance(fitted, SasrecScorer)
        return self.replace(epochs=fitted.epochs)

    def for_night(self, fitted: Scorer) -> Self:
        """Gently, or a month of nights would add up to far more training than validation chose."""
        return self.replace(epochs=1, learning_rate=min(self.learning_rate, _NIGHT_RATE))

    def memory_needed(self, data: Interactions) -> int:
        width = self.width(data)
        a_place = 4 * self.negatives + self.blocks * (24 * width + 3 * HEADS * self.window)
        # The item vectors, their average and two snapshots.
        return 16 * width * data.n_items + 4 * self.batch_size * a_place + 80 * len(data)


@dataclass(frozen=True, eq=False)
class SasrecScorer(Scorer):
    tag = "sasrec"

    transformer: Transformer
    item_vectors: Floats
    """As they were learned. Only their directions count in a score."""
    item_bias: Floats
    item_squares: Floats
    """The optimiser's memory of each item, without which a continued fit would first undo this."""
    temperature: float
    epochs: int = 0

    def scores(self, history: History) -> DenseScores:
        return self.items.scores(self.user_vectors(Sequences.of(history, self.transformer.window)))

    def user_vectors(self, sequences: Sequences) -> Floats:
        return self.transformer(self.items.vectors, sequences) / np.float32(self.temperature)

    def similarity(self, items: Codes) -> DenseScores:
        return self.items.similarity(items)

    @cached_property
    def items(self) -> ItemVectors:
        return ItemVectors(directions(self.item_vectors), self.item_bias)


def directions(vectors: Floats) -> Floats:
    """At length 1, with none of the padding that kernels want."""
    return np.ascontiguousarray(ItemVectors(vectors).directions[:, : vectors.shape[1]])
