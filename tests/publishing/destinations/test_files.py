import json
import re
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsys
from recsys.data.files import write_interactions
from recsys.errors import InputError, SettingsError
from recsys.publishing.destinations import Csv, JsonLines, Neo4j
from tests.publishing.destinations.releases import (
    HOSTILE,
    big_release,
    make_release,
    no_secrets,
    read_csv,
    read_jsonl,
    sync_meeting,
)


@pytest.fixture(params=[Csv, JsonLines, Neo4j])
def destination(request, tmp_path):
    return request.param(path=tmp_path / "out")


def contents(destination):
    return {path.name: path.read_bytes() for path in (destination.path / "current").iterdir()}


def release_in(destination):
    return json.loads(contents(destination)["release.json"])["release"]


def copies(destination):
    return [path for path in destination.path.glob(".recsys-*/*") if path.is_dir()]


def test_a_folder_follows_the_release_forward_and_back(destination, tmp_path):
    a, b = make_release(tmp_path, "a"), make_release(tmp_path, "b", score=0.25)
    assert destination.sync(a, no_secrets)
    first = contents(destination)
    assert not destination.sync(a, no_secrets)
    assert destination.sync(b, no_secrets)
    assert release_in(destination) == "b"
    assert destination.sync(a, no_secrets)
    assert contents(destination) == first
    assert len(copies(destination)) == 2


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("x")])
@pytest.mark.parametrize("name", ["popular.csv", "release.json"])
def test_a_damaged_copy_is_written_again(tmp_path, damage, name):
    destination, release = Csv(path=tmp_path / "out"), make_release(tmp_path, "a")
    destination.sync(release, no_secrets)
    whole = contents(destination)
    damage(destination.path / "current" / name)
    assert destination.sync(release, no_secrets)
    assert contents(destination) == whole


@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.mkdir(),
        lambda path: path.write_text("mine"),
        lambda path: path.symlink_to("elsewhere"),
        lambda path: JsonLines(path=path.parent).sync(make_release(path.parent, "b"), no_secrets),
    ],
)
def test_somebody_elses_current_is_left_alone(tmp_path, make):
    make(tmp_path / "current")
    before = (tmp_path / "current").lstat()
    with pytest.raises(SettingsError, match="left alone"):
        Csv(path=tmp_path).check(no_secrets)
    with pytest.raises(SettingsError, match="left alone"):
        Csv(path=tmp_path).sync(make_release(tmp_path, "a"), no_secrets)
    assert (tmp_path / "current").lstat().st_ino == before.st_ino


def test_a_file_in_place_of_the_folder_is_refused_at_the_check(tmp_path):
    (tmp_path / "lists.csv").write_text("mine")
    with pytest.raises(SettingsError, match="not a writable folder"):
        Csv(path=tmp_path / "lists.csv").check(no_secrets)


def test_pruning_keeps_a_file_saved_beside_ours(tmp_path):
    destination = Csv(path=tmp_path / "out")
    destination.sync(make_release(tmp_path, "a"), no_secrets)
    notes = (destination.path / "current").resolve() / "notes.xlsx"
    notes.write_text("mine")
    for name in "bcd":
        destination.sync(make_release(tmp_path, name), no_secrets)
    assert list(notes.parent.iterdir()) == [notes]


@pytest.mark.parametrize("mishap", ["kill -9", "full disk"])
def test_a_mishap_leaves_the_old_files_and_the_next_sync_catches_up(tmp_path, mishap):
    destination = Csv(path=tmp_path / "out")
    destination.sync(make_release(tmp_path, "a"), no_secrets)
    before, new = contents(destination), big_release(tmp_path, "b", 0.25)
    sync_meeting(mishap, destination, new)
    assert contents(destination) == before
    assert destination.sync(new, no_secrets)
    assert contents(destination)["recommendations.csv"].count(b"\n") == 120_001
    assert len(copies(destination)) == 2


def test_two_syncs_at_once_write_once(destination, tmp_path):
    release = make_release(tmp_path, "a")
    with ThreadPoolExecutor(2) as pool:
        wrote = pool.map(lambda _: destination.sync(release, no_secrets), range(2))
    assert sorted(wrote) == [False, True]


def test_a_damaged_release_is_named_and_changes_nothing(destination, tmp_path):
    destination.sync(make_release(tmp_path, "a"), no_secrets)
    damaged = make_release(tmp_path, "b")
    (damaged / "recommendations.parquet" / "part-1.parquet").write_text("cut short")
    with pytest.raises(InputError, match=r"part-1\.parquet is missing or damaged"):
        destination.sync(damaged, no_secrets)
    assert release_in(destination) == "a"


