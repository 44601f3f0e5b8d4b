"""One immutable release folder."""

from __future__ import annotations

import json
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from recsys.core.places import inner_name
from recsys.errors import InputError
from recsys.publishing.checksums import CHECKSUMS, first_changed

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from recsys.publishing.manifest import Manifest

FORMAT_VERSION = 2

RECOMMENDATIONS = "recommendations.parquet"
LEADERBOARD, CURVES, TRIALS = "leaderboard.parquet", "curves.parquet", "trials.parquet"
OUTCOMES = "outcomes.parquet"
MEASURING = "measuring/"
"""The winners as they were fitted without the held-out rows, for the next run to continue.

Nothing that serves needs it, so it is not among the manifest's files and has its own checksums.
A copy that is restocked, erased or sent to a destination thus goes without it."""
MANIFEST, REPORT = "manifest.json", "report.html"


class DamagedError(InputError):
    """A file of a release is missing, or is not as it was written."""


def moment_of(release_id: str) -> str:
    """The part of an id that stays the same when users are erased from its release."""
    return release_id.partition("-")[0]


@dataclass(frozen=True)
class Release:
    folder: Path

    @property
    def id(self) -> str:
        return self.folder.name

    @cached_property
    def record(self) -> dict:
        """The manifest as plain JSON, which takes no heavy import."""
        try:
            record: dict = json.loads((self.folder / MANIFEST).read_bytes())
            version, _ = int(record["format_version"]), dict(record["files"])
            for name in record["files"]:
                inner_name(name)
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            raise self._damage(MANIFEST) from None
        if version > FORMAT_VERSION:
            raise InputError(f"{self.folder} was written by a newer recsys. Upgrade to open it.")
        has_checksums = version > 1 or (self.folder / CHECKSUMS).exists()
        if has_checksums and (name := first_changed(self.folder, [MANIFEST])):
            raise self._damage(name)
        return record

    @cached_property
    def manifest(self) -> Manifest:
        from pydantic import ValidationError

        from recsys.publishing.manifest import Manifest

        try:
            return Manifest.model_validate(self.record)
        except ValidationError:
            raise self._damage(MANIFEST) from None

    @property
    def kind(self) -> str:
        """One of full, refresh, restock, held and damaged."""
        if not self.has_manifest():
            return "damaged"
        if self.record.get("held"):
            return "held"
        return "restock" if self.record.get("restocks") else str(self.record["kind"])

    def has_manifest(self) -> bool:
        try:
            return bool(self.record)
        except DamagedError:
            return False

    def is_whole(self, *, quickly: bool = False, but: tuple[str, ...] = ()) -> bool:
        try:
            self.require_whole(quickly=quickly, but=but)
        except DamagedError:
            return False
        return True

    def require_whole(self, *, quickly: bool = False, but: tuple[str, ...] = ()) -> None:
        """Check each table and model, but those whose names start so, against its digest.

        `quickly`, for a look-up, trusts a file that the system has seen no write to.
        """
        sizes = {name: n for name, n in self.record["files"].items() if not name.startswith(but)}
        for name, size in sizes.items():
            if not (self.folder / name).is_file() or (self.folder / name).stat().st_size != size:
                raise self._damage(name)
        if self.record["format_version"] > 1 and (
            changed := first_changed(self.folder, list(sizes), quickly=quickly)
        ):
            raise self._damage(changed)

    def has_report(self) -> bool:
        return self.record["format_version"] == 1 or not first_changed(self.folder, [REPORT])

    def lists_of(self, users: Sequence[str]) -> list[dict]:
        """These users' published rows."""
        self.require_whole(quickly=True)
        return lists_in(self.folder, users)

    def _damage(self, name: str) -> DamagedError:
        return DamagedError(
            f"{self.folder / name} is missing or damaged. Publish anew with `recsys run`, or go "
            "back to another release with `recsys rollback`."
        )


def lists_in(folder: Path, users: Sequence[str]) -> list[dict]:
    """These users' rows, in a release or a draft. It reads only the groups that can hold them."""
    import pyarrow.compute as pc

    wanted, rows = set(users), []
    for file, group in row_groups(folder / RECOMMENDATIONS):
        span = file.metadata.row_group(group).column(0).statistics
        if span and span.has_min_max and not any(span.min <= u <= span.max for u in wanted):
            continue
        for chunk in file.read_row_group(group).to_batches():
            user = chunk["user"]
            hit = [code for code, one in enumerate(user.dictionary.to_pylist()) if one in wanted]
            rows += chunk.filter(pc.is_in(user.indices, _int32(hit))).to_pylist()
    return rows


def row_groups(table: Path) -> Generator[tuple[pq.ParquetFile, int], None, None]:
    """Of a table that is one file or a folder of parts. Text comes dictionary-encoded."""
    import pyarrow.parquet as pq

    for part in sorted(table.glob("*.parquet")) if table.is_dir() else [table]:
        columns = pq.read_schema(part).names
        with pq.ParquetFile(part, read_dictionary=columns) as file:
            yield from ((file, group) for group in range(file.num_row_groups))


def _int32(values: list[int]) -> pa.Array:
    """As `pa.array` does, without its import of pandas, which would double a look-up's time."""
    from array import array

    import pyarrow as pa

    return pa.Array.from_buffers(pa.int32(), len(values), [None, pa.py_buffer(array("i", values))])
