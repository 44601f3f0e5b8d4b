"""Tables in PostgreSQL, loaded by COPY."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from recsys.core.batches import map_ahead
from recsys.errors import SettingsError
from recsys.publishing.destinations.columns import importable_lines, with_id_type
from recsys.publishing.destinations.database import (
    Database,
    DatabaseDestination,
    Found,
    Name,
    TableLayout,
    quote,
)
from recsys.sources.credentials import DatabaseLogin, Secrets
from recsys.sources.databases import open_postgres

if TYPE_CHECKING:
    import psycopg

_LOCK_KEY = int.from_bytes(b"recsys")
_TYPES = {
    pa.string(): "text",
    pa.int32(): "integer",
    pa.int64(): "bigint",
    pa.float32(): "real",
    pa.timestamp("s", "UTC"): "timestamp with time zone",
}
_LOAD_SETTINGS = {
    "lock_timeout": "10min",
    "maintenance_work_mem": "256MB",
    # So that the server soon frees the locks of a load whose machine has vanished.
    "tcp_keepalives_idle": "60",
    "tcp_keepalives_interval": "10",
}


class Postgres(DatabaseDestination, DatabaseLogin):
    """Tables in a PostgreSQL database."""

    kind: Literal["postgres"] = "postgres"
    """The kind of destination."""
    url: str
    """The database, as postgresql://user@host:5432/name, with no password."""
    schema_name: Name = "public"
    """The schema that holds the tables, which is created if need be."""

    @property
    def label(self) -> str:
        return f"{self.address} schema {self.schema_name}"

    def check(self, secrets: Secrets) -> None:
        with self.connect(secrets) as database:
            self.refuse_foreign_tables(database, self.layouts)
            if database.execute("SHOW transaction_read_only") == [("on",)]:
                raise SettingsError(f"{self.label} is read-only. Point 'url' at the primary.")
            if not all(map(database.find, self.layouts)) and not self._may_create(database):
                raise SettingsError(
                    f"{self.label}: this user may not create tables there. Grant it USAGE and "
                    "CREATE on the schema, or set another 'schema_name'."
                )
            for layout in filter(database.find, self.layouts):
                rights = "SELECT has_table_privilege($1, 'INSERT')"
                if database.execute(rights, database.reference(layout)) != [(True,)]:
                    raise SettingsError(
                        f"{self.label}: this user may not write {quote(layout.name)}. "
                        "Log in as the table's owner."
                    )

    def purge(self, secrets: Secrets) -> None:
        """No query finds the old rows, and each load has vacuumed them. Backups are not ours."""

    @contextmanager
    def connect(self, secrets: Secrets) -> Iterator[Database]:
        with open_postgres(self, secrets) as connection:
            yield _PostgresDatabase(connection, self)

    def refuse_foreign_tables(self, database: Database, layouts: list[TableLayout]) -> None:
        super().refuse_foreign_tables(database, layouts)
        for layout in filter(database.find, layouts):
            # Deleting our rows would fail, or cascade into somebody else's.
            for (other,) in database.execute(
                "SELECT conrelid::regclass::text FROM pg_constraint "
                "WHERE confrelid = to_regclass($1)",
                database.reference(layout),
            ):
                raise SettingsError(
                    f"{self.label}: {other} has a foreign key to {quote(layout.name)}, whose rows "
                    "every release replaces. Drop that key."
                )

    def _may_create(self, database: Database) -> bool:
        return database.execute(
            "SELECT coalesce("
            "(SELECT has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE') "
            "FROM pg_namespace WHERE nspname = $1), "
            "has_database_privilege(current_database(), 'CREATE'))",
            self.schema_name,
        ) == [(True,)]


