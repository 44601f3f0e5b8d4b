"""A private PostgreSQL on loopback, from the installed binaries."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

PASSWORD_ENV = "RECSYS_TEST_PASSWORD"


@dataclass(frozen=True)
class Server:
    port: int
    password: str = field(repr=False)
    database: str = "postgres"
    user: str = "postgres"

    @property
    def url(self):
        return f"postgresql://{self.user}@127.0.0.1:{self.port}/{self.database}"

    @property
    def login(self):
        """The settings that reach this database while the `postgres` fixture is in use."""
        return {"url": self.url, "password_env": PASSWORD_ENV}

    def connect(self):
        import psycopg

        return psycopg.connect(self.url, password=self.password, autocommit=True)

    def execute(self, statement):
        with self.connect() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None


def binaries():
    """The folder of the newest server, or None."""
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb = max(debian, key=lambda path: float(path.parts[-3]), default=shutil.which("initdb"))
    return Path(initdb).resolve().parent if initdb else None


@contextmanager
def running_server(*settings):
    # PostgreSQL refuses to run as root, and its own user cannot enter pytest's folders.
    owner = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="recsys-postgres-") as name:
        folder = Path(name)
        data = folder / "data"

        def run(program, *arguments):
            command = [binaries() / program, "-D", data, *arguments]
            subprocess.run(command, user=owner, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        with socket.create_server(("127.0.0.1", 0)) as probe:
            server = Server(probe.getsockname()[1], f"pw {secrets.token_hex(8)}'@:/")
        (folder / "password").write_text(server.password)
        if owner:
            for path in (folder, folder / "password"):
                shutil.chown(path, owner)
        login = ["--username=postgres", "--auth=scram-sha-256", "--pwfile=password"]
        run("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync")
        private = ["listen_addresses='127.0.0.1'", "unix_socket_directories=''"]
        with (data / "postgresql.conf").open("a") as file:
            file.write("\n".join([*private, f"port={server.port}", *settings, ""]))
        run("pg_ctl", "--log=log", "--wait", "start")
        try:
            yield server
        finally:
            run("pg_ctl", "--mode=immediate", "--wait", "stop")


@pytest.fixture(scope="session")
def postgres_server():
    pytest.importorskip("psycopg", reason="the postgres extra is not installed")
    if not binaries():
        pytest.skip("PostgreSQL's server is not installed (Debian: apt-get install postgresql)")
    with running_server("fsync=off") as server:
        yield server


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    """An empty database, with its password in the environment."""
    database = f"test_{secrets.token_hex(4)}"
    postgres_server.execute(f"CREATE DATABASE {database}")
    monkeypatch.setenv(PASSWORD_ENV, postgres_server.password)
    yield replace(postgres_server, database=database)
    postgres_server.execute(f"DROP DATABASE {database} WITH (FORCE)")
