"""`SHA256SUMS`: the digest of each file of a release, in the form that `sha256sum -c` checks."""

import hashlib
from functools import lru_cache
from pathlib import Path

CHECKSUMS = "SHA256SUMS"


def names_in(folder: Path, but: tuple[str, ...] = ()) -> list[str]:
    """Of its files, less the checksums and those whose names start so."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    names = (path.relative_to(folder).as_posix() for path in files)
    return [name for name in names if not name.startswith((CHECKSUMS, *but))]


def write_checksums(folder: Path, but: tuple[str, ...] = ()) -> None:
    lines = (f"{digest_of(folder / name)}  {name}\n" for name in names_in(folder, but))
    (folder / CHECKSUMS).write_text("".join(lines), encoding="utf-8")


def first_changed(
    folder: Path, names: list[str] | None = None, *, quickly: bool = False
) -> str | None:
    """The first of these files that is not as it was recorded. By default, of them all.

    `quickly` takes a file for unchanged if the system has seen no write to it since.
    """
    try:
        recorded = (folder / CHECKSUMS).stat().st_mtime_ns
        lines = (folder / CHECKSUMS).read_text(encoding="utf-8", errors="replace").splitlines()
    except FileNotFoundError:
        return CHECKSUMS
    digests = {name: digest for digest, _, name in (line.partition("  ") for line in lines)}
    for name in [*digests, *names_in(folder)] if names is None else names:
        path = folder / name
        if not path.is_file():
            return name
        untouched = quickly and path.stat().st_ctime_ns < recorded
        if not untouched and digest_of(path) != digests.get(name):
            return name
    return None


def digest_of(path: Path) -> str:
    """A process reads a file once, for as long as nothing writes to it."""
    status = path.stat()
    stamp = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _digest(path, stamp)


@lru_cache(4096)
def _digest(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
