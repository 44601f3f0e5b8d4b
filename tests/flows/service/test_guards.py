import re
import socket
import stat
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from recsys.service.schemas import MOST_BODY_BYTES


@pytest.fixture
def stranger(books):
    with httpx.Client(base_url=books.url, trust_env=False) as client:
        yield client


def test_only_the_token_opens_the_data(books, stranger):
    paths = ["/recommendations", "/similar?item=1", "/bought-together?item=1", "/metrics"]
    paths.append("/buy-again?user=U001")
    for given in ("", "Bearer", "Bearer wrong", books.token, f"Bearer {books.token[:-1]}"):
        for path in [*paths, "/explorer/", "/explorer/releases"]:
            assert stranger.get(path, headers={"Authorization": given}).status_code == 401
    assert stranger.post("/recommendations", json={}).status_code == 401
    release = books.shop.current.resolve().name
    assert stranger.get("/health").json() == {"loaded": True, "release": release}
    assert stat.S_IMODE((books.shop.workspace / "api-token").stat().st_mode) == 0o600
    assert books.token not in books.log()


def test_it_listens_on_loopback_alone(books):
    family = [psutil.Process(books.process.pid), *books.family()]
    assert {one.laddr.ip for process in family for one in process.net_connections()} == {
        "127.0.0.1"
    }


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"top": 0}, "top"),
        ({"top": 1001}, "top"),
        ({"items": ["a"] * 1001}, "items"),
        ({"candidates": ["a"] * 1001}, "candidates"),
        ({"exclude": ["a"] * 1001}, "exclude"),
        ({"user": "u" * 1001}, "user"),
        ({"items": [{"id": 1}] * 900}, "items"),
        ({"exlude": ["a"]}, "exlude"),
    ],
)
def test_what_is_past_a_limit_is_refused_in_few_words(books, body, field):
    answer = books.api.post("/recommendations", json=body)
    assert answer.status_code == 422 and field in answer.text and len(answer.text) < 300


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff", rb'{"user": "\ud800"}', b"[" * 50_000])
def test_a_broken_body_is_the_callers_error(books, body):
    headers = {"Content-Type": "application/json"}
    assert books.api.post("/recommendations", content=body, headers=headers).is_client_error


def test_a_post_that_would_be_misread_is_told_how_to_ask(books):
    in_the_query = books.api.post("/recommendations?user=U001", json={"top": 3})
    assert in_the_query.status_code == 422 and "in the JSON body" in in_the_query.text
    unlabelled = books.api.post("/recommendations", content=b'{"user": "U001"}')
    assert unlabelled.status_code == 422 and "Content-Type" in unlabelled.text


def test_a_null_or_empty_field_is_as_if_left_out(books):
    usual = books.api.get("/recommendations?user=U001").json()
    assert books.api.get("/recommendations?user=U001&top=&list=&category=&exclude=").json() == usual
    nulls = dict.fromkeys(["top", "list", "category", "exclude", "items", "candidates"])
    assert books.api.post("/recommendations", json=nulls | {"user": "U001"}).json() == usual


@pytest.mark.parametrize(("spoil", "mend"), [(Path.touch, Path.unlink), (Path.mkdir, Path.rmdir)])
def test_it_is_unhealthy_while_it_cannot_tell_who_is_forgotten(books, stranger, spoil, mend):
    spoil(forgotten := books.shop.workspace / "forgotten.json")
    try:
        answer = books.api.get("/recommendations?user=U001")
        assert answer.status_code == 503 and "forgotten.json" in answer.text
        assert stranger.head("/health").status_code == 503
    finally:
        mend(forgotten)
    assert stranger.head("/health").status_code == 200


def test_what_is_at_the_limits_is_answered(books):
    ids = [str(number) for number in range(1000)]
    body = {"items": ids, "exclude": ids, "category": ["g1", *ids[1:]], "top": 1000}
    assert books.api.post("/recommendations", json=body).json()["items"]


def test_a_long_body_is_refused_before_it_has_come(books):
    with socket.create_connection(("127.0.0.1", urlsplit(books.url).port), timeout=5) as line:
        line.sendall(
            f"POST /recommendations HTTP/1.1\r\nHost: shop\r\nAuthorization: Bearer {books.token}"
            f"\r\nContent-Length: {MOST_BODY_BYTES + 1}\r\n\r\n".encode()
        )
        assert line.recv(100).startswith(b"HTTP/1.1 413")
    of_unknown_length = iter([b" " * MOST_BODY_BYTES, b"{}"])
    assert books.api.post("/recommendations", content=of_unknown_length).status_code == 413


def test_the_login_takes_no_long_body_either(stranger):
    assert stranger.post("/explorer/", content=b"a" * 5000).status_code == 413
    assert stranger.post("/explorer/", content=iter([b"a" * 5000])).status_code == 413


def test_a_wrong_list_is_named(books):
    answer = books.api.get("/recommendations?list=emial")
    assert answer.status_code == 404 and "did you mean 'email'" in answer.text


def test_the_docs_describe_every_route_and_load_nothing(stranger):
    described, page = stranger.get("/openapi.json").json(), stranger.get("/docs")
    assert described["paths"]["/similar"]["get"]["security"] == [{"token": []}]
    for path, operations in described["paths"].items():
        assert all(f"{method.upper()} {path}" in page.text for method in operations)
    assert "candidates" in page.text and not re.search("//|<script", page.text)


def test_metrics_count_each_route_and_name_the_release(books):
    def read():
        families = text_string_to_metric_families(books.api.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return {(one.name, *sorted(one.labels.values())): one.value for one in samples}

    before = read()
    for query in ("item=a", "item=b", "top=1"):
        books.api.get(f"/similar?{query}")
    books.api.get("/no-such-route")
    after = read()
    grown = {key: after[key] - before[key] for key in after}  # so no series is new
    assert grown["recsys_requests_total", "2xx", "GET /similar"] == 2
    assert grown["recsys_requests_total", "4xx", "GET /similar"] == 1
    assert grown["recsys_request_seconds_bucket", "+Inf", "GET /similar"] == 3
    assert after["recsys_release_created_seconds", books.shop.current.resolve().name] > 1e9


def test_a_port_in_use_gives_one_clear_error(books):
    done = books.shop.command("api", "--port", urlsplit(books.url).port, check=False)
    assert done.returncode == 1 and re.fullmatch(r"error: port \d+ is in use.*\n", done.stderr)


def test_it_has_no_prefect_in_it(books):
    script = "import sys, flows.cli.api, recsys.service.workers; print('prefect' in sys.modules)"
    assert books.shop.command("-c", script, program=(sys.executable,)).stdout == "False\n"
