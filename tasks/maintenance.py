"""Keeping what is published right between good nights: restocking, going back and forgetting.

None of it is a Prefect task, so it works when Prefect does not, and tells Prefect of no user.
The caller holds the workspace's lock.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from recsys.core.atomic import remove, remove_unfinished
from recsys.core.places import is_url
from recsys.data import files
from recsys.data.attributes import Attributes
from recsys.data.dataset import RATINGS, Dataset
from recsys.errors import RecsysError
from recsys.publishing.backend import Backend
from recsys.publishing.destinations import Destination
from recsys.publishing.forgotten import Forgotten
from recsys.publishing.publish import Inspection
from recsys.publishing.recorded import recorded_settings
from recsys.publishing.release import Release
from recsys.publishing.restock import Availability, restocked
from recsys.publishing.tables import write_tables
from recsys.publishing.workspace import Workspace
from recsys.reading.sorting import sorted_by_content
from recsys.serving.reach import Reach
from recsys.serving.rule_tables import RuleTables
from recsys.serving.server import ListServer
from recsys.settings import LASTING, Settings, require_complete
from recsys.sources.credentials import Secrets
from recsys.sources.locate import Source, locate, remove_copies, source_files
from recsys.spark import session

log = logging.getLogger("recsys")


@dataclass(frozen=True)
class Maintenance:
    settings: Settings
    secrets: Secrets

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.settings.workspace)

    def make_current(self, release: Release) -> Release:
        """Make a whole release current, less the items that may not be listed today."""
        store, today = self.workspace.store, self.settings.as_published()
        kept = recorded_settings(release, self.workspace) | {key: today[key] for key in LASTING}
        recorded = {"settings": kept, "workspace": str(self.settings.workspace)}
        with self._backends() as backend_for:
            backend = backend_for(release.folder)
            release = restocked(store, release, self._availability(), recorded, backend)
        store.make_current(release)
        store.prune("restock", self.settings.publish.keep_releases)
        return release

    def restock(self) -> None:
        """After a run that published nothing, keep the current release to today's rules."""
        store = self.workspace.store
        if (current := store.current()) and current.is_whole():
            original = store.original(current)
            with _noting(partial(log.warning, "The current release stays as it is: %s")):
                self.make_current(original if original.is_whole() else current)

    def forget(self, users: list[str]) -> None:
        """Note these users, for good. `deliver` then erases them."""
        forgotten = Forgotten.read(self.workspace.forgotten).adding(users)
        self.workspace.erasure_due.touch()
        forgotten.write(self.workspace.forgotten)

    def deliver(self, load: Callable[[Destination, Release], object]) -> list[str]:
        """Bring each destination up to the current release, and finish any erasure that is due.

        One step that fails does not stop the others. Returns what failed.
        """
        failures: list[str] = []
        is_erasing = self.workspace.erasure_due.exists()
        if self.workspace.forgotten.exists():  # a source may still hold them
            remove_copies(self.workspace.downloads, releases_too=is_erasing)
        if is_erasing:
            with _noting(failures.append):
                self._erase()
            if failures:  # the release may still hold them
                return failures
        release = self.workspace.store.current()
        if not (release and release.is_whole()):
            return failures
        for destination in self.settings.destinations:
            with _noting(failures.append):
                load(destination, release)
                if is_erasing:
                    destination.purge(self.secrets)
        if not failures:
            self.workspace.erasure_due.unlink(missing_ok=True)
        return failures

    def _erase(self) -> None:
        from recsys.publishing.erasure import erase

        home = self.workspace
        for copy in (home.cache, home.rejects, home.last_error, home.root / session.LOG):
            remove(copy)
        remove_unfinished(home.root)
        with self._backends() as backend_for:
            erase(home.store, Forgotten.read(home.forgotten), backend_for)

    def _availability(self) -> Availability:
        """A list that cannot be read must not stop a rollback, or hide why a run failed."""
        settings = self.settings
        failures: list[str] = []

        def tables(name: str | None) -> RuleTables:
            found, sources = RuleTables(), settings.rule_sources(name)
            for rule in {"allowed_items", "blocked_items"} & sources.keys():
                with _noting(failures.append):
                    paths = {rule: self._files(sources[rule])}
                    unpublished_too = settings.list_rules(name).allow_unpublished
                    found = RuleTables.read(paths, settings.input, unpublished_too).over(found)
            return found

        shop, catalogue = tables(None), None
        named = {
            name: (settings.list_rules(name), tables(name).over(shop)) for name in settings.lists
        }
        with _noting(failures.append):
            catalogue = self._catalogue()
        for failure in failures:
            log.warning("What was last known of the items stands, as this failed: %s", failure)
        return Availability(settings.list_rules(), shop, catalogue, not failures, named)

    def _catalogue(self) -> Attributes | None:
        from recsys.reading.attributes import read_catalogue

        settings = self.settings
        paths = self._files(settings.items) if settings.items else self._catalogue_among_sources()
        if not paths:
            return None
        catalogue = read_catalogue(paths, settings.input, [])
        return catalogue.folded() if settings.input.fold_variants else catalogue

    def _catalogue_among_sources(self) -> list[Path]:
        """As a run finds it. A query has none, and that of a named data set never changes."""
        texts = (one for one in self.settings.source if isinstance(one, str))
        if not (sources := [one for one in texts if is_url(one) or Path(one).is_absolute()]):
            return []
        for source in sources:
            require_complete(source)
        found = locate(sources, {}, self.workspace.downloads, self.secrets)
        return sorted_by_content(found, self.settings.input).items

    def _files(self, source: Source) -> list[Path]:
        require_complete(source)
        return source_files(source, self.workspace.downloads, self.secrets)

    @contextmanager
    def _backends(self) -> Iterator[Callable[[Path], Backend]]:
        def backend_for(folder: Path) -> Backend:
            if not (folder / RATINGS / files.USERS).is_dir():
                return _LocalBackend()
            from recsys.spark.backend import OneMachine, PartsBackend
            from recsys.spark.cluster import Cluster

            kind = Cluster if self.settings.spark.master else OneMachine
            return PartsBackend(kind(self.settings.spark, self.settings.workspace))

        try:
            yield backend_for
        finally:
            session.stop()


class _LocalBackend:
    def outline(self, folder: Path) -> Dataset:
        return Dataset.read(folder)

    def write_tables(self, folder: Path, top: int) -> Reach:
        return write_tables(ListServer.read(folder), top, folder)

    def recount(self, folder: Path) -> None:
        """Ratings in one piece have no sums beside them."""

    def inspect(self, folder: Path) -> Inspection:
        from recsys.report.inspection import inspect_whole

        return inspect_whole(folder)


@contextmanager
def _noting(note: Callable[[str], None]) -> Iterator[None]:
    try:
        yield
    except RecsysError as error:
        note(str(error))
