"""The final fits on ratings in parts, by the library's own code: it is given a sample of the users,
and sums over everyone through `Context.whole`.
"""

from __future__ import annotations

from dataclasses import replace

from recsys.data.attributes import Attributes
from recsys.data.crowd import Crowd
from recsys.data.dataset import Dataset
from recsys.data.split import TRAIN
from recsys.evaluation import refit as local
from recsys.models import trained
from recsys.models.base import Context, ModelSettings
from recsys.models.trained import Trained
from recsys.spark.als import SparkAls
from recsys.spark.parts import ItemCore, Parts
from recsys.spark.sample import Sample


def needs_cluster(settings: ModelSettings, sample: Sample) -> bool:
    """Where the sample is everyone, the driver alone is far quicker."""
    return not sample.is_everyone or isinstance(settings, SparkAls)


def train(settings: ModelSettings, parts: Parts, start: Trained | None = None) -> Trained:
    """On every person's rows."""
    sample = Sample.drawn(parts)
    context = Context(whole=_crowd(settings, sample, parts))
    fitted = trained.train(settings, sample.data, context, start and sample.taken_in(start))
    return sample.given_back(fitted)


def refit(
    settings: ModelSettings,
    parts: Parts,
    catalogue: Attributes,
    core: ItemCore,
    take_back: bool,
    seed: int,
    start: Trained | None = None,
) -> Trained:
    """`parts` has a split if `start` was fitted on its training part."""
    sample, whole = Sample.drawn(parts), replace(parts, split=None)
    users, items = whole.totals.users, int((whole.totals.sizes > 0).sum())
    take_back = take_back and local.can_take_back(settings, users, items)
    fitted = local.refit(
        settings,
        Dataset(sample.data, catalogue),
        core.within(sample.data),
        take_back,
        seed,
        start and sample.taken_in(start),
        sample.sides != TRAIN if parts.split else None,
        _crowd(settings, sample, whole if take_back else replace(whole, core=core)),
    )
    return sample.given_back(fitted)


def _crowd(settings: ModelSettings, sample: Sample, parts: Parts) -> Crowd | None:
    return sample.crowd(parts.of_people()) if needs_cluster(settings, sample) else None
