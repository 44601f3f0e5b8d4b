"""A grocer's and a web shop's nights, with the default models."""

import json
import sqlite3
from contextlib import closing

import pandas as pd

from recsys.data.generate_events import grocer
from recsys.reading.writing import events_table
from tests.flows.shop import traces

EVENTS = grocer(120, 60, weeks=14).events
ORDERS = events_table(EVENTS, slice(None)).to_pandas()[["user", "item", "timestamp", "order"]]
ORDERS = ORDERS.astype({"user": str}).assign(user=lambda rows: "customer-" + rows["user"])
DEFAULTS = {"models": [], "items": None, "effort": "standard"}


def pairs(table):
    return set(zip(table["user"], table["item"], strict=True))


def test_a_grocer_gets_buy_again_and_bought_together_unasked_and_after_a_refresh(shop):
    shop.items.unlink()
    database = shop.folder / "shop.sqlite"
    settings = DEFAULTS | {"destinations": [{"kind": "sqlite", "path": database}]}
    earlier = ORDERS[ORDERS["timestamp"] < ORDERS["timestamp"].quantile(0.9)]
    for rows, night in ((earlier, shop.run), (ORDERS, shop.refresh)):
        shop.export(rows)
        outcome = night(**settings)
        visits = rows.groupby(["user", "item"])["order"].nunique()
        assert outcome.input.activity.repeat_share == (visits - 1).sum() / visits.sum()
        assert not pairs(shop.table()) & pairs(rows)
        again, together = shop.table("buy_again"), shop.table("bought_together")
        assert list(again) == ["user", "rank", "item", "title", "score"]
        assert list(together) == ["item", "rank", "other_item", "score", "orders"]
        assert pairs(again) <= pairs(rows)
        assert set(again["user"]) == set(rows["user"])
        assert visits[[*pairs(again[again["rank"] <= 3])]].mean() > 2 * visits.mean()
        with closing(sqlite3.connect(database)) as connection:
            assert pd.read_sql("SELECT * FROM bought_together", connection).shape == together.shape
    report = (shop.current / "report.html").read_text()
    assert "of purchases are repeats" in report
    assert "order lines" in report

    shop.call("forget", "customer-C007")
    assert not traces(shop.workspace, ["customer-C007"])
    assert len(shop.table("buy_again")) == (again["user"] != "customer-C007").sum()


def test_with_repeats_allowed_the_verdict_is_against_most_bought(shop):
    shop.export(ORDERS)
    shop.items.unlink()
    (shop.folder / "shop.toml").write_text("[rules]\nallow_repeats = true\n")
    shown = shop.call("run", "ratings.csv", "--config", "shop.toml", "--effort", "quick").stdout
    assert f"order lines in {ORDERS['order'].nunique():,} orders" in shown
    assert "repeat nDCG" in shown
    manifest = json.loads((shop.current / "manifest.json").read_text())
    assert manifest["ranker"] == "buy-again"
    assert manifest["gain_over_most_bought"]["value"] > 0
    assert "than “most bought”" in (shop.current / "report.html").read_text()
    assert len(pairs(shop.table().query("rank <= 3")) & pairs(ORDERS)) > 0.9 * 3 * 120
