"""Downloading the current release from a `release` destination, and keeping up with it."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from recsys.core.atomic import remove, replacing
from recsys.core.progress import bar
from recsys.errors import InputError, RecsysError, SettingsError, TransientError
from recsys.publishing.checksums import CHECKSUMS, digest_of
from recsys.publishing.destinations.base import FORMAT_VERSION
from recsys.publishing.destinations.copies import POINTER, RECEIPT, Copies, Receipt
from recsys.publishing.destinations.folder import copies_at
from recsys.publishing.release import MANIFEST, MEASURING, DamagedError, Release
from recsys.publishing.store import ReleaseStore, is_release_id
from recsys.publishing.tables import TABLE_FILES

REST_SECONDS = 600

_TRIES = 2
_ADD_ONE = 'Publish there with a destination of kind = "release".'


@contextmanager
def downloaded(place: Path | str) -> Iterator[Path]:
    """The current release, less its lists, in a folder that is gone afterwards."""
    with tempfile.TemporaryDirectory(prefix="recsys-") as folder:
        yield Mirror(place, ReleaseStore(Path(folder)), but=TABLE_FILES).update().folder


class Mirror:
    """A store of one release, which only its owner can read. It outlasts a restart."""

    def __init__(self, place: Path | str, store: ReleaseStore, but: tuple[str, ...] = ()) -> None:
        """It leaves out what only the next run needs, and names that start with one of `but`."""
        self.place, self.store, self._but = place, store, (MEASURING, *but)
        self._last: tuple[str, Release] | None = None
        self._failed: tuple[str, float, Exception] | None = None

    def update(self) -> Release:
        """Hold what the pointer names. After any error, the release before is still held."""
        try:
            return self._update(copies_at(self.place, "release"))
        except OSError as error:
            raise RecsysError(
                f"{self.place} cannot be copied to {self.store.folder} ({error}). Check the "
                "disk's free space and the folders' permissions."
            ) from None

    def _update(self, copies: Copies) -> Release:
        copy = self._pointed_at(copies)
        if self._last and self._last[0] == copy and self._is_here(self._last[1]):
            return self._last[1]
        # A repair makes a new copy, so there is little point in paying for this one at once.
        if self._failed and self._failed[0] == copy and time.monotonic() < self._failed[1]:
            raise self._failed[2].with_traceback(None)
        try:
            self._last = copy, self._bring(copies, copy)
        except (TransientError, SettingsError):
            raise
        except (RecsysError, OSError) as error:
            if self._pointed_at(copies) != copy:  # it was replaced and pruned while we read
                return self._update(copies)
            self._failed = copy, time.monotonic() + REST_SECONDS, error
            raise
        return self._last[1]

    def _pointed_at(self, copies: Copies) -> str:
        if (target := copies.pointer()) is None:
            raise InputError(f"nothing is published at {self.place}. Check the address. {_ADD_ONE}")
        if not (copy := copies.copy_named(target)):
            raise SettingsError(f"{self.place}/{POINTER} names no whole release. {_ADD_ONE}")
        return copy

    def _is_here(self, release: Release) -> bool:
        return Release(release.folder).is_whole(quickly=True, but=self._but)

    def _bring(self, copies: Copies, copy: str) -> Release:
        receipt = copies.receipt(copy)
        if not (receipt and is_release_id(receipt.release)):
            raise _damage(copies, copy, RECEIPT)
        if receipt.format_version > FORMAT_VERSION:
            raise InputError(f"{self.place} was written by a newer recsys. Upgrade to open it.")
        release = Release(self.store.folder / "releases" / receipt.release)
        self.store.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(self.store.folder / ".lock"):
            self.store.remove_unfinished()
            if not self._is_here(release):
                self._download(copies, copy, receipt, release.folder)
            self.store.make_current(release)
            for other in set(self.store.releases()) - {release}:
                remove(other.folder)  # it may hold users who have since been forgotten
        return release

    def _download(self, copies: Copies, copy: str, receipt: Receipt, folder: Path) -> None:
        # The checksums last: a quick check trusts the files that are older than they are.
        names = [name for name in receipt.sha256 if not name.startswith(self._but)]
        names.sort(key=CHECKSUMS.__eq__)
        with replacing(folder) as draft, bar(f"Downloading {folder.name}", len(names)) as advance:
            for name in names:
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                if not _arrives(copies, copy, name, draft / name, receipt.sha256[name]):
                    raise _damage(copies, copy, name)
                advance(1)
            if not Release(draft).is_whole(but=self._but):
                raise _damage(copies, copy, MANIFEST)
            remove(folder)


def _arrives(copies: Copies, copy: str, name: str, target: Path, digest: str) -> bool:
    for _ in range(_TRIES):
        try:
            copies.fetch(copy, name, target)
        except FileNotFoundError:
            return False
        target.chmod(0o600)
        if digest_of(target) == digest:
            return True
    return False


def _damage(copies: Copies, copy: str, name: str) -> DamagedError:
    return DamagedError(
        f"{copies.place}/{copies.folder}/{copy}/{name} is missing or damaged. `recsys run` or "
        "`recsys refresh`, where it was published from, writes the release again."
    )
