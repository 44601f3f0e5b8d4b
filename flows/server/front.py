"""What stands between Prefect's server and those who call it: each class is one ASGI layer."""

from __future__ import annotations

import asyncio
import base64
import hmac
import json
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Mount, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recsys.publishing.workspace import Workspace
from recsys.service.explorer import EXPLORER, is_explorer
from recsys.service.explorer.login import Login
from recsys.service.guard import header

_CATALOGUE_OF_INTEGRATIONS = "/api/collections/"
_SET_STATE = re.compile(r"/api/flow_runs/[^/]+/set_state")
_PAUSE_SECONDS, _PATIENCE_SECONDS = 0.05, 20


@dataclass(frozen=True)
class Offline:
    """Prefect would fetch its catalogue of integrations from GitHub, so that is shown as empty."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        asks_for_it = scope["path"].startswith(_CATALOGUE_OF_INTEGRATIONS)
        await (JSONResponse({}) if asks_for_it else self.app)(scope, receive, send)


@dataclass(frozen=True)
class ForBrowsers:
    """Mends what Prefect's UI leaves to chance, for a caller who has the password.

    - SQLite refuses a write that meets another, and the server answers 503. Prefect's client asks
      again, but its UI does not, so the request is tried again here.
    - The UI's Cancel is forced, so from a page that is behind it would undo a run that has ended.
    - The login that the UI has just proved opens the explorer too.
    """

    app: ASGIApp
    login: Login
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        password = b"Basic " + base64.b64encode(self.login.secret.encode())
        if scope["type"] != "http" or not hmac.compare_digest(
            header(scope, b"authorization"), password
        ):
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        with suppress(ClientDisconnect):
            body = await request.body()
            if _SET_STATE.fullmatch(scope["path"]):
                body = _unforced_cancel(body)
            is_page = "sec-fetch-mode" in request.headers
            cookie = [(b"set-cookie", self.login.cookie(scope).encode())] if is_page else []

            async def is_answered(may_fail: bool = True) -> bool:
                attempt = _Attempt(send, cookie, may_fail)
                await attempt.make(self.app, dict(scope), _replaying(body, receive))
                return not attempt.was_busy

            await self._insisting(is_answered)
        return None

    async def _insisting(self, is_answered: Callable[..., Awaitable[bool]]) -> None:
        """New requests wait for one that is tried again, or they could starve it for ever."""
        if self._turn.locked():
            async with self._turn:
                pass
        if await is_answered():
            return
        async with self._turn:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not await is_answered(may_fail=time.monotonic() < deadline):
                await asyncio.sleep(_PAUSE_SECONDS)


@dataclass
class _Attempt:
    send: Send
    headers: list[tuple[bytes, bytes]]
    may_fail: bool
    was_busy: bool = False

    async def make(self, app: ASGIApp, scope: Scope, receive: Receive) -> None:
        try:
            await app(scope, receive, self._pass_on)
        except Exception:
            if not self.was_busy:  # Starlette raises again what it has answered with 503
                raise

    async def _pass_on(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.was_busy = self.may_fail and message["status"] == 503
            message["headers"] = [*message["headers"], *self.headers]
        if not self.was_busy:
            await self.send(message)


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again


def _unforced_cancel(body: bytes) -> bytes:
    with suppress(ValueError, KeyError, TypeError):  # Prefect says what is wrong with it
        asked = json.loads(body)
        if asked["state"]["type"] == "CANCELLING":
            return json.dumps(asked | {"force": False}).encode()
    return body


class WithExplorer:
    """On Prefect's own port, so that one tunnel serves both. It costs nothing until it is used."""

    def __init__(self, app: ASGIApp, workspace: Workspace, login: Login) -> None:
        self._app, self._workspace, self._login = app, workspace, login

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and is_explorer(scope["path"]):
            app = await asyncio.to_thread(lambda: self._explorer)
        await app(scope, receive, send)

    @cached_property
    def _explorer(self) -> ASGIApp:
        from recsys.service.explorer.on_demand import OnDemand
        from recsys.service.explorer.pages import explorer

        load = OnDemand(self._workspace)
        pages = explorer(self._workspace.store, load, self._login, {"Runs": "/v2/runs"})
        return Router([Mount(EXPLORER, pages)])
