"""The command that answers over HTTP."""

import shlex
import signal
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from flows.cli.options import Config, WorkspaceFolder, workspace_of
from flows.cli.terminal import narrating, say
from recsys.core.listening import LOOPBACK, listening
from recsys.core.places import is_url
from recsys.core.resources import thread_count
from recsys.errors import SettingsError
from recsys.publishing.store import ReleaseStore
from recsys.publishing.workspace import Workspace


def api(
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 is any free one.")] = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Beyond loopback, put a proxy with TLS in front.")
    ] = LOOPBACK,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, max=256, help="[default: one for each core]")
    ] = None,
    origin: Annotated[
        str | None,
        Option("--from", metavar="URL", help="Follow a `release` destination, not the workspace."),
    ] = None,
    poll: Annotated[
        float, Option(metavar="SECONDS", min=0.1, max=86_400, help="How often --from is looked at.")
    ] = 10,
    config: Config = None,
    workspace: WorkspaceFolder = None,
) -> None:
    """Answer over HTTP from the current release, and show the explorer."""
    from recsys.service.supervisor import supervised, token_file

    if workspace and is_url(workspace):
        raise SettingsError(
            "--workspace is a URL, where a local folder is needed. To answer from a release in "
            "remote storage, give its URL as --from."
        )
    home = workspace_of(workspace, config)
    source, releases = _releases(home, origin, poll)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        narrating(),
        listening(port, host) as listener,
        releases as store,
        supervised(home, store, listener, workers or thread_count()) as supervisor,
    ):
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        say(f"Serving {source} at {url}")
        say(f"  token:    the line shown by  cat {shlex.quote(str(token_file(home)))}")
        say(f"  explorer: {url}/explorer/")
        say(f"  routes:   {url}/docs")
        say("Ctrl-C stops it.")
        sys.stdout.flush()
        supervisor.watch()
    print("Stopped.", file=sys.stderr)


COMMANDS = (api,)


def _releases(
    home: Workspace, origin: str | None, poll: float
) -> tuple[Path | str, AbstractContextManager[ReleaseStore]]:
    """Where releases come from, and the store on this machine that holds them."""
    if origin is None:
        return home.root, nullcontext(home.store)
    from recsys.publishing.destinations.storage import place_of
    from recsys.service.following import following

    place = place_of(origin)
    place = place.absolute() if isinstance(place, Path) else place
    return place, following(place, home, poll)
