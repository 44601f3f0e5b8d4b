"""What the release at f32cf68 wrote must open in every later one, and give the same answers.

Only names from the users' documentation are used here. When a test fails, mend the code and leave
the frozen files alone: see make.py.
"""

import gzip
import json
import shutil
import sqlite3
import tarfile
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import recsys
from tests.flows.shop import call
from tests.format1.questions import (
    ANSWERS,
    ARCHIVE,
    HERE,
    MADE_IN,
    TABLES,
    add_rows,
    ask,
    published,
)

FROZEN = json.loads(gzip.decompress(ANSWERS.read_bytes()))
FULL, REFRESH = FROZEN["releases"]["full"], FROZEN["releases"]["refresh"]
CLOSE = {"rtol": 1e-4, "atol": 1e-5}


def unpack(folder):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    for name in FROZEN["settings"]:
        shutil.copy(HERE / name, folder)
    return folder


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    """For tests that change nothing."""
    return unpack(tmp_path_factory.mktemp("format1"))


@pytest.fixture
def shop(tmp_path):
    return unpack(tmp_path)


@pytest.fixture
def command(shop, prefect_api):
    def run(*words):
        # Without --config, the command would take the paths of the folder that the shop has left.
        return call(shop, *words, "--config", shop / "shop.toml").stdout

    return run


def assert_same(table, expected, what):
    """The same rows in the same order, except that near ties may change places."""
    if isinstance(expected, dict):
        expected = pd.DataFrame(**expected)
    if "similar_item" in expected and len(expected):
        table = table[table["item"].isin(expected["item"])]  # new products had no neighbours then
    assert len(table) == len(expected), what
    table = table[list(expected)]
    if "rank" in expected:
        # Each place keeps its score, and below each item keeps its own, so only ties can move.
        owner = list(expected.columns[: expected.columns.get_loc("rank")])
        places = [*owner, "rank", "score"]
        assert_columns(table[places], expected[places], what)
        key = [*owner, "similar_item" if "similar_item" in expected else "item"]
        table, expected = (one.sort_values(key).drop(columns="rank") for one in (table, expected))
    elif "rating" in expected:
        table, expected = (one.sort_values(["user", "item"]) for one in (table, expected))
    assert_columns(table, expected, what)


def assert_columns(table, expected, what):
    for name, column in expected.items():
        if column.dtype.kind == "f":
            numbers = table[name].astype(float)
            np.testing.assert_allclose(numbers, column, **CLOSE, err_msg=f"{what}: {name}")
        elif name == "because" and column.isna().all():
            continue  # some models gave no reasons then
        else:
            assert cells(table[name]) == cells(column), f"{what}: {name}"


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column]


def assert_all_same(tables, expected):
    for name in expected:
        assert_same(tables[name], expected[name], name)


def current(shop):
    return shop / "workspace" / "published" / "current"


def assert_serves(shop, release, expected):
    """The workspace and both destinations hold this release, with these tables."""
    assert json.loads((current(shop) / "manifest.json").read_bytes())["release"] == release
    assert_all_same(published(current(shop)), expected)

    folder = shop / "exports" / "csv" / "current"
    assert json.loads((folder / "release.json").read_bytes())["release"] == release
    files = {name: pd.read_csv(folder / f"{name}.csv", encoding="utf-8-sig") for name in TABLES}
    assert_all_same(files, expected)

    with closing(sqlite3.connect(shop / "exports" / "shop.sqlite")) as database:
        loaded = database.execute("SELECT DISTINCT release_id FROM recsys_release").fetchall()
        rows = {
            name: pd.read_sql(f"SELECT * FROM {name} ORDER BY 1, 2", database) for name in TABLES
        }
    assert loaded == [(release,)]
    assert_all_same(rows, expected)


def assert_keeps_the_rules(shop):
    lists = published(current(shop))["recommendations"]
    ratings, stock = (pd.read_csv(shop / "data" / name) for name in ("ratings.csv", "stock.csv"))
    blocked = (shop / "data" / "recalled.txt").read_text().split()
    assert set(lists["user"]) == set(ratings["user"])
    assert lists.merge(ratings, on=["user", "item"]).empty
    assert set(lists["item"]) <= set(stock["sku"][stock["quantity"] > 0]) - set(blocked)
    shelves = lists.assign(category=lists["category"].str.split("|")).explode("category")
    assert "Horror" not in set(shelves["category"])
    assert shelves.groupby(["user", "category"]).size().max() <= 2


