"""Tables in a SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from recsys.core.batches import map_ahead
from recsys.core.places import LocalPath
from recsys.errors import TransientError
from recsys.publishing.destinations.columns import with_id_type
from recsys.publishing.destinations.database import (
    Database,
    DatabaseDestination,
    Found,
    TableLayout,
    quote,
)
from recsys.publishing.destinations.local import require_writable
from recsys.publishing.tables import IdType
from recsys.sources.credentials import Secrets
from recsys.sources.databases import open_sqlite

_ROWS_PER_STATEMENT = 256
_TYPES = {
    pa.string(): "TEXT",
    pa.int32(): "INTEGER",
    pa.int64(): "INTEGER",
    pa.float32(): "REAL",
    pa.timestamp("s", "UTC"): "TEXT",
}


class Sqlite(DatabaseDestination):
    """Tables in a SQLite file, which may hold other tables too."""

    kind: Literal["sqlite"] = "sqlite"
    """The kind of destination."""
    path: LocalPath
    """The database file, which is created if need be."""

    @property
    def label(self) -> str:
        return f"sqlite {self.path}"

    def check(self, secrets: Secrets) -> None:
        require_writable(self.path.parent, self.label)
        if self.path.exists():
            with open_sqlite(self.path, "rw") as connection:
                self.refuse_foreign_tables(_SqliteDatabase(connection, self.id_type), self.layouts)

    def purge(self, secrets: Secrets) -> None:
        """Deleted rows linger in free pages and in the write-ahead log."""
        with self.connect(secrets) as database:
            database.execute("VACUUM")
            if database.execute("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                raise TransientError(f"{self.label} has a reader that keeps its old rows there.")

    @contextmanager
    def connect(self, secrets: Secrets) -> Iterator[Database]:
        require_writable(self.path.parent, self.label)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with open_sqlite(self.path, "rwc") as connection:
            database = _SqliteDatabase(connection, self.id_type)
            # A write-ahead log lets readers go on during a load. The mode lasts, so a database
            # that is somebody else's keeps its own.
            if database.execute("PRAGMA page_count") == [(0,)]:
                database.execute("PRAGMA page_size = 16384")
                with suppress(sqlite3.OperationalError):  # another first load is setting it
                    database.execute("PRAGMA journal_mode = WAL")
            database.execute("PRAGMA foreign_keys = OFF")  # a delete must not cascade
            database.execute("PRAGMA secure_delete = OFF")  # else each old page is written again
            database.execute("PRAGMA cache_size = -65536")
            yield database


class _SqliteDatabase(Database):
    types = _TYPES
    placeholder = "?"

    def __init__(self, connection: sqlite3.Connection, id_type: IdType) -> None:
        self.connection = connection
        self.id_type = id_type

    def execute(self, statement: str, *values: object) -> list[Any]:
        return self.connection.execute(statement, values).fetchall()

    def reference(self, layout: TableLayout) -> str:
        return quote(layout.name)

    def find(self, layout: TableLayout) -> Found | None:
        named = "SELECT type, sql FROM sqlite_master WHERE name = ? COLLATE NOCASE"
        for kind, definition in self.execute(f"{named} AND type != 'trigger'", layout.name):
            if kind != "table":
                return Found("", {})
            columns = self.execute("SELECT name, type FROM pragma_table_info(?)", layout.name)
            return Found(definition, dict(columns))
        return None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE")
        with self.connection:
            yield

    def create(self, layout: TableLayout) -> None:
        # The table is its own index, so one user's list lies together on one page.
        self.execute(
            f"CREATE TABLE {quote(layout.name)} (/* {layout.mark} */ {self.columns(layout)}, "
            f"PRIMARY KEY ({quote(*layout.key)})) WITHOUT ROWID"
        )

    def replace_rows(self, layout: TableLayout, batches: Iterator[pa.RecordBatch]) -> None:
        if self.fits(layout, self.find(layout)):
            self.execute(f"DELETE FROM {quote(layout.name)}")
        else:
            self._recreate(layout)
        width = len(layout.schema)
        insert = f"INSERT INTO {quote(layout.name)} ({quote(*layout.schema.names)}) VALUES "
        row = f"({','.join('?' * width)})"
        # OR FAIL needs no journal for each statement; a failure undoes the transaction anyway.
        many = insert.replace("INSERT", "INSERT OR FAIL", 1) + ",".join([row] * _ROWS_PER_STATEMENT)
        for cells in map_ahead(lambda batch: _cells(with_id_type(batch, self.id_type)), batches):
            even = len(cells) - len(cells) % _ROWS_PER_STATEMENT
            grouped = cells[:even].reshape(-1, _ROWS_PER_STATEMENT * width)
            self.connection.executemany(many, grouped.tolist())
            self.connection.executemany(insert + row, cells[even:].tolist())

    def tidy(self, layouts: list[TableLayout]) -> None:
        with suppress(sqlite3.Error):
            self.execute("PRAGMA busy_timeout = 1000")
            self.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _recreate(self, layout: TableLayout) -> None:
        """SQLite cannot change a column's type. Views go by name, so they need no help."""
        added = self.execute(
            "SELECT sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE "
            "AND type IN ('index', 'trigger') AND sql IS NOT NULL",
            layout.name,
        )
        self.execute(f"DROP TABLE IF EXISTS {quote(layout.name)}")
        self.create(layout)
        for (definition,) in added:
            self.execute(definition)


def _cells(batch: pa.RecordBatch) -> np.ndarray:
    """Rows x columns of Python objects. NaN stands for null: it binds as NULL, faster than None."""
    cells = np.empty((batch.num_rows, batch.num_columns), object)
    for at, column in enumerate(batch.columns):
        if column.type == pa.float32():  # by way of text, or 4.3 would become 4.300000190734863
            cells[:, at] = column.cast(pa.string()).cast(pa.float64()).to_numpy(False)
        else:  # one object for each distinct value
            encoded = column.dictionary_encode()
            objects = np.array([*encoded.dictionary.to_numpy(False).tolist(), np.nan], object)
            cells[:, at] = objects[encoded.indices.fill_null(len(objects) - 1).to_numpy()]
    return cells
