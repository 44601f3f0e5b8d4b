"""The final fit of a winner, on all the data."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from recsys.core.arrays import Bools
from recsys.data.bots import by_people
from recsys.data.crowd import Crowd
from recsys.data.dataset import Dataset
from recsys.data.downsize import MOST_VECTORS, Core
from recsys.errors import ModelError
from recsys.evaluation.experiment import context_for
from recsys.models.base import ModelSettings
from recsys.models.trained import Trained, train

Fit = TypeVar("Fit")

log = logging.getLogger("recsys")

# Beyond this many users times items, scoring everything for everyone takes too long.
_MOST_PAIRS = 5e10


def can_take_back(settings: ModelSettings, users: int, items: int) -> bool:
    # A rating model mostly scores just the listed pairs, so what limits it is its size.
    if settings.predicts_ratings and users + items <= MOST_VECTORS:
        return True
    return settings.scales_with_rows or users * items <= _MOST_PAIRS


def on_the_most_that_fits(fit: Callable[[bool], Fit], name: str, take_back: bool) -> Fit:
    """`fit` is told whether to take back what downsizing dropped. If that fails, it does not."""
    try:
        return fit(take_back)
    except ModelError as error:
        if not take_back:
            raise
        log.warning("%s is fitted on the downsized data alone. %s", name, error)
        return fit(False)


def refit(
    settings: ModelSettings,
    dataset: Dataset,
    core: Core,
    take_back: bool,
    seed: int,
    start: Trained | None = None,
    unseen: Bools | None = None,
    whole: Crowd | None = None,
) -> Trained:
    """With `take_back`, what downsizing dropped is trained on too, where the size allows.

    `start` is a fit to continue, and `unseen` tells for each event whether it was held out of it.
    `whole` holds everyone's rows to train on, where `dataset` is a sample of the users.
    """
    data, context = dataset.ratings, replace(context_for(dataset, seed), whole=whole)
    counts = data.counts()
    affordable = can_take_back(settings, counts["users"], counts["items"])
    if not (take_back and affordable):
        kept = core.holds(data) & by_people(data)  # what is left of a bot may look like a person
        unseen = None if unseen is None else unseen[data.per_event(kept)]
        data = data.select(kept)
    return train(settings, data, context, start, unseen)