class _PostgresDatabase(Database):
    types = _TYPES
    placeholder = "$"

    def __init__(self, connection: psycopg.Connection[Any], settings: Postgres) -> None:
        import psycopg

        connection.cursor_factory = psycopg.RawCursor  # so that a % in a name is plain text
        # A load that waited for another must then see what that one wrote.
        connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        self.connection = connection
        self.schema = settings.schema_name
        self.id_type = settings.id_type

    def execute(self, statement: str, *values: object) -> list[Any]:
        cursor = self.connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else []

    def reference(self, layout: TableLayout) -> str:
        return f"{quote(self.schema)}.{quote(layout.name)}"

    def find(self, layout: TableLayout) -> Found | None:
        for comment, columns in self.execute(
            "SELECT CASE relkind WHEN 'r' THEN obj_description(c.oid, 'pg_class') END, "
            "(SELECT json_object_agg(attname, format_type(atttypid, NULL)) FROM pg_attribute "
            "WHERE attrelid = c.oid AND attnum > 0) "
            "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
            "WHERE nspname = $1 AND relname = $2",
            self.schema,
            layout.name,
        ):
            return Found(comment or "", columns or {})
        return None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.connection.transaction():
            for name, value in _LOAD_SETTINGS.items():
                self.execute("SELECT set_config($1, $2, true)", name, value)
            self.execute(f"SELECT pg_advisory_xact_lock({_LOCK_KEY})")
            yield

    def create(self, layout: TableLayout) -> None:
        self._create_unindexed(layout)
        self._index(layout)

    def replace_rows(self, layout: TableLayout, batches: Iterator[pa.RecordBatch]) -> None:
        found = self.find(layout)
        if not found:
            self._create_unindexed(layout)
            self._copy(layout, batches, freeze=True)
            self._index(layout)
        elif self.fits(layout, found):
            self.execute(f"DELETE FROM ONLY {self.reference(layout)}")
            self._copy(layout, batches, freeze=False)
        else:
            self._empty_and_retype(layout, found)
            self._copy(layout, batches, freeze=True)

    def tidy(self, layouts: list[TableLayout]) -> None:
        import psycopg

        # Keeping the freed pages spares readers a lock, and the next load fills them again.
        tables = ", ".join(map(self.reference, layouts))
        with suppress(psycopg.Error):
            self.execute(f"VACUUM (ANALYZE, SKIP_LOCKED, TRUNCATE false) {tables}")

    def _create_unindexed(self, layout: TableLayout) -> None:
        # IF NOT EXISTS would ask for the right to create schemas even where this one is there.
        if not self.execute("SELECT 1 FROM pg_namespace WHERE nspname = $1", self.schema):
            self.execute(f"CREATE SCHEMA {quote(self.schema)}")
        self.execute(f"CREATE TABLE {self.reference(layout)} ({self.columns(layout)})")
        self.execute(f"COMMENT ON TABLE {self.reference(layout)} IS '{layout.mark}'")

    def _index(self, layout: TableLayout) -> None:
        self.execute(f"ALTER TABLE {self.reference(layout)} ADD PRIMARY KEY ({quote(*layout.key)})")

    def _empty_and_retype(self, layout: TableLayout, found: Found) -> None:
        changes = [
            f"ALTER {quote(name)} TYPE {kind} USING NULL"
            if name in found.column_types
            else f"ADD {quote(name)} {kind}"
            for name, kind in self.column_types(layout).items()
            if found.column_types.get(name) != kind
        ]
        self.execute(f"TRUNCATE ONLY {self.reference(layout)}")
        self.execute(f"ALTER TABLE {self.reference(layout)} {', '.join(changes)}")

    def _copy(self, layout: TableLayout, batches: Iterator[pa.RecordBatch], freeze: bool) -> None:
        """Frozen rows show in every snapshot, so a new or truncated table never looks empty."""

        def lines(batch: pa.RecordBatch) -> pa.Buffer:
            return importable_lines(with_id_type(batch, self.id_type))

        statement = (
            f"COPY {self.reference(layout)} ({quote(*layout.schema.names)}) "
            f"FROM STDIN (FORMAT csv, FREEZE {freeze})"
        )
        with self.connection.cursor().copy(statement) as copy:
            for chunk in map_ahead(lines, batches):
                copy.write(memoryview(chunk))
