"""What happens after each epoch of any model: report it, catch divergence, stop in time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from recsys.core import progress
from recsys.errors import ModelError
from recsys.models.base import Context, Epoch

State = TypeVar("State")


@dataclass(frozen=True)
class EpochLoop(Generic[State]):
    """A model in training, as `run_epochs` sees it. Lower errors are better."""

    name: str
    advance: Callable[[int], float]
    """Runs one epoch, numbered from 1, and returns the training error."""
    snapshot: Callable[[], State]
    """A copy of what has been learned, which later epochs leave alone."""
    validate: Callable[[], float] | None = None
    metric: str = "rmse"
    remedy: str = "Lower learning_rate."
    """What to tell the user if training diverges."""
    ceiling: float = math.inf
    """A training error this high has diverged, as has NaN."""
    least_gain: float = 1e-4
    """A validation error must fall by this share to earn more patience."""


def run_epochs(
    training: EpochLoop[State],
    context: Context,
    epochs: int,
    *,
    patience: int | None = None,
    tolerance: float = 0,
) -> tuple[State, int]:
    """Train, and return the state to keep and the epoch that it is from.

    With `patience` and validation, that is the best epoch, and training ends once so many in a
    row bring no gain. Otherwise it is the last. A training error under `tolerance` also ends it.
    """
    best: tuple[State, int] | None = None
    lowest, to_beat, last_gain = math.inf, math.inf, 0
    with progress.bar(training.name, epochs) as advance_bar:
        for epoch in range(1, epochs + 1):
            error = training.advance(epoch)
            if not error < training.ceiling:
                raise ModelError(f"{training.name} diverged in epoch {epoch}. {training.remedy}")
            held_error = training.validate() if training.validate else None
            context.report(Epoch(epoch, training.metric, error, held_error))
            advance_bar(1)
            if patience is not None and held_error is not None:
                if held_error < to_beat:
                    to_beat, last_gain = held_error - training.least_gain * abs(held_error), epoch
                if held_error < lowest:
                    lowest, best = held_error, (training.snapshot(), epoch)
                if epoch - last_gain >= patience:
                    break
            if error < tolerance:
                break
    return best or (training.snapshot(), epoch)
