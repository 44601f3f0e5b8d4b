"""`recsys api --from`: keeping a local copy of the release that is published elsewhere.

The supervisor follows that copy as it would a workspace, so no request waits for the storage.
"""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from pathlib import Path

from recsys.errors import MissingExtraError, RecsysError, SettingsError
from recsys.publishing.mirror import Mirror
from recsys.publishing.store import ReleaseStore
from recsys.publishing.workspace import Workspace
from recsys.sources.folders import name_for

_PATIENCE_SECONDS = 5

log = logging.getLogger("recsys")


@contextmanager
def following(place: Path | str, workspace: Workspace, seconds: float) -> Iterator[ReleaseStore]:
    """Yields the store of the copy, which is brought up to date every so many seconds."""
    store = ReleaseStore(workspace.downloads / f"release-{name_for(str(place))}")
    has_copy, stop = store.current() is not None, threading.Event()
    first: Future[None] = Future()

    def follow() -> None:
        mirror, before = Mirror(place, store), None
        while not stop.is_set():
            try:
                mirror.update()
                problem = None
            except (SettingsError, MissingExtraError) as error:
                if not (has_copy or first.done()):  # there is nothing to serve, and never will be
                    return first.set_exception(error)
                problem = str(error)
            except RecsysError as error:
                problem = str(error)
            except Exception as error:  # or the service would go on, and never be renewed
                problem = f"{place} cannot be followed ({error!r})."
            if stop.is_set():  # a request that our own ending cut short is no news
                break
            if problem and problem != before:
                log.warning("%s The service goes on as it is, and tries again.", problem)
            elif before and not problem:
                log.info("%s can be read again.", place)
            before = problem
            if not first.done():
                first.set_result(None)
            stop.wait(seconds)
        return None

    threading.Thread(target=follow, name="recsys-following", daemon=True).start()
    try:
        # The copy from before a restart may be out of date, but it is better than no answer.
        if wait([first], _PATIENCE_SECONDS if has_copy else None).done:
            first.result()
        yield store
    finally:
        stop.set()
