"""Splitting events into train, validation and test."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from recsys.core.arrays import Hashes, Longs
from recsys.core.section import Section
from recsys.data.hashing import id_hashes, pair_hashes, under_share
from recsys.data.interactions import Interactions
from recsys.data.rows import NO_TIME
from recsys.data.visits import distinct_later, orders, visit_times
from recsys.errors import SettingsError

TRAIN, VALIDATION, TEST = 0, 1, 2

Parts = NDArray[np.int8]
Method = Literal["auto", "latest", "random", "rows", "cutoff"]


class SplitSettings(Section):
    """Which ratings are held out. Winners are chosen on validation; test is only reported."""

    method: Method = "auto"
    """latest: each user's newest ratings. random: some of each user's, by chance. rows: any rows,
    by chance. cutoff: all after one moment. auto: latest where there are times, else random."""
    validation: float | None = Field(None, ge=0)
    """A share under 1, or a count for each user. By default 0.15, or 0.2 for `rows`."""
    test: float | None = Field(None, ge=0)
    """A share under 1, or a count for each user. By default 0.1, or 0.2 for `rows`."""
    cutoff: datetime | None = None
    """A date or time, in UTC unless it says. All from then on is the test part, and the validation
    share is of what came before."""

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.cutoff and (self.method not in ("auto", "cutoff") or self.test is not None):
            raise ValueError("a cutoff decides the test part. Remove `method` and `test`")
        counts = [size for size in self.sizes if size >= 1]
        if any(size % 1 for size in counts):
            raise ValueError("a size is a share under 1 or a whole number")
        if counts and self.asked in ("rows", "cutoff"):
            raise ValueError(f"'{self.asked}' takes shares under 1, not counts for each user")
        if sum(size for size in self.sizes if size < 1) >= 1:
            raise ValueError("validation and test leave nothing to train on; lower them")
        return self

    @property
    def asked(self) -> Method:
        return "cutoff" if self.cutoff else self.method

    def cutoffs(
        self, quantiles: Callable[[list[float]], list[int]], share_until: Callable[[int], float]
    ) -> list[int]:
        """The last seconds of the training part and of validation, given the data's times."""
        validation, test = self.sizes
        if self.cutoff is None:
            return quantiles([1 - validation - test, 1 - test])
        last = math.ceil(self.cutoff.replace(tzinfo=self.cutoff.tzinfo or UTC).timestamp()) - 1
        if not 0 < (share := share_until(last)) < 1:
            side = "after" if share else "before"
            raise SettingsError(
                f"split.cutoff: no row is {side} {self.cutoff}. Choose a time within the data."
            )
        return [min(*quantiles([share * (1 - validation)]), last) if validation else last, last]

    @property
    def sizes(self) -> tuple[float, float]:
        validation, test = (0.2, 0.2) if self.method == "rows" else (0.15, 0.1)
        return (
            validation if self.validation is None else self.validation,
            test if self.test is None else self.test,
        )


@dataclass(frozen=True)
class Split:
    data: Interactions
    method: Method
    parts: Parts
    """One for each event."""

    def rows(self, *parts: int) -> Interactions:
        return self.data.select_events(np.isin(self.parts, parts))


def split(data: Interactions, settings: SplitSettings, seed: int = 0) -> Split:
    @cache
    def parts_by(method: Method) -> Parts:
        cutoffs = _cutoffs(data, settings) if method == "cutoff" else None
        return assign_parts(data, method, settings.sizes, seed, cutoffs)

    def held_out(method: Method) -> int:
        if method == "random" and data.log is None:  # no rows tie, so none need be drawn
            n_held = _held(data, data.user_sizes, settings.sizes, seed)[0]
            return int(np.minimum(n_held, np.maximum(data.user_sizes - 1, 0)).sum())
        return int(np.count_nonzero(parts_by(method)))

    method = method_for(settings, data.has_times, held_out)
    return Split(data, method, parts_by(method))


