"""The process that is Prefect's server. `launch` starts it."""

import asyncio
import gc
import os
import socket
import sys
from pathlib import Path

from flows.server.child import leave, when_released
from flows.server.home import Home

# The page may load nothing from another host, whatever a block's logo or an artifact asks for.
_OWN_CONTENT_ONLY = (
    "Content-Security-Policy",
    "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'",
)
_PATHS_OF_A_RUN = ("/flows", "/flow_runs", "/admin", "/logs", "/artifacts", "/events")


async def serve(home: Home, listener: socket.socket, temporary: bool) -> None:
    loop, released = asyncio.get_running_loop(), asyncio.Event()
    importing = True

    def stop() -> None:
        if importing:
            leave()  # it has written nothing yet
        loop.call_soon_threadsafe(released.set)

    when_released(stop)

    import uvicorn
    from prefect.server.api import collections, server

    from flows.server import database

    class Server(uvicorn.Server):
        async def main_loop(self) -> None:
            ticking = asyncio.create_task(super().main_loop())
            waiting = asyncio.create_task(released.wait())
            await asyncio.wait([ticking, waiting], return_when=asyncio.FIRST_COMPLETED)

    importing = False
    await database.prepare(home)
    # With no address to ask, Prefect answers from its own copy and not from GitHub's.
    collections.KNOWN_VIEWS.update(dict.fromkeys(collections.KNOWN_VIEWS, ""))
    # FastAPI builds each group of routes when a request first passes it.
    routers = sorted(server.API_ROUTERS, key=lambda router: router.prefix not in _PATHS_OF_A_RUN)
    server.API_ROUTERS = tuple(routers)  # type: ignore[assignment]
    config = uvicorn.Config(
        server.create_app(ephemeral=temporary),
        lifespan="on",
        log_config=None,
        access_log=False,
        headers=[_OWN_CONTENT_ONLY],
        timeout_graceful_shutdown=5,
    )
    gc.freeze()
    gc.enable()
    await Server(config).serve([listener])
    leave()


if __name__ == "__main__":
    folder, descriptor, kind = sys.argv[1:]
    gc.disable()  # imports make many objects and no garbage
    os.chdir(folder)  # away from any prefect.toml or .env of the user's
    asyncio.run(serve(Home(Path(folder)), socket.socket(fileno=int(descriptor)), kind != "lasting"))
