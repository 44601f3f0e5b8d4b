"""Which Prefect server a run reports to."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

from flows.prefect_internals import reread_settings, send_what_is_queued
from flows.server.home import Home, new_password
from flows.server.launch import launched
from recsys.errors import RecsysError
from recsys.publishing.workspace import Workspace

is_connected = ContextVar("is_connected", default=False)
"""Whether one of our own servers is in use."""


@contextmanager
def connected(workspace: Workspace) -> Iterator[bool]:
    """Flows called inside report to the user's own server, if Prefect's settings name one.

    Otherwise they report to this workspace's, if it is up, or to a temporary one that keeps the
    same history. That one starts in the background, so enter this before any slow import.
    Yields whether it is such a one.
    """
    if _user_has_a_server():
        with _explaining_failures("Check PREFECT_API_URL and its password or key, or unset it."):
            yield False
        return
    home = Home.of(workspace)
    with ExitStack() as stack:
        if served := home.served_port():
            port, password = served, home.password()
            stack.enter_context(_explaining_failures("See the log of `recsys serve`."))
        else:
            password = new_password()
            port = stack.enter_context(_temporary_server(home, password))
        stack.enter_context(prefect_settings(home.client_environment(port, password)))
        stack.callback(is_connected.reset, is_connected.set(True))
        yield not served


def _user_has_a_server() -> bool:
    """Prefect is slow to import, so it is asked only if one of its files might say yes."""
    if os.environ.get("PREFECT_API_URL"):
        return True
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect")
    profiles = os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml"
    hints = {profiles: b"url", "prefect.toml": b"", ".env": b"prefect_"}
    hints["pyproject.toml"] = b"tool.prefect"
    files = {Path(os.path.expanduser(name)): hint for name, hint in hints.items()}  # noqa: PTH111
    if "prefect" not in sys.modules and not any(
        os.access(file, os.R_OK) and file.is_file() and hint in file.read_bytes().lower()
        for file, hint in files.items()
    ):
        return False
    from prefect.settings import get_current_settings

    return bool(get_current_settings().api.url)


@contextmanager
def _temporary_server(home: Home, password: str) -> Iterator[int]:
    remedy = f"If the disk has room, delete {home.database}, which holds history and blocks."
    with launched(home, password) as server:
        try:
            with _explaining_failures(remedy):
                yield server.port
        except _ServerError:
            if reason := server.stop():
                raise RecsysError(f"Prefect's server failed ({reason}). {remedy}") from None
            raise


class _ServerError(RecsysError):
    pass


@contextmanager
def _explaining_failures(remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        import httpx

        cause = error.__cause__ if isinstance(error, RuntimeError) else error
        if not isinstance(cause, httpx.HTTPError):
            raise
        url = cause.request.url
        problem = (
            f"answered {cause.response.status_code} {cause.response.reason_phrase}"
            if isinstance(cause, httpx.HTTPStatusError)
            else "cannot be reached"
        )
        raise _ServerError(
            f"Prefect's server at {url.netloc.decode()} {problem}. {remedy}"
        ) from None


@contextmanager
def prefect_settings(environment: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in environment}
    _apply(environment)
    try:
        yield
    finally:
        send_what_is_queued()
        _apply(before)


def _apply(environment: Mapping[str, str | None]) -> None:
    for name, value in environment.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    reread_settings()
