"""Copies in remote storage, where the pointer is a line of text, written last.

URL/current holds recsys-KIND/RELEASE.XXXXXXXX, the folder of {the files, release.json}.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from recsys.core.atomic import remove, unfinished_name
from recsys.core.progress import bar
from recsys.errors import SettingsError, TransientError
from recsys.publishing.destinations.copies import POINTER, RECEIPT, Copies, Receipt, folders_of
from recsys.publishing.destinations.storage import Storage

log = logging.getLogger("recsys")


class RemoteCopies(Copies):
    def __init__(self, url: str, kind: str) -> None:
        super().__init__(url, kind, f"recsys-{kind}")  # some readers skip a name with a dot first
        self._storage = Storage(url)

    def check(self) -> None:
        """Storage tells what a login may do only by letting it, so each thing is tried."""
        self.current()
        self._storage.write(probe := f"{self.folder}/probe", "recsys deletes this at once.\n")
        self._storage.list(self.folder)
        self._storage.delete(probe)

    def pointer(self) -> str | None:
        try:
            return self._storage.read(POINTER).decode(errors="replace").strip()
        except FileNotFoundError:
            return None
        except IsADirectoryError:
            return ""

    def point_to(self, copy: str) -> None:
        self._storage.replace(POINTER, f"{self.folder}/{copy}\n", f"{self.folder}/next")

    def paths(self) -> list[str]:
        return list(self._storage.list(self.folder))

    def read(self, copy: str, name: str) -> bytes:
        return self._storage.read(f"{self.folder}/{copy}/{name}")

    def fetch(self, copy: str, name: str, target: Path) -> None:
        self._storage.download(f"{self.folder}/{copy}/{name}", target)

    def is_whole(self, copy: str, receipt: Receipt) -> bool:
        """By the storage's own word, as a digest would take a download."""
        return receipt.tags is not None and self._tags(copy, receipt) == receipt.tags

    @contextmanager
    def drafting(self, copy: str, release: Path) -> Iterator[Path]:
        """In the workspace, where the next run or `forget` deletes what a killed one leaves."""
        try:
            yield (draft := unfinished_name(release))
        finally:
            remove(draft)

    def add(self, copy: str, draft: Path, files: Mapping[str, Path], receipt: Receipt) -> None:
        folder = f"{self.folder}/{copy}"
        # First as well as last, so that pruning knows every file of an upload that is cut short.
        self._storage.write(f"{folder}/{RECEIPT}", receipt.as_json())
        with bar(f"Uploading to {self.place}", sum(receipt.bytes.values())) as advance:
            for name, file in files.items():
                self._storage.upload(file, f"{folder}/{name}")
                advance(receipt.bytes[name])
        if (tags := self._tags(copy, receipt)) is None:
            raise TransientError(
                f"{self.place} does not hold all that was just uploaded. Check that no other "
                "workspace publishes there."
            )
        tagged = receipt.model_copy(update={"tags": tags})
        self._storage.write(f"{folder}/{RECEIPT}", tagged.as_json())

    def delete(self, copy: str, names: list[str]) -> None:
        for name in names:
            self._storage.delete(f"{self.folder}/{copy}/{name}")
        for folder in folders_of(copy, names):
            self._storage.delete_if_empty(f"{self.folder}/{folder}")

    def delete_unfinished(self) -> None:
        try:
            self._storage.abort_uploads(self.folder)
        except SettingsError as refusal:  # a right that few logins have, and no load needs
            log.debug("%s", refusal)

    def note_what_outlives_erasure(self) -> None:
        if self._storage.keeps_versions():
            log.warning(
                "The bucket of %s keeps earlier versions of deleted files, and they still hold "
                "these users. Give it a lifecycle rule that expires noncurrent versions.",
                self.place,
            )

    def _tags(self, copy: str, receipt: Receipt) -> dict[str, str] | None:
        """None unless each file is there, at its size."""
        found = self._storage.list(f"{self.folder}/{copy}")
        if any(name not in found or found[name].size != n for name, n in receipt.bytes.items()):
            return None
        return {name: found[name].tag for name in receipt.bytes}
