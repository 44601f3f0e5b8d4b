"""A real Prefect server for the flows that run in this process, and in those that it starts."""

import ssl
from contextlib import contextmanager
from pathlib import Path

import certifi

from flows.connection import prefect_settings
from flows.server.home import Home
from flows.server.launch import launched
from recsys.publishing.workspace import Workspace


@contextmanager
def reporting_to(folder):
    """Yields its URL. Its history is in the folder, and is whole once it has stopped."""
    home = Home.of(Workspace(folder))
    # Each client loads all the certificates that it trusts, even for plain HTTP: a tenth of a run.
    first, end, _ = Path(certifi.where()).read_text().partition(ssl.PEM_FOOTER)
    (trusted := folder / "trusted.pem").write_text(first + end)
    with launched(home, home.password()) as server:
        environment = home.client_environment(server.port, home.password())
        with prefect_settings(environment | {"PREFECT_API_SSL_CERT_FILE": str(trusted)}):
            yield environment["PREFECT_API_URL"]
