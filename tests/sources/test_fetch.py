import base64
import io
import logging
import traceback
import zipfile
from types import SimpleNamespace

import fsspec
import pytest

from recsys.errors import InputError, RecsysError, TransientError
from recsys.reading.attributes import read_catalogue
from recsys.reading.settings import InputSettings
from recsys.sources import datasets, download
from recsys.sources.credentials import holds_password
from recsys.sources.fetch import fetch, fetch_files, without_secrets
from tests.reading.forms import read, write


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def names(paths):
    return [path.name for path in paths]


@pytest.mark.parametrize("fault", [503, "cut", "cut with no length", "stall"])
def test_a_broken_download_is_tried_three_times_and_never_kept(
    website, tmp_path, monkeypatch, fault
):
    monkeypatch.setattr(download, "STALL_SECONDS", 0.4 if fault == "stall" else 30)
    website.faults = [fault] * 4
    with pytest.raises(RecsysError, match="Try again later") as failure:
        fetch(f"{website.url}/r.csv.gz", tmp_path)
    assert len(website.requests) == 3
    assert not isinstance(failure.value, TransientError), "a task would try it all again"
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert fetch(f"{website.url}/r.csv.gz", tmp_path).ratings[0].read_bytes() == website.body


@pytest.mark.parametrize(
    ("asked", "pause"),
    [("120", 120), ("Mon, 01 Jan 2024 00:01:30 GMT", 90), ("soon", 0), ("-5", 0), ("3600", None)],
)
def test_a_busy_server_is_left_alone_as_long_as_it_asks(
    website, tmp_path, monkeypatch, asked, pause
):
    pauses = []
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=pauses.append))
    website.faults = [(429, {"Retry-After": asked, "Date": "Mon, 01 Jan 2024 00:00:00 GMT"})]
    if pause is None:
        with pytest.raises(RecsysError, match=r"429 .* Try again in 3600 s"):
            fetch(f"{website.url}/r.csv", tmp_path)
        assert (pauses, len(website.requests)) == ([], 1)
    else:
        fetch(f"{website.url}/r.csv", tmp_path)
        assert pauses == [pause]


@pytest.mark.parametrize("login", ["in the URL", "in .netrc"])
@pytest.mark.parametrize(("host", "kept"), [("127.0.0.1", True), ("localhost", False)])
def test_a_login_follows_a_redirect_only_within_its_host(
    website, tmp_path, monkeypatch, login, host, kept
):
    monkeypatch.setenv("HOME", str(tmp_path))
    url = website.url.replace("//", "//ann:hunter2@") if login == "in the URL" else website.url
    if login == "in .netrc":
        write(tmp_path, "machine 127.0.0.1 login ann password hunter2\n", ".netrc").chmod(0o600)
    website.faults = [(302, {"Location": f"http://{host}:{website.server_port}/moved.csv"})]
    assert fetch(f"{url}/r.csv", tmp_path).ratings[0].read_bytes() == website.body
    first, second = (request["Authorization"] for request in website.requests)
    assert base64.b64decode(first.split()[1]) == b"ann:hunter2"
    assert second == (first if kept else None)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("abfss://box@account.example/a.csv", "abfss://box@account.example/a.csv"),
        ("abfss://box@account.example/a.csv?sig=hunter2", "abfss://box@account.example/a.csv"),
        ("s3://shop/ann@2024/a.csv", "s3://shop/ann@2024/a.csv"),
        ("s3://shop/a.csv?key=hunter@2", "s3://..."),
        ("sftp://ann:hunter2@shop.example/a.csv", "sftp://shop.example/a.csv"),
        ("https://hunter2@shop.example/a.csv", "https://shop.example/a.csv"),
        ("simplecache::https://hunter2@shop.example/a", "simplecache::https://shop.example/a"),
    ],
)
def test_a_url_is_shown_with_its_place_and_without_its_secrets(url, shown):
    assert without_secrets(url) == shown


def test_a_list_of_containers_is_no_password():
    assert not holds_password("abfss://a@account.example/x,abfss://b@account.example/y")
    assert holds_password("postgresql://ann%40corp:hunter2@db.invalid/shop")


def test_a_url_is_fetched_again_only_when_it_changes(website, tmp_path):
    (path,) = fetch(f"{website.url}/r.csv", tmp_path).ratings
    written = path.stat().st_mtime_ns
    assert fetch(f"{website.url}/r.csv", tmp_path).ratings[0].stat().st_mtime_ns == written
    website.body = b"user,item\n1,2\n"
    assert fetch(f"{website.url}/r.csv", tmp_path).ratings[0].read_bytes() == website.body


def test_a_url_may_name_an_environment_variable(website, tmp_path, monkeypatch):
    url = website.url + "/r.csv?token=${SHOP_TOKEN}"
    with pytest.raises(InputError, match="needs the environment variable 'SHOP_TOKEN'"):
        fetch(url, tmp_path)
    monkeypatch.setenv("SHOP_TOKEN", "hunter2")
    fetch(url, tmp_path)
    assert website.last_path == "/r.csv?token=hunter2"


