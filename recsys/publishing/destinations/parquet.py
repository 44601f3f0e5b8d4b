"""Parquet files, for a warehouse or a data frame."""

from pathlib import Path
from typing import Literal

from recsys.core.batches import map_ahead
from recsys.publishing.destinations.columns import with_id_type
from recsys.publishing.destinations.folder import FolderDestination
from recsys.publishing.tables import LISTS, TABLES, IdType, tables_in

_NAMES = (*(table.file for table in TABLES), f"{LISTS}/*.parquet")
TABLE_PATTERNS = (*_NAMES, *(f"{name}/*.parquet" for name in _NAMES))
"""A table is a file, or a folder of parts."""


class Parquet(FolderDestination):
    """The published tables, as Parquet files."""

    kind: Literal["parquet"] = "parquet"
    """The kind of destination."""
    id_type: IdType = "text"
    """Whether user and item ids are text or 64-bit integers."""

    files = TABLE_PATTERNS

    def write(self, release: Path, folder: Path) -> dict[str, Path]:
        import pyarrow.parquet as pq

        tables = tables_in(release)
        if self.id_type == "text":
            parts = (part for table in tables for part in table.parts(release))
            return {part.relative_to(release).as_posix(): part for part in parts}
        for table in tables:
            (path := folder / table.file).parent.mkdir(exist_ok=True)
            typed = map_ahead(lambda rows: with_id_type(rows, "integer"), table.batches(release))
            with pq.ParquetWriter(path, table.schema("integer"), compression="zstd") as file:
                for batch in filter(len, typed):
                    file.write_batch(batch)
        return {}
