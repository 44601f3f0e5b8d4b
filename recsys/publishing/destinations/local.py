"""Copies in a folder on this machine, where the pointer is a link.

PATH/current -> .recsys-KIND/RELEASE.XXXXXXXX/{the files, release.json}
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from recsys.core.atomic import remove_unfinished, replacing
from recsys.errors import SettingsError
from recsys.publishing.checksums import digest_of
from recsys.publishing.destinations.copies import POINTER, RECEIPT, Copies, Receipt, folders_of

LOCK_WAIT_SECONDS = 600


class LocalCopies(Copies):
    def __init__(self, path: Path, kind: str) -> None:
        super().__init__(path, kind, f".recsys-{kind}")
        self._link, self._store = path / POINTER, path / self.folder

    def locked(self) -> AbstractContextManager[object]:
        from filelock import FileLock

        self.check()
        self._store.mkdir(parents=True, exist_ok=True)
        return FileLock(self._store / "lock", timeout=LOCK_WAIT_SECONDS)

    def check(self) -> None:
        require_writable(self._link.parent, f"{self.kind} {self.place}")
        self.current()

    def pointer(self) -> str | None:
        if self._link.is_symlink():
            return self._link.readlink().as_posix().removeprefix(f"{self.place}/")
        return "" if self._link.exists() else None

    def point_to(self, copy: str) -> None:
        with replacing(self._link) as link:
            link.symlink_to(Path(self.folder, copy))

    def paths(self) -> Iterator[str]:
        for folder, _, names in os.walk(self._store):  # it follows no link
            yield from (Path(folder, name).relative_to(self._store).as_posix() for name in names)

    def read(self, copy: str, name: str) -> bytes:
        return (self._store / copy / name).read_bytes()

    def fetch(self, copy: str, name: str, target: Path) -> None:
        shutil.copyfile(self._store / copy / name, target)

    def is_whole(self, copy: str, receipt: Receipt) -> bool:
        files = {self._store / copy / name: digest for name, digest in receipt.sha256.items()}
        return all(file.is_file() and digest_of(file) == digest for file, digest in files.items())

    def drafting(self, copy: str, release: Path) -> AbstractContextManager[Path]:
        return replacing(self._store / copy)

    def add(self, copy: str, draft: Path, files: Mapping[str, Path], receipt: Receipt) -> None:
        for name, file in files.items():
            if file != draft / name:
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, draft / name)
        (draft / RECEIPT).write_text(receipt.as_json(), encoding="utf-8")

    def delete(self, copy: str, names: list[str]) -> None:
        for name in names:
            (self._store / copy / name).unlink(missing_ok=True)
        for folder in folders_of(copy, names):
            with suppress(OSError):
                (self._store / folder).rmdir()

    def delete_unfinished(self) -> None:
        remove_unfinished(self._store)


def require_writable(folder: Path, label: str) -> None:
    """The folder must be one that we can write in, or create."""
    nearest = next(one for one in (folder, *folder.absolute().parents) if os.path.lexists(one))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise SettingsError(f"{label}: {nearest} is not a writable folder. Choose another 'path'.")
