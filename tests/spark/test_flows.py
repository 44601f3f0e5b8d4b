"""Whole flows on the Spark engine, whose jobs run here with no JVM."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.core import storage
from recsys.data import files
from recsys.data.generate_events import grocer
from recsys.models.trained import Trained
from recsys.publishing.release import Release
from recsys.reading.writing import events_table
from tests.flows.shop import RATINGS, Shop, computed, traces
from tests.spark.conftest import Shipping

ORDERS = events_table(grocer(100, 60, weeks=10).events, slice(None)).to_pandas()
ORDERS = ORDERS[["user", "item", "timestamp", "order"]].astype({"user": str, "item": str})
ORDERS = ORDERS.assign(user=ORDERS["user"] + "@shop.example").sort_values("timestamp")
ON_SPARK = {"engine": "spark", "spark": {"partition_rows": 2000, "sample_rows": 2500}}


@pytest.fixture
def no_jvm(spark_installed, monkeypatch):
    monkeypatch.setattr("tasks.spark.Cluster", Shipping)


def pairs(table):
    return set(zip(table["user"], table["item"], strict=True))


def ranker(outcome):
    return storage.load(outcome.folder / "models/ranker.npz", Trained)


def test_a_grocers_blend_is_run_continued_and_refreshed_and_forgets_a_user(no_jvm, shop):
    shop.items.unlink()
    sent = shop.folder / "sent.csv"
    settings = ON_SPARK | {
        "items": None,
        "models": "blend",
        "model": {"blend": {"members": ["graph-filter", "ials"], "hold_outs": 1}},
        "top": 5,
    }
    shop.export(ORDERS[:-400])
    first = shop.run(**settings)
    assert first.ranker == "blend"
    assert 0 < len(ranker(first).users) < 0.8 * first.input.users
    assert Release(first.folder).manifest.bought_together.ours.value > 0

    shop.export(ORDERS[:-300])
    night = shop.run(**settings)
    assert Release(night.folder).manifest.lineage.nights == 1
    np.testing.assert_equal(*(ranker(one).scorer.reranker.to_stored() for one in (night, first)))

    newcomer = ORDERS[-5:].assign(user="A@shop.example", order="new", item=[*"01234"])
    shop.export(rows := pd.concat([ORDERS, newcomer]))
    mailed = shop.table().query("rank <= 3")
    mailed.assign(user=mailed["user"].str.upper())[["user", "item"]].to_csv(sent, index=False)
    fresh = shop.refresh(**settings | {"lists": {"email": {"top": 3, "exclude_pairs": sent}}})
    assert not [name for name in computed(fresh) if name.startswith(("train", "refit", "fit"))]
    lists, email = shop.table(), shop.table("lists/email")
    assert set(lists["user"]) == set(email["user"]) == set(rows["user"])
    assert not pairs(lists) & pairs(rows)
    assert pairs(lists) & pairs(mailed) and not pairs(email) & pairs(mailed)
    assert pairs(shop.table("buy_again")) <= pairs(rows)
    best = shop.table("bought_together").iloc[0]
    held = rows.groupby("item")["order"].agg(set)
    assert best["orders"] == len(held[best["item"]] & held[best["other_item"]])

    loaded = recsys.load(shop.workspace).recommend(top=5)
    assert loaded["item"].tolist() == lists["item"].tolist()

    model, users = ranker(fresh), files.read_interactions(shop.current / "ratings").users
    place = int(np.argmax(model.users >= 0))
    user = users.ids[model.users[place]].as_py()
    shop.call("forget", user)
    assert not traces(shop.workspace, [user])
    kept = storage.load(shop.current / "models/ranker.npz", Trained).scorer.members.retrievers
    (row,) = np.flatnonzero(kept["graph-filter"].users == place)
    assert model.scorer.members.retrievers["graph-filter"].scorer.nearest.user_rows[[row]].nnz
    assert not kept["graph-filter"].scorer.nearest.user_rows[[row]].nnz


def test_a_refresh_publishes_what_the_local_engines_does(no_jvm, prefect_api, tmp_path_factory):
    tables = []
    for engine in ({}, ON_SPARK):
        shop = Shop(tmp_path_factory.mktemp("shop"), prefect_api)
        shop.export(RATINGS[:-100])
        shop.run(models="rp3beta", **engine)
        shop.export(RATINGS[(RATINGS["item"] != "I07") & (RATINGS["user"] != "U003")])
        shop.refresh(models="rp3beta", **engine)
        tables.append(shop.table())
    pd.testing.assert_frame_equal(*tables, atol=1e-4)
