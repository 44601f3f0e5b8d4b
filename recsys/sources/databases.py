"""How sources and destinations reach databases, and what their failures mean."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from recsys.errors import MissingExtraError, RecsysError, SettingsError, TransientError
from recsys.sources.credentials import DatabaseLogin, Secrets

if TYPE_CHECKING:
    import psycopg

Connection = TypeVar("Connection")

SQLITE_WAIT_SECONDS = 60

# Without these, a server that has vanished from the network holds the run for hours.
_CONNECTION_DEFAULTS = {
    "connect_timeout": 20,
    "keepalives_idle": 60,
    "keepalives_interval": 10,
    "keepalives_count": 6,
    "application_name": "recsys",
}
# A refusal at login carries no SQLSTATE, only these words.
_REFUSED_LOGIN = re.compile(
    r"authentication|password|does not exist|pg_hba|denied|not permitted|certificate"
    r"|SSL was required|invalid \w+ value|Unknown database|Login failed"
)
# Connection, serialization or deadlock, too many clients, lock timeout, and shutdown.
_PASSING_STATES = ("08", "40", "53300", "55P03", "57P01", "57P02", "57P03", "57P05")


@contextmanager
def open_postgres(
    login: DatabaseLogin, secrets: Secrets, failure: type[RecsysError] = RecsysError
) -> Iterator[psycopg.Connection[Any]]:
    """A connection in autocommit mode. The driver's errors become TransientError or `failure`."""
    try:
        import psycopg
    except ImportError:
        raise MissingExtraError.naming("postgres", "PostgreSQL") from None

    def connect(password: str | None) -> psycopg.Connection[Any]:
        given = psycopg.conninfo.conninfo_to_dict(str(login.url))
        options: dict[str, Any] = _CONNECTION_DEFAULTS | given | {"client_encoding": "UTF8"}
        return psycopg.connect(
            **options, password=password, autocommit=True, prepare_threshold=None
        )

    with closing(log_in(login, secrets, connect)) as connection:
        try:
            yield connection
        except psycopg.Error as error:
            said = error.diag.message_primary, error.diag.message_detail, error.diag.message_hint
            message = ". ".join(filter(None, said)) or str(error)
            raise server_failure(
                login, message, error.sqlstate, connection.broken, failure
            ) from None


def log_in(
    login: DatabaseLogin, secrets: Secrets, connect: Callable[[str | None], Connection]
) -> Connection:
    """Call `connect` with the password, which no error then shows.

    A server that refuses the login gives SettingsError; one out of reach gives TransientError.
    """
    try:
        return connect(login.password(secrets))
    except RecsysError:
        raise
    except Exception as error:  # each driver has its own
        cause = getattr(error, "orig", None) or error  # SQLAlchemy wraps the driver's
        message = one_line(_without(login.password(secrets), str(cause)))
        # Python's database API gives every driver's class this name, but no common base.
        is_operational = "OperationalError" in [kind.__name__ for kind in type(cause).__mro__]
        passing = is_operational and not _REFUSED_LOGIN.search(message)
        del cause
    # Raised out here, with no link to the driver's traceback, whose locals hold the password.
    if passing:
        raise TransientError(f"{login.address}: {message}")
    raise SettingsError(
        f"{login.address}: {message}. Check 'url', and 'password_env' or 'password_secret'."
    )


def server_failure(
    login: DatabaseLogin,
    message: str,
    sqlstate: str | None,
    broken: bool,
    lasting: type[RecsysError],
) -> RecsysError:
    """TransientError if the connection is `broken` or the state may pass, and else `lasting`."""
    passing = broken or (sqlstate or "").startswith(_PASSING_STATES)
    return (TransientError if passing else lasting)(f"{login.address}: {one_line(message)}")


def _without(password: str | None, message: str) -> str:
    """A driver may quote the URL that it was given."""
    for form in (quote(password, safe=""), password) if password else ():
        message = message.replace(f":{form}@", ":***@").replace(f"={form}", "=***")
    return message


@contextmanager
def open_sqlite(
    path: Path, mode: str, failure: type[RecsysError] = RecsysError
) -> Iterator[sqlite3.Connection]:
    """A connection in autocommit mode. Closing it rolls back what was not committed."""
    address = f"{path.absolute().as_uri()}?mode={mode}"
    try:
        connection = sqlite3.connect(address, SQLITE_WAIT_SECONDS, isolation_level=None, uri=True)
        with closing(connection):
            yield connection
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise TransientError(f"{path} is locked by another program.") from None
        raise failure(f"{path}: {error}") from None


def one_line(message: str) -> str:
    return " ".join(message.split())
