"""A private MariaDB on loopback, from the installed binaries."""

import getpass
import os
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pytest

from tests.postgres import PASSWORD_ENV, Server


@dataclass(frozen=True)
class MariaServer(Server):
    database: str = "mysql"
    user: str = "shop"

    @property
    def url(self):
        return f"mysql://{self.user}@127.0.0.1:{self.port}/{self.database}"

    def execute(self, statement):
        import pymysql

        login = {"user": self.user, "password": self.password, "database": self.database}
        options = {"autocommit": True, "sql_mode": "ANSI_QUOTES", "ssl_disabled": True}
        with pymysql.connect(host="127.0.0.1", port=self.port, **login, **options) as connection:
            cursor = connection.cursor()
            cursor.execute(statement)
            return list(cursor.fetchall())


def binary():
    return shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def running_server(folder):
    import pymysql

    with socket.create_server(("127.0.0.1", 0)) as probe:
        server = MariaServer(probe.getsockname()[1], f"pw {secrets.token_hex(8)}%@:/")
    (folder / "start.sql").write_text(
        f"GRANT ALL ON *.* TO shop@'127.0.0.1' IDENTIFIED BY '{server.password}';\n"
    )
    common = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
    common += ["--innodb-log-file-size=8M", "--skip-name-resolve"]
    subprocess.run(["mariadb-install-db", *common], check=True, capture_output=True)
    private = ["--bind-address=127.0.0.1", f"--port={server.port}", "--socket=socket"]
    command = [binary(), *common, *private, f"--init-file={folder}/start.sql", "--log-error=log"]
    with subprocess.Popen([*command, "--skip-ssl"], stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 60
            while True:
                try:
                    server.execute("SELECT 1")
                    break
                except pymysql.OperationalError:
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise
                    time.sleep(0.05)
            yield server
        finally:
            process.kill()


@pytest.fixture(scope="session")
def mariadb_server(tmp_path_factory):
    pytest.importorskip("pymysql", reason="the mysql extra is not installed")
    if not binary():
        pytest.skip("MariaDB's server is not installed (Debian: apt-get install mariadb-server)")
    with running_server(tmp_path_factory.mktemp("mariadb")) as server:
        yield server


@pytest.fixture
def mariadb(mariadb_server, monkeypatch):
    """An empty database, with its password in the environment."""
    database = f"test_{secrets.token_hex(4)}"
    mariadb_server.execute(f"CREATE DATABASE {database} CHARACTER SET utf8mb4")
    monkeypatch.setenv(PASSWORD_ENV, mariadb_server.password)
    yield replace(mariadb_server, database=database)
    mariadb_server.execute(f"DROP DATABASE {database}")
