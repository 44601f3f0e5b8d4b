"""The settings of a query."""

import re
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from recsys.core.places import LocalPath
from recsys.sources.credentials import DatabaseLogin, holds_password

_FILE_URL = re.compile(r"(?:sqlite|duckdb)(?:\+\w+)?:///([^?]+)(\?.*)?")


class Query(DatabaseLogin):
    """A query on a database, which it can read but not change."""

    url_scheme: ClassVar[str] = r"[A-Za-z][\w+.-]*"

    sql: str = Field(min_length=1)
    """One SELECT statement, whose columns are named as a file's would be."""
    path: LocalPath | None = None
    """The SQLite or DuckDB file, where the database is no server."""
    # Left out when unset, since the gate knows a source by its settings in earlier releases.
    driver: str | None = Field(None, pattern=r"^\w+$", exclude_if=lambda name: name is None)
    """The ADBC driver that opens 'url', such as snowflake. With none, the URL is SQLAlchemy's."""

    @model_validator(mode="before")
    @classmethod
    def _take_file_url_for_path(cls, given: Any) -> Any:
        """A path is opened read-only, and is found from the settings file's folder."""
        if not isinstance(given, dict) or given.get("driver") or given.get("path"):
            return given
        found = _FILE_URL.fullmatch(url := str(given.get("url")))
        return (
            given | {"url": None, "path": found[1]} if found and not holds_password(url) else given
        )

    @model_validator(mode="after")
    def _check_database(self) -> Self:
        if (self.path is None) == (self.url is None):
            raise ValueError("give either 'path', for SQLite or DuckDB, or 'url', for a server")
        if self.driver and self.path:
            raise ValueError("'driver' goes with 'url'; a 'path' needs none")
        return self

    @property
    def label(self) -> str:
        """Names the source in logs and messages."""
        return f"the query on {self.path or self.address}"
