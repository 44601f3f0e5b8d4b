"""File destinations in object storage."""

import json
import logging
import socket
import subprocess
import sys
import traceback

import pandas as pd
import pytest
import s3fs

from recsys.errors import MissingExtraError, SettingsError, TransientError
from recsys.publishing.destinations import Csv, JsonLines, Neo4j, Parquet
from tests.publishing.destinations.releases import make_release, no_secrets
from tests.s3 import SECRET


@pytest.fixture
def a(tmp_path):
    return make_release(tmp_path, "a")


@pytest.fixture
def b(tmp_path):
    return make_release(tmp_path, "b", score=0.25)


@pytest.fixture
def new_login(monkeypatch):
    """To change the environment with, so that the driver reads it again."""
    s3fs.S3FileSystem.clear_instance_cache()
    yield monkeypatch
    s3fs.S3FileSystem.clear_instance_cache()


def contents(bucket):
    folder = bucket.current().removeprefix("s3://")
    found = bucket.files.cat(bucket.files.find(folder))
    return {path.removeprefix(f"{folder}/"): held for path, held in found.items()}


def release_in(bucket):
    return json.loads(bucket.files.cat_file(f"{bucket.current()}/release.json"))["release"]


@pytest.mark.parametrize("kind", [Csv, JsonLines, Neo4j, Parquet])
def test_a_bucket_gets_what_a_folder_does_and_the_pointer_last(kind, bucket, a, tmp_path):
    kind(path=tmp_path / "out").sync(a, no_secrets)
    assert kind(path=bucket.url).sync(a, no_secrets)
    assert bucket.server.requests[-1] == ("PUT", f"/{bucket.name}/lists/current")
    here, there = tmp_path / "out" / "current", contents(bucket)
    digests = json.loads(there.pop("release.json"))["sha256"]
    assert digests == json.loads((here / "release.json").read_text())["sha256"]
    assert there == {name: (here / name).read_bytes() for name in digests}
    assert {path.name for path in tmp_path.iterdir()} == {"a", "out"}


def test_it_follows_the_release_and_prunes_only_its_own_files(bucket, a, b):
    destination = Parquet(path=bucket.url)
    destination.sync(a, no_secrets)
    beside = bucket.current().removeprefix(f"s3://{bucket.name}/")
    theirs = {"other.csv", "lists/popular.parquet", "lists/recsys-parquet/mine/popular.parquet"}
    theirs |= {f"{beside}/notes.parquet", f"{beside}/mine/popular.parquet"}
    bucket.files.pipe({f"{bucket.name}/{name}": b"mine" for name in theirs})
    assert not destination.sync(a, no_secrets)
    for release in (b, a):
        assert destination.sync(release, no_secrets)
        assert release_in(bucket) == release.name
    assert sum(name.endswith("release.json") for name in bucket.names()) == 2
    destination.purge(no_secrets)
    current = bucket.current().removeprefix(f"s3://{bucket.name}/")
    rest = {name for name in bucket.names() if not name.startswith(current)}
    assert rest == theirs | {"lists/current"}


@pytest.mark.parametrize("name", ["popular.csv", "release.json"])
@pytest.mark.parametrize("is_lost", [True, False])
def test_a_damaged_copy_is_written_again_and_can_still_be_erased(bucket, a, name, is_lost):
    destination = Csv(path=bucket.url)
    destination.sync(a, no_secrets)
    whole, damaged = contents(bucket), f"{bucket.current()}/{name}"
    if is_lost:
        bucket.files.rm_file(damaged)
    else:
        bucket.files.pipe_file(damaged, whole[name][::-1])
    assert destination.sync(a, no_secrets)
    assert contents(bucket) == whole
    destination.purge(no_secrets)
    assert len(bucket.copies()) == 1


@pytest.mark.parametrize("name", ["similar_items.csv", "current"])
def test_a_failed_upload_leaves_the_old_pointer_and_the_next_repairs_it(bucket, a, b, name):
    destination = Csv(path=bucket.url)
    destination.sync(a, no_secrets)
    before = contents(bucket)
    with bucket.refusing("PUT", name, 500, "InternalError"), pytest.raises(TransientError):
        destination.sync(b, no_secrets)
    assert contents(bucket) == before
    assert destination.sync(b, no_secrets)
    assert release_in(bucket) == "b" and len(bucket.copies()) == 2


def test_a_killed_upload_does_too_and_its_hidden_parts_are_dropped(bucket, a, b):
    destination = Parquet(path=bucket.url)
    destination.sync(a, no_secrets)
    code = (
        "import pathlib; from recsys.publishing.destinations import Parquet;"
        f"Parquet(path='{bucket.url}').sync(pathlib.Path('{b}'), str)"
    )

    def kill(method, path):
        return method == "PUT" and path.endswith("similar_items.parquet") and process.kill()

    with bucket.meddling(kill):
        process = subprocess.Popen([sys.executable, "-c", code])
        assert process.wait() == -9
    assert release_in(bucket) == "a"
    (cut_short,) = [copy for copy in bucket.copies() if copy.startswith("b.")]
    for key in (f"lists/recsys-parquet/{cut_short}/large.parquet", "theirs"):
        bucket.files.call_s3("create_multipart_upload", Bucket=bucket.name, Key=key)
    assert destination.sync(b, no_secrets)
    assert release_in(bucket) == "b" and cut_short not in bucket.copies()
    assert [one["Key"] for one in bucket.files.list_multipart_uploads(bucket.name)] == ["theirs"]


