"""Paths that must be on this machine's file system."""

import re
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any

from recsys.errors import SettingsError

# One slash is enough, as `Path` has made one of two before a command sees its option.
_URL = re.compile(r"[A-Za-z][\w+.-]+:/")


def is_url(given: str | PathLike[str]) -> bool:
    return bool(_URL.match(fspath(given)))


def local_path(given: str | PathLike[str]) -> Path:
    """Refuses a URL, which would otherwise become a folder named after its scheme."""
    if scheme := _URL.match(fspath(given)):
        raise SettingsError(
            f"{scheme[0]}/... is a URL, where a local path is needed. "
            "Name a path on this machine, or mount that storage and name the mount."
        )
    return Path(given)


def inner_name(name: str) -> str:
    """A file's name from a manifest or the like, which must not lead out of its folder."""
    if {"", ".", ".."} & set(name.split("/")) or re.search(r"[\\\x00]", name):
        raise ValueError("the name leads outside its folder")
    return name


class _NoUrl:
    """As pydantic's `AfterValidator`, without the import that `recsys --help` does not need."""

    def __get_pydantic_core_schema__(self, source: type, handler: Any) -> Any:
        from pydantic import AfterValidator

        return AfterValidator(self._checked).__get_pydantic_core_schema__(source, handler)

    @staticmethod
    def _checked(path: Path) -> Path:
        try:
            return local_path(path)
        except SettingsError as error:
            raise ValueError(error) from None  # so that the message gains the setting's name


LocalPath = Annotated[Path, _NoUrl()]
"""The type of a setting that names a file or folder."""
