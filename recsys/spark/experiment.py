"""Tuning and judging on ratings in parts.

The driver's sample of users is an `Experiment`, on which models are tuned and trained. So is each
part, on which they are judged.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from recsys.data import files
from recsys.data.dataset import CATALOGUE, Dataset
from recsys.data.rows import NO_TIME
from recsys.data.split import TRAIN, VALIDATION, Method, Split
from recsys.data.split import Parts as Assignment
from recsys.evaluation import evaluate, tuning
from recsys.evaluation.experiment import Experiment, Exposure
from recsys.evaluation.plan import Search
from recsys.evaluation.served import Rivals, ServedUsers, measure_served
from recsys.evaluation.tuning import Earlier, Tuned
from recsys.models.base import ModelSettings
from recsys.models.trained import Trained
from recsys.serving.rules import Rules
from recsys.spark.parts import Parts
from recsys.spark.sample import Sample, for_users
from recsys.spark.training import needs_cluster

Result = TypeVar("Result")
Recode = Callable[[Trained], Trained]
"""Puts a model in one part's user codes."""


@dataclass(frozen=True)
class SpreadExperiment:
    training: Parts
    """Of people, with the core and the split."""
    method: Method
    max_users: int
    seed: int
    allow_repeats: bool

    def tune_and_train(
        self, given: ModelSettings, search: Search, memory: Path | None, earlier: Earlier
    ) -> Tuned:
        """Trials are judged on the sample. What is kept has learned from everyone."""
        sample, experiment = self._sample, self.on_the_sample
        if needs_cluster(given, sample):
            experiment = self._with_everyone
        own = Earlier(
            {name: sample.taken_in(model) for name, model in earlier.fitted.items()},
            earlier.start and sample.taken_in(earlier.start),
        )
        tuned = tuning.tune_and_train(given, experiment, search, memory, own)
        return replace(tuned, model=sample.given_back(tuned.model))

    @cached_property
    def on_the_sample(self) -> Experiment:
        dataset = Dataset(self._sample.data, files.read_attributes(self._data / CATALOGUE))
        experiment = self._of(dataset, self._sample.sides, self.max_users, self._exposure())
        return replace(experiment, ends=self._ends)

    def evaluate(self, model: Trained, k: int) -> evaluate.Evaluation:
        def both(part: Experiment, own: Recode) -> list[evaluate.UserMetrics]:
            sides, ours = (part.validation, part.test), own(model)
            return [evaluate.evaluate_users(ours, held, k) for held in sides]

        sides = zip(*self.training.map(self._job(both)), strict=True)
        return evaluate.Evaluation(
            model.name, *(evaluate.pooled(one, self._exposure()) for one in sides)
        )

    def measure_served(self, rivals: Rivals, rules: Rules, k: int) -> ServedUsers:
        def measure(part: Experiment, own: Recode) -> ServedUsers:
            rater = rivals.rating_model and own(rivals.rating_model)
            ours = Rivals(own(rivals.ranker), own(rivals.yardstick), rater)
            return measure_served(ours, part, rules, k)

        return self.training.cluster.reduce(self._job(measure), range(len(self.training)))

    @property
    def _data(self) -> Path:
        return self.training.folder.parent

    @cached_property
    def _sample(self) -> Sample:
        return Sample.drawn(self.training)

    @cached_property
    def _with_everyone(self) -> Experiment:
        return replace(self.on_the_sample, crowd=self._sample.crowd(self.training))

    @cached_property
    def _ends(self) -> tuple[int, int]:
        """A part's own users may have stopped coming long before."""
        parts = self.training.light()

        def ends(part: int) -> list[int]:
            time, sides = parts.unselected(part).unmerged.time, parts.assignment(part)
            return [time.max(where=sides <= one, initial=NO_TIME) for one in (TRAIN, VALIDATION)]

        training, validation = np.max(self.training.map(ends), axis=0).tolist()
        return training, validation

    def _exposure(self) -> Exposure:
        totals = self.training.totals
        return Exposure(totals.users, totals.sizes, totals.popularity)

    def _job(self, function: Callable[[Experiment, Recode], Result]) -> Callable[[int], Result]:
        """For a part's number."""
        first_users, exposure = self.training.first_users, self._exposure()
        # Each part has its share of the judged users.
        quotas = np.diff(first_users * min(self.max_users, first_users[-1]) // first_users[-1])
        light, ends = replace(self, training=self.training.light()), self._ends

        def run(part: int) -> Result:
            dataset, sides = Dataset.read(light._data, part), light.training.assignment(part)
            own = partial(for_users, codes=np.arange(*first_users[part : part + 2]))
            experiment = light._of(dataset, sides, int(quotas[part]), exposure)
            return function(replace(experiment, ends=ends), own)

        return run

    def _of(
        self, dataset: Dataset, sides: Assignment, max_users: int, exposure: Exposure
    ) -> Experiment:
        data, core = dataset.ratings, self.training.core
        assert core
        split = Split(data, self.method, sides)
        return Experiment(
            dataset, core.within(data), split, max_users, self.seed, self.allow_repeats, exposure
        )
