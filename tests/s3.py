"""Moto's S3 server on loopback, behind a switch for failures. Nothing here reaches another host."""

import logging
import os
import secrets
import threading
from contextlib import contextmanager

import pytest

SECRET = "not-a-real-secret-key"


class Server:
    def __init__(self):
        from moto.server import create_backend_app

        self.app, self.requests = create_backend_app("s3"), []
        self.meddle = None
        """Given a request's method and path, it may return a status and a code to refuse with."""

    def __call__(self, environ, start_response):
        request = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        self.requests.append(request)
        if not (self.meddle and (refusal := self.meddle(*request))):
            return self.app(environ, start_response)
        environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        start_response(f"{refusal[0]} No", [("Content-Type", "application/xml")])
        # As some servers do, it quotes the login.
        body = f"<Error><Code>{refusal[1]}</Code><Message>{SECRET}</Message></Error>"
        return [b"" if request[0] == "HEAD" else body.encode()]


@contextmanager
def running():
    """While it runs, this process and its children know no other endpoint and no real login."""
    import s3fs
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    http = make_server("127.0.0.1", 0, server := Server(), threaded=True)
    threading.Thread(target=http.serve_forever, args=[0.05], daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{http.port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_MAX_ATTEMPTS": "1",
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        try:
            server.files = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
            yield server
        finally:
            s3fs.S3FileSystem.clear_instance_cache()
            http.shutdown()


class Bucket:
    def __init__(self, server):
        self.server, self.files, self.name = server, server.files, f"shop-{secrets.token_hex(4)}"
        self.url = f"s3://{self.name}/lists"
        self.files.mkdir(self.name)

    def names(self):
        return {path.removeprefix(f"{self.name}/") for path in self.files.find(self.name)}

    def current(self):
        """The URL of the folder that the pointer names."""
        return f"{self.url}/{self.files.cat_file(f'{self.url}/current').decode().strip()}"

    def copies(self):
        return {name.split("/")[2] for name in self.names() if name.startswith("lists/recsys-")}

    @contextmanager
    def meddling(self, meddle):
        self.server.meddle = meddle
        try:
            yield
        finally:
            self.server.meddle = None

    def refusing(self, method, ending, status=403, code="AccessDenied"):
        """Requests by this method, or by any, for paths that end so."""
        return self.meddling(
            lambda verb, path: method in (verb, "") and path.endswith(ending) and (status, code)
        )


@pytest.fixture(scope="module")
def s3_server():
    for package in ("s3fs", "moto", "flask", "flask_cors"):
        pytest.importorskip(package)
    with running() as server:
        yield server


@pytest.fixture
def bucket(s3_server):
    return Bucket(s3_server)
