"""A whole release goes to a destination, and comes back checked."""

import hashlib
import json
import shutil
import stat
import tempfile

import pytest

import recsys
from recsys.errors import InputError, SettingsError
from recsys.publishing.destinations import Parquet, WholeRelease
from recsys.publishing.mirror import Mirror
from recsys.publishing.release import DamagedError
from recsys.publishing.store import ReleaseStore
from recsys.publishing.workspace import Workspace
from recsys.service.following import following
from recsys.service.loaded import LoadedRelease
from tests.format1.test_format1 import unpack
from tests.publishing.destinations.releases import no_secrets


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    return Workspace(unpack(tmp_path_factory.mktemp("whole")) / "workspace").store.releases()


@pytest.fixture
def mirror(bucket, releases, tmp_path):
    WholeRelease(path=bucket.url).sync(releases[0].folder, no_secrets)
    return Mirror(bucket.url, ReleaseStore(tmp_path / "mirror"))


def test_load_reads_a_bucket_or_a_folder_and_leaves_no_copy(
    mirror, bucket, releases, tmp_path, monkeypatch
):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    WholeRelease(path=tmp_path / "out").sync(releases[0].folder, no_secrets)
    expected = recsys.load(releases[0].folder).recommend(top=3)
    bucket.server.requests.clear()
    for place in (bucket.url, tmp_path / "out"):
        assert recsys.load(place).recommend(top=3).equals(expected)
    assert not list(scratch.iterdir())
    assert not any("recommendations" in path for _, path in bucket.server.requests)


def test_a_mirror_is_private_and_holds_the_current_release_alone(mirror, bucket, releases):
    first = mirror.update()
    for path in [mirror.store.folder, *filter(lambda one: one.is_file(), first.folder.rglob("*"))]:
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077
    bucket.server.requests.clear()
    assert mirror.update() == first
    assert {path.rpartition("/")[2] for _, path in bucket.server.requests} == {"current"}
    (first.folder / "rules.npz").unlink()
    assert mirror.update().is_whole()
    WholeRelease(path=bucket.url).sync(releases[1].folder, no_secrets)
    assert [mirror.update()] == mirror.store.releases() == [mirror.store.current()]
    assert mirror.store.current().id == releases[1].id


def test_what_only_the_next_run_needs_is_not_downloaded(releases, tmp_path):
    release = shutil.copytree(releases[0].folder, tmp_path / releases[0].id)
    (release / "measuring").mkdir()
    (release / "measuring" / "ease.npz").write_bytes(b"x")
    files = releases[0].record["files"] | {"measuring/ease.npz": 1}
    (release / "manifest.json").write_text(json.dumps(releases[0].record | {"files": files}))
    WholeRelease(path=tmp_path / "out").sync(release, no_secrets)
    copy = Mirror(tmp_path / "out", ReleaseStore(tmp_path / "mirror")).update()
    assert not (copy.folder / "measuring").exists()
    assert LoadedRelease(Workspace(tmp_path), copy).id == release.name


def test_damage_is_named_and_not_fetched_again_until_it_is_repaired(mirror, bucket, releases):
    first, destination = mirror.update(), WholeRelease(path=bucket.url)
    destination.sync(releases[1].folder, no_secrets)
    file = f"{bucket.current()}/rules.npz"
    bucket.files.pipe_file(file, bucket.files.cat_file(file)[::-1])
    for _ in range(2):
        bucket.server.requests.clear()
        with pytest.raises(DamagedError, match=f"{file} is missing or damaged"):
            mirror.update()
    assert all(path.endswith("current") for _, path in bucket.server.requests)
    assert list(first.folder.parent.iterdir()) == [mirror.store.current().folder] == [first.folder]
    assert destination.sync(releases[1].folder, no_secrets)
    assert mirror.update().id == releases[1].id


def test_a_service_starts_from_its_last_copy_but_not_from_a_wrong_login(
    mirror, bucket, releases, tmp_path, caplog
):
    def start():
        with following(bucket.url, Workspace(tmp_path), seconds=60) as store:
            return store.current().id

    with bucket.refusing("", ""), pytest.raises(SettingsError, match="may list and read"):
        start()
    assert start() == releases[0].id
    with bucket.refusing("", ""):
        assert start() == releases[0].id
    assert "goes on as it is" in caplog.text


def test_a_reader_whose_release_is_pruned_under_it_takes_the_new_one(mirror, bucket, releases):
    old, destination = bucket.current(), WholeRelease(path=bucket.url)
    destination.sync(releases[1].folder, no_secrets)
    pointer = f"{bucket.url}/current"
    new = bucket.files.cat_file(pointer)
    bucket.files.pipe_file(pointer, old.removeprefix(f"{bucket.url}/").encode())

    def replace(method, path):
        if old.endswith(path.removesuffix("/rules.npz")):
            bucket.files.pipe_file(pointer, new)
            return 404, "NoSuchKey"
        return None

    with bucket.meddling(replace):
        assert mirror.update().id == releases[1].id


@pytest.mark.parametrize("where", ["release", "sha256", "manifest"])
def test_no_name_leads_outside_the_folder(where, releases, tmp_path):
    WholeRelease(path=tmp_path / "out").sync(releases[0].folder, no_secrets)
    copy, name = (tmp_path / "out" / "current").resolve(), "../../../beside"
    (tmp_path / "beside").write_bytes(b"x")
    (outside := tmp_path / "a" / "beside").parent.mkdir()
    if where == "manifest":
        outside.write_bytes(b"x")
    receipt = json.loads((copy / "release.json").read_text())
    if where == "manifest":
        manifest = json.loads((copy / "manifest.json").read_text())
        manifest["files"][name] = 1
        (copy / "manifest.json").write_text(text := json.dumps(manifest))
        receipt["sha256"]["manifest.json"] = hashlib.sha256(text.encode()).hexdigest()
    elif where == "sha256":
        receipt["sha256"][name] = hashlib.sha256(b"x").hexdigest()
    else:
        receipt["release"] = name
    (copy / "release.json").write_text(json.dumps(receipt))
    with pytest.raises(DamagedError):
        Mirror(tmp_path / "out", ReleaseStore(tmp_path / "a" / "mirror")).update()
    assert outside.exists() == (where == "manifest")


def test_tables_alone_hold_no_ratings_and_cannot_be_loaded(bucket, releases):
    with pytest.raises(InputError, match="nothing is published"):
        recsys.load(bucket.url)
    Parquet(path=bucket.url).sync(releases[0].folder, no_secrets)
    assert {name.rpartition("/")[2].partition(".")[0] for name in bucket.names()} == {
        *("current", "release", "recommendations", "similar_items", "popular")
    }
    with pytest.raises(SettingsError, match='kind = "release"'):
        recsys.load(bucket.url)


def test_a_copy_that_lost_its_receipt_is_still_erased(releases, tmp_path):
    destination = WholeRelease(path=tmp_path)
    destination.sync(releases[0].folder, no_secrets)
    ((old := (tmp_path / "current").resolve()) / "release.json").unlink()
    destination.sync(releases[1].folder, no_secrets)
    destination.purge(no_secrets)
    assert not old.exists()