def test_the_pointer_never_names_a_copy_that_lost_a_file_on_the_way(bucket, a):
    def prune(method, path):
        if method == "PUT" and path.endswith("similar_items.csv"):
            bucket.files.rm_file(path.replace("similar_items", "popular").lstrip("/"))

    with bucket.meddling(prune), pytest.raises(TransientError, match="no other workspace"):
        Csv(path=bucket.url).sync(a, no_secrets)
    assert "lists/current" not in bucket.names()


def test_a_request_that_fails_once_is_tried_again(bucket, a, new_login):
    new_login.delenv("AWS_MAX_ATTEMPTS")
    refusals = [(500, "InternalError")]
    with bucket.meddling(lambda _, path: path.endswith(".csv") and refusals and refusals.pop()):
        assert Csv(path=bucket.url).sync(a, no_secrets)
    assert not refusals and len(contents(bucket)) == 4


@pytest.mark.parametrize("held", [b"mine", b"", b"recsys-csv/../../a.01234567"])
def test_somebody_elses_pointer_is_left_alone(bucket, a, held):
    bucket.files.pipe_file(f"{bucket.url}/current", held)
    with pytest.raises(SettingsError, match="left alone"):
        Csv(path=bucket.url).sync(a, no_secrets)
    assert bucket.names() == {"lists/current"}


def test_the_check_leaves_nothing_and_makes_no_bucket(bucket):
    Csv(path=bucket.url).check(no_secrets)
    assert not bucket.names()
    with pytest.raises(SettingsError, match=r"NoSuchBucket.*create the bucket"):
        Csv(path="s3://no-such-bucket/lists").check(no_secrets)
    assert not bucket.files.exists("no-such-bucket")


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE"])
def test_the_check_finds_a_missing_right_and_tells_no_secret(bucket, method, caplog):
    caplog.set_level(logging.INFO)
    with bucket.refusing(method, ""), pytest.raises(SettingsError, match="may list") as refusal:
        Csv(path=bucket.url).check(no_secrets)
    assert SECRET not in caplog.text + "".join(traceback.format_exception(refusal.value))
    assert refusal.value.__context__ is None


def test_a_missing_login_is_a_setting_and_a_server_that_is_down_may_pass(bucket, new_login):
    destination = Csv(path=bucket.url)
    new_login.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(SettingsError, match="set AWS_ACCESS_KEY_ID"):
        destination.check(no_secrets)
    new_login.setenv("AWS_ACCESS_KEY_ID", "dummy")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        new_login.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(TransientError, match="storage is up"):
            destination.check(no_secrets)


def test_a_missing_driver_names_the_extra(bucket, monkeypatch):
    def missing(url):
        raise ImportError("Install s3fs to access S3")

    monkeypatch.setattr("fsspec.url_to_fs", missing)
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[s3\]"'):
        Csv(path=bucket.url).check(no_secrets)


def test_an_erasure_fails_if_it_may_not_delete_and_warns_of_kept_versions(bucket, a, b, caplog):
    destination = Parquet(path=bucket.url)
    for release in (a, b):
        destination.sync(release, no_secrets)
    with bucket.refusing("DELETE", ""), pytest.raises(SettingsError, match="cannot be deleted"):
        destination.purge(no_secrets)
    bucket.files.make_bucket_versioned(bucket.name)
    destination.purge(no_secrets)
    assert len(bucket.copies()) == 1 and "keeps earlier versions" in caplog.text


@pytest.mark.parametrize(
    ("url", "remedy"),
    [
        ("s3://key:hunter2@shop/lists", "AWS_SECRET_ACCESS_KEY"),
        ("s3://shop/lists?sig=hunter2", "AWS_SECRET_ACCESS_KEY"),
        ("https://hunter2@s3.invalid/shop", "AWS_ENDPOINT_URL"),
        ("simplecache::s3://shop/lists", "s3://BUCKET/FOLDER"),
        ("s3://shop/../lists", "s3://BUCKET/FOLDER"),
        ("s3://shop/*", "s3://BUCKET/FOLDER"),
        ("s3://", "s3://BUCKET/FOLDER"),
    ],
)
def test_a_url_with_a_login_or_no_one_folder_is_refused(url, remedy):
    with pytest.raises(SettingsError, match=remedy) as refusal:
        Csv.parse({"path": url}, "")
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


def test_storage_with_folders_and_no_links_works_alike(tmp_path, a, b):
    destination = Parquet(path=f"file://{tmp_path}/out/", id_type="integer")
    destination.check(no_secrets)
    assert [destination.sync(one, no_secrets) for one in (a, a, b, a)] == [True, False, True, True]
    destination.purge(no_secrets)
    folder = tmp_path / "out" / (tmp_path / "out" / "current").read_text().strip()
    assert list(folder.parent.iterdir()) == [folder]
    lists = pd.read_parquet(folder / "recommendations.parquet")
    assert lists[["user", "item"]].to_numpy().tolist() == [
        [user, item] for user in (1, 2) for item in (100, 101, 102)
    ]