def test_credentials_reach_the_server_and_nothing_else(website, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    url = website.url.replace("//", "//ann:hunter2@") + "/r.csv?token=hunter2"
    website.faults = [404]
    with pytest.raises(InputError, match="404") as failure:
        fetch(url, tmp_path)
    assert len(website.requests) == 1
    website.faults = [503, (302, {"Location": "/moved.csv?token=hunter2"})]
    fetch(url, tmp_path)
    assert base64.b64decode(website.requests[1]["Authorization"].split()[1]) == b"ann:hunter2"
    kept = [(path, path.read_bytes()) for path in tmp_path.rglob("*") if path.is_file()]
    assert "hunter2" not in str([traceback.format_exception(failure.value), caplog.text, kept])


def test_a_data_set_is_fetched_once_with_its_terms_and_titles(
    website, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.INFO, "recsys")
    monkeypatch.setitem(
        datasets._BY_NAME["movielens-100k"], "ratings", f"{website.url}/ml-{{}}.zip"
    )
    inside = ["u.data", "u.item", "u.user", "u1.base", "u.genre", "README"]
    website.body = zipped({f"../ml-100k/{name}": "1\t2\t3\n" for name in inside})
    found = fetch("movielens-100k", tmp_path)
    assert names(found.ratings + found.items + found.user_info) == inside[:3]
    assert found.ratings[0].resolve().is_relative_to(tmp_path)
    assert fetch("movielens-100k", tmp_path) == found
    assert len(website.requests) == 1
    assert "GroupLens" in caplog.text


def test_other_storage_is_reached_through_fsspec(tmp_path):
    storage = fsspec.filesystem("memory")
    storage.pipe({"/shop/ratings.csv": b"1,2,3\n", "/shop/items.csv": b"2,Emma\n"})
    found = fetch("memory://shop", tmp_path)
    storage.rm("/shop", recursive=True)
    assert (names(found.ratings), names(found.items)) == (["ratings.csv"], ["items.csv"])
    with pytest.raises(InputError, match="does not exist"):
        fetch("memory://shop", tmp_path)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("out", ["day=2/part-2.csv", "day=10/part-1.csv"]),
        ("out/", ["day=2/part-2.csv", "day=10/part-1.csv"]),
        ("out/*", ["day=2/part-2.csv", "day=10/part-1.csv"]),
        ("out/**/*.csv", ["day=2/part-2.csv", "day=10/part-1.csv"]),
        ("out/_temporary", ["0/part-3.csv"]),
        ("out/_temp*/*/*.csv", ["0/part-3.csv"]),
        ("odd/*.log", ["odd/a.log"]),
        ("zips", ["inside/ratings.csv"]),
    ],
)
def test_a_remote_folder_gives_the_same_files_as_a_local_one(tmp_path, source, expected):
    parts = ["day=10/part-1.csv", "day=2/part-2.csv", "_temporary/0/part-3.csv", ".old/part-4.csv"]
    for name in [*(f"out/{part}" for part in parts), "out/_SUCCESS", "odd/a.log"]:
        write(tmp_path / "_shop", "1,2,3\n", name)
    write(tmp_path / "_shop", zipped({"inside/ratings.csv": "1,2,3\n"}), "zips/all.zip")
    for scheme in "", "file://":
        found = fetch_files(f"{scheme}{tmp_path}/_shop/{source}", tmp_path / "work" / "downloads")
        assert ["/".join(path.parts[-2:]) for path in found] == expected


def test_parts_come_in_order_without_the_run_s_own_files(tmp_path):
    shop = tmp_path / "shop [1]"
    for name in "part-10.csv", "part-2.csv", "_SUCCESS", "README.txt", "workspace/cached.parquet":
        write(shop, "1,2,3\n", name)
    for source in shop, tmp_path / "*" / "part-*":
        found = fetch(str(source), shop / "workspace" / "downloads")
        assert names(found.ratings) == ["part-2.csv", "part-10.csv"]


def test_a_changed_zip_is_unpacked_again_and_a_cut_one_refused(tmp_path):
    for text in "1,2,3\n", "1,2,4\n":
        path = write(tmp_path, zipped({"ratings.csv": text}), "all.zip")
        assert fetch(str(path), tmp_path / "downloads").ratings[0].read_text() == text
    with pytest.raises(InputError, match="cut short"):
        fetch(str(write(tmp_path, path.read_bytes()[:50], "all.zip")), tmp_path / "downloads")


def test_a_mistyped_name_gets_a_suggestion(tmp_path):
    write(tmp_path, "1,2,3\n")
    with pytest.raises(InputError, match=r"did you mean 'ratings\.csv'"):
        fetch(str(tmp_path / "rating.csv"), tmp_path)
    with pytest.raises(InputError, match="did you mean 'movielens-100k'"):
        fetch("movielens100k", tmp_path)


def test_the_demo_is_the_same_every_time_and_has_distinct_titles(tmp_path):
    one, two = fetch("demo", tmp_path / "one"), fetch("demo", tmp_path / "two")
    assert one.ratings[0].read_bytes() == two.ratings[0].read_bytes()
    assert read(*one.ratings).data.n_users == 2000
    assert len(read_catalogue(one.items, InputSettings()).table["title"].unique()) == 800


def test_a_password_comes_from_the_hosts_own_netrc_entry(website, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".netrc").touch(mode=0o600)
    for entry in ("default", "machine 127.0.0.1"):
        (tmp_path / ".netrc").write_text(f"{entry} login ann password hunter2\n")
        fetch(f"{website.url}/ratings.csv", tmp_path)
    assert "Authorization" not in website.requests[0]
    assert base64.b64decode(website.requests[1]["Authorization"].split()[1]) == b"ann:hunter2"
