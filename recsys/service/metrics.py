"""Prometheus metrics, counted in memory that all workers share.

Each worker adds to a row of its own, so none needs a lock, and the counts outlast every release.
The client library's own multi-process mode would leave a file behind for each worker that ever ran.
"""

from __future__ import annotations

import mmap
import os
import time
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recsys.publishing.release import Release

# Labels come from these alone, so that no request can make a new series.
_ROUTES = (
    "GET /recommendations",
    "POST /recommendations",
    "GET /similar",
    "GET /bought-together",
    "GET /buy-again",
    "GET /health",
    "other",
)
_STATUSES = ("2xx", "3xx", "4xx", "5xx")
_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, float("inf"))
_CELLS = len(_STATUSES) + len(_BOUNDS) + 1  # for each route; the last holds the seconds


class Metrics:
    def __init__(self, descriptor: int, rows: int) -> None:
        """In an open file, which starts empty."""
        size = rows * len(_ROUTES) * _CELLS * 8
        os.ftruncate(descriptor, size)
        self._cells = memoryview(mmap.mmap(descriptor, size)).cast("d")

    def count(self, row: int, route: str, status: int, seconds: float) -> None:
        position = _ROUTES.index(route if route in _ROUTES else "other")
        start = (row * len(_ROUTES) + position) * _CELLS
        self._cells[start + status // 100 - 2] += 1
        self._cells[start + len(_STATUSES) + bisect_left(_BOUNDS, seconds)] += 1
        self._cells[start + _CELLS - 1] += seconds

    def response(self, release: Release | None) -> Response:
        totals = np.asarray(self._cells).reshape(-1, len(_ROUTES), _CELLS).sum(axis=0)
        return Response(generate_latest(_Snapshot(totals, release)), media_type=CONTENT_TYPE_LATEST)


@dataclass(frozen=True)
class _Snapshot:
    totals: np.ndarray
    release: Release | None

    def collect(self) -> Iterator[Metric]:
        counts = CounterMetricFamily("recsys_requests", "Answers.", labels=["route", "status"])
        times = HistogramMetricFamily("recsys_request_seconds", "Time to answer.", labels=["route"])
        for route, cells in zip(_ROUTES, self.totals, strict=True):
            for status, count in zip(_STATUSES, cells, strict=False):
                counts.add_metric([route, status], count)
            bounds = (str(bound).replace("inf", "+Inf") for bound in _BOUNDS)
            buckets = list(zip(bounds, cells[len(_STATUSES) : -1].cumsum(), strict=True))
            times.add_metric([route], buckets, cells[-1])
        made = GaugeMetricFamily(
            "recsys_release_created_seconds", "When the release was made.", labels=["release"]
        )
        if self.release:
            created = datetime.fromisoformat(self.release.record["created"])
            made.add_metric([self.release.id], created.timestamp())
        yield from (counts, times, made)


@dataclass(frozen=True)
class Counted:
    app: ASGIApp
    metrics: Metrics
    row: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route, start = f"{scope['method']} {scope['path']}", time.perf_counter()

        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                self.metrics.count(self.row, route, message["status"], time.perf_counter() - start)
            await send(message)

        await self.app(scope, receive, counting)