def cutoffs_for(data: Interactions, sizes: tuple[float, float]) -> list[int]:
    return _cutoffs(data, SplitSettings(validation=sizes[0], test=sizes[1]))


def _cutoffs(data: Interactions, settings: SplitSettings) -> list[int]:
    times = data.unmerged.time[data.unmerged.time != NO_TIME]
    return settings.cutoffs(
        lambda shares: np.quantile(times, shares, method="lower").tolist(),
        lambda last: float(np.mean(times <= last)),
    )


def method_for(
    settings: SplitSettings, has_times: bool, held_out: Callable[[Method], int]
) -> Method:
    """`held_out` tells how many rows a method would hold out."""
    method = settings.asked
    if method in ("latest", "cutoff") and not has_times:
        raise SettingsError(
            f"split.method '{method}' needs times, and the data has none. Use 'random'."
        )
    if method != "auto":
        return method
    # An export's own date on every row puts a user's rows in one basket: it is no real time.
    return "latest" if has_times and 10 * held_out("latest") >= held_out("random") else "random"


def assign_parts(
    data: Interactions,
    method: Method,
    sizes: tuple[float, float],
    seed: int,
    cutoffs: Iterable[int] | None = None,
) -> Parts:
    """Each event's part. Given the whole data's `cutoffs`, it depends on its user's alone."""
    validation, test = sizes
    events = data.unmerged
    parts = np.zeros(len(events), np.int8)
    if method == "cutoff":
        if cutoffs is None:
            cutoffs = cutoffs_for(data, sizes)
        began = visit_times(data)
        for moment in cutoffs:
            parts += began > moment
        return parts
    if method == "rows":
        hashes = draws(data, seed)
        parts += under_share(hashes, validation + test)
        parts += under_share(hashes, test)
        return parts
    key = visit_times(data) if method == "latest" else draws(data, seed).view(np.int64) >> 23
    if data.log is not None:
        # Whole visits are counted, or a large last basket would never be held out.
        later, n_visits = distinct_later(events, key)
        for n_held in _held(data, n_visits, sizes, seed):
            parts += later < np.minimum(n_held, n_visits - 1)[events.user]
        return parts
    order, active = data.sorted_by(key), data.user_sizes > 0
    for n_later in _held(data, data.user_sizes, sizes, seed):
        last = np.maximum(data.indptr[1:] - n_later - 1, data.indptr[:-1])[active]
        # Rows that tie are a basket, which goes whole to the earlier side.
        parts += key > np.repeat(key[order[last]], data.user_sizes[active])
    return parts


def event_hashes(data: Interactions, seed: int) -> Hashes:
    """Of each event's user and item and, where a pair may happen again, its time."""
    hashes = pair_hashes(data.users, data.items, data.user, data.item, seed)
    if data.log is None:
        return hashes
    time = data.unmerged.time
    nth = np.arange(len(time)) - data.per_event(np.cumsum(data.log.size) - data.log.size)
    apart = np.where(time == NO_TIME, nth, time).view(np.uint64)
    return data.per_event(hashes) * (2 * apart + 1)


def draws(data: Interactions, seed: int) -> Hashes:
    """A random number for each event, whatever their order. An order's events share one."""
    hashes = event_hashes(data, seed)
    if data.log is None or (order := orders(data)) is None:
        return hashes
    sums = np.zeros_like(hashes)
    np.add.at(sums, order, hashes)
    return sums[order]


def _held(
    data: Interactions, totals: Longs, sizes: tuple[float, float], seed: int
) -> tuple[Longs, Longs]:
    """How many of each user's total are held out, in all and for the test part."""

    def how_many(size: float, seed: int) -> Longs:
        if size >= 1:
            return np.where(totals > size, int(size), 0)
        # Shares round up or down by chance, so users with two or three rows are judged too.
        return (size * totals + id_hashes(data.users, seed) / 2.0**64).astype(np.int64)

    n_test = how_many(sizes[1], seed + 1)
    return n_test + how_many(sizes[0], seed + 2), n_test