def assert_holds(found, expected, place):
    """Later versions may add settings."""
    if isinstance(expected, dict) and expected:
        for key in expected:
            assert_holds(found[key], expected[key], f"{place}.{key}")
    elif isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_holds(one, other, place)
    else:
        assert found == expected, place


@pytest.mark.parametrize("name", FROZEN["saved"])
def test_a_saved_model_gives_the_same_answers(untouched, name):
    expected = FROZEN["saved"][name]
    model = recsys.load(untouched / "saved" / name)
    assert_all_same(ask(model, rated="predict" in expected), expected)


@pytest.mark.parametrize("release", [FULL, REFRESH], ids=["full", "refresh"])
def test_a_release_gives_the_same_answers(untouched, release):
    model = recsys.load(untouched / "workspace" / "published" / "releases" / release["id"])
    assert_all_same(ask(model, rated=True), release["asked"])
    assert_same(model.recommend(top=5), release["tables"]["recommendations"], "everyone's lists")


def test_the_workspace_opens_at_its_current_release_and_saves_again(untouched, tmp_path):
    recsys.load(untouched / "workspace").save(tmp_path / "again")
    assert_all_same(ask(recsys.load(tmp_path / "again"), rated=True), REFRESH["asked"])


@pytest.mark.parametrize("name", FROZEN["settings"])
def test_a_settings_file_means_the_same(untouched, name):
    settings = recsys.Settings.load(untouched / name).model_dump(mode="json")
    moved = json.dumps(FROZEN["settings"][name]).replace(MADE_IN, str(untouched))
    assert_holds(settings, json.loads(moved), name)


def test_the_command_reads_the_releases(command):
    listed = [
        (row["release"], row["kind"], row["current"])
        for row in json.loads(command("releases", "--json"))
    ]
    assert listed == [(REFRESH["id"], "refresh", True), (FULL["id"], "full", False)]
    lists = pd.DataFrame(**REFRESH["tables"]["recommendations"])
    [shown] = json.loads(command("recommend", "U01", "--json"))
    assert_same(pd.DataFrame(shown["items"]), lists[lists["user"] == "U01"], "recommend")


def test_a_refresh_and_then_rollbacks_reach_the_destinations(shop, command):
    assert_serves(shop, REFRESH["id"], REFRESH["tables"])
    add_rows(shop, "known-users.csv")
    outcome = json.loads(command("refresh", "--json"))
    assert outcome["new_release"]
    assert (outcome["ranker"], outcome["rating_model"]) == ("blend", "matfac-als")
    assert_serves(shop, outcome["release"], FROZEN["next refresh"])
    assert_keeps_the_rules(shop)

    command("rollback")
    assert_serves(shop, REFRESH["id"], REFRESH["tables"])
    stock = shop / "data" / "stock.csv"
    command("rollback")
    assert "I30" in {row[2] for row in FULL["tables"]["recommendations"]["data"]}
    assert "I30" not in set(published(current(shop))["recommendations"]["item"])  # now sold out
    stock.write_text(stock.read_text().replace("I30,0", "I30,3"))
    command("rollback", FULL["id"])
    assert_serves(shop, FULL["id"], FULL["tables"])


def test_a_refresh_takes_new_users(shop, prefect_api):
    from flows.refresh import refresh

    add_rows(shop, "new-users.csv")
    outcome = refresh(recsys.Settings.load(shop / "shop.toml"))
    tables = published(current(shop))
    assert_serves(shop, outcome.release, tables)
    assert_keeps_the_rules(shop)
    lists = tables["recommendations"]
    firsts = lists[lists["user"].str.endswith("-new") & (lists["rank"] == 1)]
    assert list(firsts["source"]) == ["blend"] * 3


def test_a_full_run_follows_the_old_releases(shop, prefect_api):
    from flows.pipeline import pipeline

    # A model that is quick to train. The gate and the report read the old release all the same.
    settings = recsys.Settings.load(shop / "shop.toml", models=["ease"], ranker="ease")
    outcome = pipeline(settings)
    assert outcome.new_release
    assert json.loads((current(shop) / "manifest.json").read_bytes())["previous"] == REFRESH["id"]
    assert_serves(shop, outcome.release, published(current(shop)))
    assert_keeps_the_rules(shop)
