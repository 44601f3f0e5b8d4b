"""`recsys api`: keeping a set of workers on whichever release is current.

A new release gets new workers on the same socket, and the old ones retire only once those answer.
So no request is dropped, and each is answered from one release.
"""

from __future__ import annotations

import json
import logging
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from recsys.core.child import child
from recsys.core.tokens import kept_secret
from recsys.errors import RecsysError
from recsys.publishing.release import Release
from recsys.publishing.store import ReleaseStore
from recsys.publishing.workspace import Workspace

READY = "ready"

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 60
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

log = logging.getLogger("recsys")


@dataclass(frozen=True)
class Orders:
    """What a set of workers is told."""

    workspace: str
    store: str
    """The folder of the releases: the workspace's own, or its copy of another's."""
    token: str
    workers: int
    listener: int
    metrics: int
    """With `listener`, an open file's descriptor."""
    first_row: int = 0
    """Of the metrics. Two sets may be at work at once, so they take the halves in turn."""
    release: str | None = None


def token_file(workspace: Workspace) -> Path:
    return workspace.root / "api-token"


@contextmanager
def supervised(
    workspace: Workspace, store: ReleaseStore, listener: socket.socket, workers: int
) -> Iterator[Supervisor]:
    """Yields once requests are answered, with no release if none can be loaded yet."""
    token = kept_secret(token_file(workspace))
    with tempfile.TemporaryFile() as metrics:
        orders = Orders(
            str(workspace.root),
            str(store.folder),
            token,
            workers,
            listener.fileno(),
            metrics.fileno(),
        )
        supervisor = Supervisor(store, orders)
        try:
            supervisor.step()
            yield supervisor
        finally:
            supervisor.stop()


class Supervisor:
    def __init__(self, store: ReleaseStore, orders: Orders) -> None:
        self._store, self._orders = store, orders
        self._process: subprocess.Popen[str] | None = None
        self._running = ExitStack()
        self._failed: tuple[str | None, float] = None, 0
        self._is_cut_off = False

    def watch(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            self.step()

    def step(self) -> None:
        """A release that cannot be loaded, or is gone, leaves the one before in service."""
        if self._process and self._process.poll() is not None:
            log.warning("The workers' parent died (%s), and is replaced.", self._process.returncode)
            self._process, self._orders = None, replace(self._orders, release=None)
        current = self._current()
        folder = str(current.folder) if current else None
        is_resting = folder == self._failed[0] and time.monotonic() < self._failed[1]
        if current and folder != self._orders.release and not is_resting:
            if self._move_to(folder):
                log.info("Serving release %s.", current.id)
            else:
                log.warning("Release %s cannot be loaded. It is tried again later.", current.id)
                self._failed = folder, time.monotonic() + _RETRY_SECONDS
        if self._process is None:
            log.warning("No release is loaded yet.")
            if not self._move_to(None):
                raise RecsysError("the workers cannot start. Mend what is logged above.")

    def stop(self) -> None:
        self._running.close()

    def _current(self) -> Release | None:
        """A mount that is away for a while must not end a service that has all it needs."""
        try:
            current, self._is_cut_off = self._store.current(), False
        except (OSError, RecsysError) as error:
            if not self._is_cut_off:
                log.warning("The current release cannot be looked up: %s", error)
            current, self._is_cut_off = None, True
        return current

    def _move_to(self, release: str | None) -> bool:
        first_row = self._orders.workers - self._orders.first_row
        orders = replace(self._orders, release=release, first_row=first_row)
        shared = {"stdout": subprocess.PIPE, "pass_fds": [orders.listener, orders.metrics]}
        with ExitStack() as starting:
            process = starting.enter_context(
                child("recsys.service.workers", [], os.environ | _ONE_THREAD, **shared)
            )
            assert process.stdin and process.stdout
            try:
                print(json.dumps(asdict(orders)), file=process.stdin, flush=True)
                if READY not in map(str.strip, process.stdout):
                    return False
            except KeyboardInterrupt:
                process.kill()  # it may have a long way to go
                raise
            retiring, self._running = self._running, starting.pop_all()
        self._process, self._orders = process, orders
        retiring.close()  # this waits for them, so that at most two releases are ever in memory
        return True
