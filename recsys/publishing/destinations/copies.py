"""A place that holds copies of releases, and a pointer, `current`, that names one of them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ValidationError

from recsys.core.places import inner_name
from recsys.errors import SettingsError

POINTER, RECEIPT = "current", "release.json"

_COPY = re.compile(r"[\w-][\w.-]*\.[0-9a-f]{8}")


class Receipt(BaseModel, defer_build=True):
    """`release.json`: which release a copy is of, and its files."""

    format_version: int
    release: str
    settings: dict[str, Any]
    bytes: dict[str, int]
    sha256: dict[Annotated[str, AfterValidator(inner_name)], str]
    tags: dict[str, str] | None = None
    """In remote storage, its own mark of each file's version, such as an ETag."""

    def as_json(self) -> str:
        return self.model_dump_json(indent=2, exclude_defaults=True)


class Copies(ABC):
    """A copy is named RELEASE.XXXXXXXX, and never changes once the pointer has named it."""

    def __init__(self, place: Path | str, kind: str, folder: str) -> None:
        """`folder` holds the copies, beside the pointer."""
        self.place, self.kind, self.folder = place, kind, folder

    def current(self) -> str | None:
        """The copy that the pointer names, which may since have been damaged."""
        if (target := self.pointer()) is None:
            return None
        if not (copy := self.copy_named(target)):
            raise SettingsError(
                f"{self.place}/{POINTER} was not made by a recsys {self.kind} destination, so it "
                "is left alone. Move it, or give this destination a 'path' of its own."
            )
        return copy

    def copy_named(self, target: str) -> str | None:
        """None if a pointer that holds this is not one of ours."""
        folder, _, copy = target.partition("/")
        return copy if folder == self.folder and _COPY.fullmatch(copy) else None

    def receipt(self, copy: str) -> Receipt | None:
        """None if it is missing or damaged."""
        try:
            return Receipt.model_validate_json(self.read(copy, RECEIPT))
        except (FileNotFoundError, ValidationError):
            return None

    def copies(self) -> dict[str, list[str]]:
        """The names of the files in each copy, finished or not."""
        found: dict[str, list[str]] = {}
        for copy, _, name in (path.partition("/") for path in self.paths()):
            if name and _COPY.fullmatch(copy):
                found.setdefault(copy, []).append(name)
        return found

    def locked(self) -> AbstractContextManager[object]:
        """One writer at a time, where the place has locks."""
        return nullcontext()

    @abstractmethod
    def check(self) -> None:
        """Raise unless copies can be written here."""

    @abstractmethod
    def pointer(self) -> str | None:
        """What the pointer holds. None if nothing has its name."""

    @abstractmethod
    def point_to(self, copy: str) -> None:
        """In one step."""

    @abstractmethod
    def paths(self) -> Iterable[str]:
        """Of every file under `folder`, from there."""

    @abstractmethod
    def read(self, copy: str, name: str) -> bytes:
        """A small file. Like `fetch`, it raises FileNotFoundError if there is none."""

    @abstractmethod
    def fetch(self, copy: str, name: str, target: Path) -> None: ...

    @abstractmethod
    def is_whole(self, copy: str, receipt: Receipt) -> bool: ...

    @abstractmethod
    def drafting(self, copy: str, release: Path) -> AbstractContextManager[Path]:
        """A path on this machine at which to make a folder for a new copy's files."""

    @abstractmethod
    def add(self, copy: str, draft: Path, files: Mapping[str, Path], receipt: Receipt) -> None:
        """While drafting: make the copy from these files, in the draft or elsewhere."""

    @abstractmethod
    def delete(self, copy: str, names: list[str]) -> None:
        """These files, in order, and the folders that this empties."""

    @abstractmethod
    def delete_unfinished(self) -> None:
        """What a killed writer left, outside any copy."""

    def note_what_outlives_erasure(self) -> None:  # noqa: B027
        """Warn if the place is known to keep what is deleted."""


def folders_of(copy: str, names: list[str]) -> list[str]:
    """Those that hold these files of a copy, each before the one that holds it."""
    folders = {str(folder) for name in names for folder in Path(copy, name).parents[:-1]}
    return sorted(folders, reverse=True)
