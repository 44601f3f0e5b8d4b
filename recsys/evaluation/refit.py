"""The final fit of a winner, on all the data."""

from recsys.data.dataset import Dataset
from recsys.data.downsize import Core
from recsys.evaluation.experiment import context_for
from recsys.models.base import ModelSettings
from recsys.models.trained import Trained, train

# Beyond this many users times items, scoring everything for everyone takes too long.
_MOST_PAIRS = 5e10
# A rating model mostly scores just the listed pairs, so what limits it is its size.
_MOST_VECTORS = 1_500_000


def can_take_back(settings: ModelSettings, users: int, items: int) -> bool:
    if settings.predicts_ratings and users + items <= _MOST_VECTORS:
        return True
    return settings.scales_with_rows or users * items <= _MOST_PAIRS


def refit(
    settings: ModelSettings, dataset: Dataset, core: Core, take_back: bool, seed: int
) -> Trained:
    """With `take_back`, what downsizing dropped is trained on too, where the size allows."""
    data, context = dataset.ratings, context_for(dataset, seed)
    counts = data.counts()
    affordable = can_take_back(settings, counts["users"], counts["items"])
    rows = data if take_back and affordable else data.select(core.holds(data))
    return train(settings, rows, context)