def test_csv_keeps_hostile_titles_as_text(tmp_path):
    Csv(path=tmp_path).sync(make_release(tmp_path, "a", ["-5", "007"], HOSTILE), no_secrets)
    changed = {"=HYPERLINK(A1)": "'=HYPERLINK(A1)", "nul\0byte": "nul\ufffdbyte", None: ""}
    changed["'); DROP TABLE recommendations; --"] = "'); DROP TABLE recommendations; '--"
    rows = read_csv(tmp_path / "current" / "recommendations.csv")
    assert [(row["user"], row["title"]) for row in rows] == [
        (user, changed.get(title, title)) for user in ("-5", "007") for title in HOSTILE
    ]


def test_json_lines_keep_hostile_titles_and_types(tmp_path):
    JsonLines(path=tmp_path).sync(make_release(tmp_path, "a", ["007"], HOSTILE), no_secrets)
    rows = read_jsonl(tmp_path / "current" / "recommendations.jsonl")
    assert [row["title"] for row in rows] == HOSTILE
    assert rows[0] == {
        "user": "007",
        "rank": 1,
        "item": "100",
        "title": HOSTILE[0],
        "category": None,
        "score": 0.5,
        "predicted_rating": 4.3,
        "source": "ease",
        "because": None,
    }


@given(st.lists(st.none() | st.text(), min_size=1, max_size=8), st.floats(width=32))
def test_any_title_and_score_make_valid_json(tmp_path_factory, titles, score):
    folder = tmp_path_factory.mktemp("json")
    JsonLines(path=folder).write(make_release(folder, "a", ["1"], titles, score), folder)
    rows = read_jsonl(folder / "popular.jsonl")
    assert [row["title"] for row in rows] == titles
    assert rows[0]["score"] == (pytest.approx(score) if abs(score) < float("inf") else None)


def test_a_changed_setting_writes_the_same_release_again(tmp_path):
    release = make_release(tmp_path, "a", ["-5"])
    JsonLines(path=tmp_path).sync(release, no_secrets)
    assert JsonLines(path=tmp_path, id_type="integer").sync(release, no_secrets)
    row = read_jsonl(tmp_path / "current" / "recommendations.jsonl")[1]
    assert (row["user"], row["item"], row["because"]) == (-5, 101, 100)


def test_the_graph_tells_a_purchase_from_a_view_or_a_return(tmp_path):
    release = make_release(tmp_path, "a", ["1"])
    kinds = ["purchase", "view", "purchase", "return"]
    events = pd.DataFrame({"user": "1", "item": ["100", "101", "102", "102"], "event": kinds})
    write_interactions(recsys.read_ratings(events), release / "ratings")
    Neo4j(path=tmp_path).sync(release, no_secrets)
    rated = read_csv(tmp_path / "current/rated.csv")
    assert [row["kind"] for row in rated] == ["purchase", "view", "return"]


def test_the_graph_has_typed_headers_and_every_edge_joins_two_nodes(tmp_path):
    Neo4j(path=tmp_path).sync(make_release(tmp_path, "a", ["007", "100"], HOSTILE), no_secrets)
    graph = {path.stem: read_csv(path) for path in (tmp_path / "current").glob("*.csv")}
    nodes = {
        "User": [row["id:ID(User)"] for row in graph["users"]],
        "Item": [row["id:ID(Item)"] for row in graph["items"]],
    }
    assert nodes["User"] == ["007", "100"]
    assert graph["release"] == [{"id:ID(Release)": "a"}]
    assert [row["title"] for row in graph["items"]] == [
        (title or "").replace("\0", "\ufffd") for title in HOSTILE
    ]
    assert [row["categories:string[]"] for row in graph["items"][:3]] == ["Sci;Fi\x1fA B", "", ""]
    assert graph["items"][2]["popular_rank:int"] == "3"
    assert [list(row.values()) for row in graph["rated"][:2]] == [
        ["007", "100", "3.5", "1", "1700000000", "purchase"],
        ["007", "101", "", "1", "", "purchase"],
    ]
    for name, size in {"rated": 24, "recommended": 24, "similar_to": 12}.items():
        assert len(graph[name]) == size
        start, end, *properties = graph[name][0]
        assert all(re.fullmatch(r"\w+(:(int|long|double))?", column) for column in properties)
        for column, keyword in ((start, "START_ID"), (end, "END_ID")):
            space = re.fullmatch(rf":{keyword}\((\w+)\)", column)[1]
            assert {row[column] for row in graph[name]} <= set(nodes[space])
