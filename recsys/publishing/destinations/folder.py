"""A destination that is a folder of files, here or in remote storage, all swapped at once."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import Any, ClassVar

from pydantic import field_validator, model_validator

from recsys.errors import RecsysError, SettingsError, TransientError
from recsys.publishing.checksums import digest_of
from recsys.publishing.destinations.base import FORMAT_VERSION, BaseDestination
from recsys.publishing.destinations.copies import RECEIPT, Copies, Receipt
from recsys.publishing.destinations.local import LocalCopies
from recsys.publishing.destinations.remote import RemoteCopies
from recsys.publishing.destinations.storage import place_of
from recsys.sources.credentials import Secrets


def copies_at(place: Path | str, kind: str) -> Copies:
    return LocalCopies(place, kind) if isinstance(place, Path) else RemoteCopies(place, kind)


class FolderDestination(BaseDestination):
    kind: str
    path: Path | str
    """A folder, or a URL such as s3://shop/lists. In it, `current` leads to the files."""

    files: ClassVar[tuple[str, ...]]
    """Glob patterns of the names that a copy may hold."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_logins(cls, given: Any) -> Any:
        """Ahead of the check for passwords, whose remedy is a database's."""
        if isinstance(given, dict) and "://" in str(path := given.get("path")):
            place_of(str(path))
        return given

    @field_validator("path")
    @classmethod
    def _folder_or_url(cls, path: Path | str) -> Path | str:
        try:
            return place_of(path)
        except SettingsError as error:
            raise ValueError(error) from None  # so that the message gains the setting's name

    @abstractmethod
    def write(self, release: Path, folder: Path) -> dict[str, Path] | None:
        """Write into the folder those of `files` that the release gives.

        Returns any of the release's own files that go as they are, by name.
        """

    @property
    def label(self) -> str:
        return f"{self.kind} {self.path}"

    def check(self, secrets: Secrets) -> None:
        with self._copies() as copies:
            copies.check()

    def sync(self, release: Path, secrets: Secrets) -> bool:
        with self._copies() as copies, copies.locked():
            return self._swap(copies, release.resolve())

    def purge(self, secrets: Secrets) -> None:
        with self._copies() as copies, copies.locked():
            self._remove_all_but(copies, copies.current())
            copies.note_what_outlives_erasure()

    def _swap(self, copies: Copies, release: Path) -> bool:
        current = copies.current()
        if current and self._holds(copies, current, release):
            return False
        # The outgoing copy stays until the next load, for a reader that is halfway through it.
        self._remove_all_but(copies, current)
        fresh = f"{release.name}.{token_hex(4)}"
        with copies.drafting(fresh, release) as draft:
            draft.mkdir()
            files = self.write(release, draft) or {}
            written = sorted(filter(Path.is_file, draft.rglob("*")))
            files |= {file.relative_to(draft).as_posix(): file for file in written}
            copies.add(fresh, draft, files, self._receipt(release, files))
        copies.current()  # in case something took the name while we wrote
        copies.point_to(fresh)
        return True

    def _receipt(self, release: Path, files: dict[str, Path]) -> Receipt:
        return Receipt(
            format_version=FORMAT_VERSION,
            release=release.name,
            settings=self.model_dump(mode="json", exclude={"path"}),
            bytes={name: file.stat().st_size for name, file in files.items()},
            sha256={name: digest_of(file) for name, file in files.items()},
        )

    def _holds(self, copies: Copies, copy: str, release: Path) -> bool:
        if not (receipt := copies.receipt(copy)):
            return False
        about = {"format_version", "release", "settings"}
        wanted = self._receipt(release, {}).model_dump(include=about)
        return receipt.model_dump(include=about) == wanted and copies.is_whole(copy, receipt)

    def _remove_all_but(self, copies: Copies, current: str | None) -> None:
        """Whatever somebody saved beside our files stays."""
        copies.delete_unfinished()
        for copy, names in copies.copies().items():
            if copy != current:
                receipt = copies.receipt(copy)
                listed = receipt.sha256 if receipt else {}
                ours = [name for name in names if name in listed or self._may_write(name)]
                copies.delete(copy, ours + [RECEIPT] * (RECEIPT in names))

    def _may_write(self, name: str) -> bool:
        """By the name alone, since a copy whose receipt is lost must still be erased."""
        return any(Path("/", name).match(f"/{pattern}") for pattern in self.files)

    @contextmanager
    def _copies(self) -> Iterator[Copies]:
        try:
            yield copies_at(self.path, self.kind)
        except TimeoutError:
            raise TransientError(f"{self.label} is busy or does not answer.") from None
        except OSError as error:
            raise RecsysError(
                f"{self.label} cannot be written ({error}). Check the disk's free space and the "
                "folder's permissions; the next run catches up."
            ) from None
