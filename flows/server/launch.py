"""Starting Prefect's server on a loopback socket, behind a password."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO

from flows.server.home import Home, url_at
from recsys.core.child import child
from recsys.core.listening import listening

_SERVICES = "PREFECT_SERVER_SERVICES_"
# Written one at a time, events queue up, and those still queued at shutdown are lost.
_BATCHES = {
    f"{_SERVICES}{service}_BATCH_SIZE": "1000"
    for service in ("TASK_RUN_RECORDER", "EVENT_PERSISTER")
}
_LASTING = {
    f"{_SERVICES}TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    f"{_SERVICES}DB_VACUUM_ENABLED": "events,flow_runs",
    "PREFECT_SERVER_UI_API_URL": "/api",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}
_TEMPORARY = {
    f"{_SERVICES}TRIGGERS_ENABLED": "false",
    # Clearing old events locks the database just as the run begins, so none are kept.
    f"{_SERVICES}EVENT_PERSISTER_ENABLED": "false",
    "PREFECT_SERVER_EVENTS_STREAM_OUT_ENABLED": "false",  # no page is there to follow them
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
}


@dataclass(frozen=True)
class PrefectServer:
    process: subprocess.Popen[str]
    port: int
    output: IO[bytes]

    def stop(self) -> str:
        """Returns why it had failed, if it had."""
        assert self.process.stdin
        self.process.stdin.close()
        self.process.wait()
        self.output.seek(0)
        return self.output.readline().decode(errors="replace").strip()


@contextmanager
def launched(home: Home, password: str, port: int | None = None) -> Iterator[PrefectServer]:
    """With no `port`, a temporary server: any free port, no UI and no scheduler.

    It returns at once. The socket already listens, so a request waits until it can be answered.
    """
    with ExitStack() as stack:
        output = stack.enter_context(tempfile.TemporaryFile())
        with listening(port or 0) as listener:
            bound, descriptor = listener.getsockname()[1], listener.fileno()
            environment = _environment(home, password, bound, temporary=port is None)
            arguments = (home.folder, descriptor, "lasting" if port else "temporary")
            log = None if port else subprocess.DEVNULL
            streams = {"stdout": output, "stderr": log, "pass_fds": [descriptor]}
            process = stack.enter_context(
                child("flows.server.api", arguments, environment, **streams)
            )
        yield PrefectServer(process, bound, output)


def _environment(home: Home, password: str, port: int, temporary: bool) -> dict[str, str]:
    """The user's Prefect settings are for another server, whose database is not ours to migrate."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("PREFECT_") or name.startswith(_SERVICES)
    }
    fixed = {
        "PREFECT_HOME": str(home.folder),
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": url_at(port),
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home.folder / "ui"),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "DO_NOT_TRACK": "1",
    }
    return _BATCHES | (_TEMPORARY if temporary else _LASTING) | inherited | fixed
