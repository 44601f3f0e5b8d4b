"""The processes that serve one release. The supervisor starts this module.

It loads the release and then forks the workers, so that they share its memory. They answer until
the supervisor lets go, and the memory goes back to the system with them.
"""

from __future__ import annotations

import asyncio
import gc
import json
import multiprocessing
import os
import socket
import sys
import time
from multiprocessing.connection import wait
from pathlib import Path

import pyarrow as pa
import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recsys.compute.parallel import one_blas_thread
from recsys.core.resources import limits
from recsys.errors import RecsysError
from recsys.publishing.release import Release
from recsys.publishing.store import ReleaseStore
from recsys.publishing.workspace import Workspace
from recsys.service.app import service
from recsys.service.loaded import LoadedRelease
from recsys.service.metrics import Counted, Metrics
from recsys.service.supervisor import READY, Orders

_KEEP_ALIVE_SECONDS = 5
_MOST_CONNECTIONS = 1000
_MOST_HEAD_BYTES = 64 * 1024


def main(orders: Orders) -> None:
    workspace, loaded = Workspace(Path(orders.workspace)), None
    if orders.release:
        try:
            loaded = LoadedRelease(workspace, Release(Path(orders.release)))
            loaded.warm_up()
        except (RecsysError, OSError) as error:
            sys.exit(f"error: {error}")
    metrics = Metrics(orders.metrics, rows=2 * orders.workers)
    app = service(ReleaseStore(Path(orders.store)), loaded, orders.token, metrics)
    listener, parent = socket.socket(fileno=orders.listener), os.dup(sys.stdin.fileno())
    pa.default_memory_pool().release_unused()
    gc.collect()
    gc.freeze()  # or each worker's collector would write to, and so copy, every object's page

    def fork(row: int) -> multiprocessing.process.BaseProcess:
        worker = _Worker(Counted(app, metrics, row), listener, parent)
        process = multiprocessing.get_context("fork").Process(target=worker.run)
        process.start()
        return process

    workers = {row: fork(row) for row in range(orders.first_row, orders.first_row + orders.workers)}
    print(READY, flush=True)
    while parent not in wait([parent, *(worker.sentinel for worker in workers.values())]):
        time.sleep(0.1)
        for row, worker in workers.items():
            if worker.exitcode:
                print(f"A worker died ({worker.exitcode}), and is replaced.", file=sys.stderr)
                workers[row] = fork(row)


class _Worker:
    def __init__(self, app: ASGIApp, listener: socket.socket, parent: int) -> None:
        self._app, self._listener, self._parent = app, listener, parent
        self._is_retiring = False

    def run(self) -> None:
        asyncio.run(self._serve())

    async def _serve(self) -> None:
        config = uvicorn.Config(
            self._answer,
            interface="asgi3",
            http="h11",  # httptools has no limit on a request's head
            h11_max_incomplete_event_size=_MOST_HEAD_BYTES,
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,  # a query names a user
            server_header=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=1,
        )
        server, released = uvicorn.Server(config), asyncio.Event()
        loop = asyncio.get_running_loop()
        serving = asyncio.create_task(server.serve([self._listener]))
        serving.add_done_callback(lambda _: released.set())
        loop.add_reader(self._parent, released.set)
        await released.wait()

        # To close an open connection could lose a request that is on its way. So each is closed
        # with its next answer, or when it has been idle for as long as is usual.
        self._is_retiring = True
        loop.remove_reader(self._parent)
        deadline = loop.time() + _KEEP_ALIVE_SECONDS + 1
        while not serving.done() and loop.time() < deadline:
            loop.remove_reader(self._listener)
            await asyncio.sleep(0.05)
            if not server.server_state.connections:
                break
        server.should_exit = True
        await serving

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def closing(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"connection", b"close")]
            await send(message)

        await self._app(scope, receive, closing if self._is_retiring else send)


if __name__ == "__main__":
    # A fork keeps no thread, so none may be started.
    with limits(threads=1), one_blas_thread():
        main(Orders(**json.loads(sys.stdin.readline())))
