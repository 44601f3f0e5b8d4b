import json
import sqlite3
import sys
from contextlib import closing
from importlib.metadata import version

import pandas as pd
import pytest

import recsys
from flows.cli.evaluate import evaluate
from flows.deploying import parameters_of
from tests.flows.shop import RATINGS
from tests.report.releases import words as report_words

HOSTILE = '[bold red]<b>=1+1</b> "it\'s"[/] \x1b[2J:smile:'


def imports_of(shop, *words):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    script += "from flows.cli import main; main()"
    return set(shop.command(*words, program=(sys.executable, "-c", script)).stderr.split())


def test_the_demo_shows_the_verdict_first_then_a_leaderboard_a_list_and_the_files(shop):
    done = shop.call("run", "demo", "--effort", "quick")
    assert "generated" in done.stderr and " took " not in done.stderr
    verdict = done.stdout.splitlines()[0]
    assert verdict.startswith("The lists are")
    assert report_words((shop.current / "report.html").read_text(), "verdict").startswith(verdict)
    for part in ("test nDCG@10", "popular", "For user", shop.table()["title"][0], "report.html"):
        assert part in done.stdout


def test_run_takes_flags_over_the_file_and_prints_one_json_object(shop):
    (shop.folder / "shop.toml").write_text('source = "ratings.csv"\ntop = 9\neffort = "quick"')
    flags = ("--models", "matfac-sgd", "--top", 4, "--min-ratings", 12, "--json")
    outcome = json.loads(shop.call("run", "--config", "shop.toml", *flags).stdout)
    assert outcome["input"].items() >= {"ratings": len(RATINGS), "users": 200, "items": 100}.items()
    assert outcome["ranker"] == outcome["rating_model"] == "matfac-sgd"
    assert outcome["downsized"]["min_user_ratings"] == 12
    assert set(outcome["stages"][0]) == {"name", "cached", "seconds"}
    assert shop.table()["rank"].max() == 4
    shop.export(RATINGS[RATINGS["user"] != "U002"])
    done = shop.call("refresh", "--json", "--verbose")
    assert json.loads(done.stdout)["input"]["users"] == 199 and "publish took" in done.stderr
    assert shop.table()["rank"].max() == 4


def test_recommend_gives_the_published_list_with_no_heavy_import(published):
    rows = published.table().query("user == 'U042' and rank <= 3")
    (answer,) = json.loads(published.call("recommend", "U042", "--top", 3, "--json").stdout)
    assert [row["item"] for row in answer["items"]] == rows["item"].tolist()
    assert not {"prefect", "numba", "pandas"} & imports_of(published, "recommend", "U042")
    assert not {"prefect", "numpy", "pydantic", "pyarrow"} & imports_of(published, "--help")


def test_the_version_is_the_installed_one(shop):
    assert shop.call("--version").stdout == f"recsys {version('recsys')}\n"


def test_recommend_serves_files_of_users_strangers_and_new_people(published, tmp_path):
    (tmp_path / "users.txt").write_text("U001,U002,nobody\n")
    (tmp_path / "me.csv").write_text("item,rating\nI001,5\nI002,1\n")
    options = ("--users", tmp_path / "users.txt", "--ratings", tmp_path / "me.csv", "--history")
    done = published.call("recommend", *options, "--min-predicted", 3.5, "--top", 3, "--json")
    answers = {answer["user"]: answer for answer in json.loads(done.stdout)}
    assert list(answers) == ["U001", "U002", "nobody", "new"]
    assert min(row["predicted_rating"] for one in answers.values() for row in one["items"]) >= 3.5
    assert len(answers["U001"]["history"]) == (RATINGS["user"] == "U001").sum()
    assert "nobody has no ratings" in done.stderr


def test_similar_takes_part_of_a_title(published):
    expected = published.table("similar_items").query("item == 'I007'")["similar_item"].iloc[0]
    lines = published.call("similar", "ook i007").stdout.splitlines()
    assert "Book I007" in lines[0]
    assert f"Book {expected}" in lines[2]


