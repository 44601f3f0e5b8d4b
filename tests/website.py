"""A web server on loopback that gives one file of ratings, after any faults that are asked for."""

import gzip
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from recsys.sources import download
from tests.reading.forms import good_lines


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.headers)
        server.last_path = self.path
        fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, int):
            self.send_error(fault)
            return
        if isinstance(fault, tuple):
            self.send_response_only(fault[0])
            for header in fault[1].items():
                self.send_header(*header)
            self.end_headers()
            return
        self.send_response(200)
        self.send_header("ETag", str(hash(server.body)))
        if fault != "cut with no length":
            self.send_header("Content-Length", len(server.body))
        self.end_headers()
        self.wfile.write(server.body[:30] if fault else server.body)
        time.sleep(0.6 if fault == "stall" else 0)

    def log_message(self, *_):
        pass


@pytest.fixture
def website(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.setattr(download, "PAUSES_SECONDS", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.faults = [], []
        server.body = gzip.compress(good_lines(50).encode())
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
