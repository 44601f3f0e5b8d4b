"""No user's id reaches Prefect, whose server may be anyone's."""

import sqlite3
from contextlib import closing

from tests.flows.shop import RATINGS, Shop
from tests.prefect_server import reporting_to

DOMAIN = "@example.org"


def test_prefects_database_holds_no_user_after_good_and_failed_runs(tmp_path):
    shop = Shop(tmp_path, api="")
    rows = RATINGS.assign(user=RATINGS["user"] + DOMAIN).astype({"rating": object})
    rows.loc[0, "rating"] = "five"
    shop.export(rows.assign(rating=rows["rating"].mask(rows.index % 9 == 0, "five")))
    shop.ratings.rename(tmp_path / "broken.csv")
    shop.export(rows)
    (tmp_path / "shop.toml").write_text(
        f'models = "rp3beta"\neffort = "quick"\ninput.drop.user = ["U003{DOMAIN}"]\n'
    )

    with reporting_to(shop.workspace):
        assert DOMAIN in shop.call("run", "ratings.csv", "--config", "shop.toml").stderr
        failed = shop.call("run", "broken.csv", "--config", "shop.toml", check=False)
    assert DOMAIN in failed.stderr.splitlines()[-1]
    assert DOMAIN in (shop.workspace / "last-error.txt").read_text()

    [path] = tmp_path.rglob("prefect.db")
    with closing(sqlite3.connect(path)) as database:
        everything = "\n".join(database.iterdump())
    for kept in ("sample-lists", "cannot be read", "last-error.txt", "took"):
        assert kept in everything
    assert DOMAIN not in everything