def test_predict_keeps_every_pair_in_order(published, tmp_path):
    (tmp_path / "pairs.csv").write_text("user,item\nU005,I009\n007,I001\nU005,I009\nU001,none\n")
    published.call("predict", tmp_path / "pairs.csv", "--output", tmp_path / "out.csv")
    rows = pd.read_csv(tmp_path / "out.csv", dtype={"user": str})
    assert rows["user"].tolist() == ["U005", "007", "U005", "U001"]
    expected = recsys.load(published.workspace).predict(rows["user"], rows["item"])
    assert rows["predicted_rating"].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_convert_merges_repeats_and_reads_back(shop, name):
    shop.export(pd.concat([RATINGS, RATINGS[:10]]))
    shop.call("convert", "ratings.csv", "--output", name)
    back = recsys.read_ratings(shop.folder / name).to_table().to_pandas()
    pd.testing.assert_frame_equal(back[list(RATINGS)], RATINGS)


def test_evaluate_folds_variants_by_a_catalogue_that_is_a_query(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("shop.db")) as database:
        database.execute("CREATE TABLE p AS SELECT 'MUG-RED' sku, 'mug' parent_sku, 'Mug' title")
    (config := tmp_path / "shop.toml").write_text(
        'items = {path = "shop.db", sql = "SELECT * FROM p"}'
    )
    (tmp_path / "lists.csv").write_text("user,rank,item\nann,1,mug\n")
    (tmp_path / "later.csv").write_text("user,item\nann,MUG-RED\n")
    evaluate("lists.csv", ["later.csv"], as_json=True, config=config)
    assert json.loads(capsys.readouterr().out)["recall"] == 1


def test_rollback_goes_back_in_the_workspace_and_the_destinations(shop):
    to_csv = [{"kind": "csv", "path": shop.folder / "export"}]
    first, second = shop.run(top=2, destinations=to_csv), shop.run(top=3, destinations=to_csv)
    shop.call("rollback")
    assert shop.current.resolve() == first.folder
    assert pd.read_csv(shop.folder / "export/current/recommendations.csv")["rank"].max() == 2
    listed = json.loads(shop.call("releases", "--json").stdout)
    assert [(row["release"], row["current"]) for row in listed] == [
        (second.release, False),
        (first.release, True),
    ]
    assert "no release is older" in shop.call("rollback", check=False).stderr


def test_a_title_stays_text_in_the_terminal(shop):
    shop.describe(lambda item: HOSTILE)
    shop.run()
    shown = shop.call("recommend", "U001").stdout
    assert HOSTILE[:30] in shown
    assert ":smile:" in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "ratings.cvs"], "did you mean 'ratings.csv'"),
        (["run", "ratings.csv", "--min-ratings", "500"], "largest that works"),
        (["run", "ratings.csv", "--models", "svd"], "unknown model"),
        (["run", "--tpo", "3"], "--top"),
        (["recommend", "U001"], "nothing is published"),
        (["convert", "ratings.csv", "--output", "ratings.csv"], "would be lost"),
        (["audience", "I001", "--output", "users.xlsx"], "end the name with"),
    ],
)
def test_bad_input_gives_one_error_line_and_no_traceback(shop, words, message):
    done = shop.call(*words, check=False)
    assert done.returncode
    assert done.stdout == ""
    assert "Traceback" not in done.stderr
    (error,) = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
    assert message in error


def test_a_token_in_a_url_reaches_no_deployment(shop, website):
    settings = shop.settings(items=f"{website.url}/items.csv?token=hunter2")
    done = shop.call("serve", settings.items, check=False)
    assert "holds a token" in done.stderr
    assert "hunter2" not in done.stderr
    by_name = shop.settings(items=website.url + "/items.csv?token=${TOKEN}&author=ann")
    assert parameters_of(by_name)["settings"]["items"] == by_name.items
