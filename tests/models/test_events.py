"""What models learn from repeats, kinds and orders."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.data.events import Kind
from recsys.data.generate import START
from recsys.data.generate_events import click_stream, grocer
from recsys.data.merge import aggregate
from recsys.data.rows import DAY
from recsys.evaluation.companions import evaluate_companions

GROCER, CLICKS = grocer(250, 120, weeks=20), click_stream(900, 200)
KNOWN = CLICKS.events.select(CLICKS.events.time < START + 95 * DAY)
LATER = CLICKS.events.select(CLICKS.events.time >= START + 95 * DAY)


def frame(events):
    columns = {"user": events.users.decode(events.user), "item": events.items.decode(events.item)}
    return pd.DataFrame(columns | {"kind": events.kind})


def recall(lists):
    """Of the later purchases of items that the visitor had not bought."""
    later, known = (frame(one).query("kind == 0")[["user", "item"]] for one in (LATER, KNOWN))
    wanted = later.merge(known, "left", indicator=True).query("_merge == 'left_only'")
    return len(wanted[["user", "item"]].merge(lists)) / len(wanted)


@cache
def lists_with_kinds():
    return recsys.fit(aggregate(KNOWN), "blend").recommend(top=10)


def test_kinds_beat_both_purchases_alone_and_all_events_alike():
    purchases = KNOWN.select(KNOWN.kind == Kind.PURCHASE)
    alike = replace(KNOWN.select(KNOWN.kind != Kind.IMPRESSION), kind=None)
    rivals = [
        recsys.fit(aggregate(purchases), "blend").recommend(top=10),
        recsys.fit(aggregate(alike), "blend").recommend(top=10),
        recsys.fit(aggregate(alike), "blend", allow_repeats=True).recommend(top=10),
    ]
    assert recall(lists_with_kinds()) > 1.2 * max(map(recall, rivals))


def test_carted_items_come_back_and_what_was_put_back_or_only_viewed_does_not():
    last = frame(KNOWN).query("kind != 2 and kind != 6").groupby(["user", "item"])["kind"].last()
    latest = frame(KNOWN).assign(order=KNOWN.order)
    latest = latest[latest["order"] == latest.groupby("user")["order"].transform("max")]
    listed = last.index.isin(pd.MultiIndex.from_frame(lists_with_kinds()[["user", "item"]]))
    just_now = last.index.isin(pd.MultiIndex.from_frame(latest[["user", "item"]]))
    assert listed[(last == Kind.CART) & just_now].mean() > 0.9
    assert listed[last == Kind.REMOVE].mean() < 0.1
    assert not listed[last == Kind.PURCHASE].any()
    bait = KNOWN.items.decode(CLICKS.bait).to_pylist()
    assert lists_with_kinds()["item"].isin(bait).mean() < 0.005


def test_weights_are_tuned_for_every_ranker_unless_they_are_set():
    data = aggregate(KNOWN)
    board = recsys.compare(data, models="ease,rp3beta", effort="quick", weights={"cart": 0.9})
    ease, walk = board["settings"][["ease", "rp3beta"]]
    assert ease["cart_weight"] == walk["cart_weight"] == 0.9
    assert ease["view_weight"] == walk["view_weight"] < 0.5  # most views here are idle


def test_a_quick_run_beats_most_bought_and_tells_repeats_from_new_items():
    board = recsys.compare(aggregate(GROCER.events), effort="quick", rules={"allow_repeats": True})
    test = board["test"]
    assert board["wins"]["buy-again"] == "lists"
    assert test["ndcg"]["buy-again"] > test["ndcg"]["most-bought"] > 1.5 * test["ndcg"]["popular"]
    assert test["repeat_recall"]["most-bought"] > 10 * test["new_recall"]["most-bought"]


def test_a_staple_is_listed_when_it_is_due():
    """Everyone buys tea on odd visits and jam on even ones, and the tea once more in all."""
    lines = [
        (f"c{user}", f"{('jam', 'tea')[visit % 2]}{user % 9}", START + 7 * DAY * visit + user)
        for user in range(300)
        for visit in range(1, 10 + 2 * (user % 3))
    ]
    orders = pd.DataFrame(lines, columns=["user", "item", "timestamp"])
    firsts = {
        name: recsys.fit(orders, name).recommend(top=1)["item"]
        for name in ("most-bought", "buy-again")
    }
    assert firsts["most-bought"].str.startswith("tea").all()
    assert firsts["buy-again"].str.startswith("jam").all()


@pytest.mark.parametrize("model", ["most-bought", "buy-again"])
def test_a_bulk_buy_is_no_habit(model):
    log, fitted = GROCER.events, recsys.fit(aggregate(GROCER.events), model)
    bulk = (
        frame(replace(log, kind=log.quantity))
        .groupby(["user", "item"])["kind"]
        .agg(["size", "max"])
    )
    once = bulk.query("size == 1 and max == 48").reset_index()
    assert len(once) > 50
    assert len(fitted.recommend(top=3).merge(once)) < 0.03 * len(once)
    again = fitted.buy_again(top=5)
    assert len(again.merge(bulk.reset_index())) == len(again) == 5 * 250


def test_a_visitors_return_to_a_page_is_learned_from_views_alone():
    random = np.random.default_rng(0)
    rows = []
    for visitor in range(600):
        pages = [*random.choice(80, 3, replace=False)]
        for _ in range(4):  # back to the page before the last, or on to any
            pages.append(pages[-2] if random.random() < 0.6 else random.integers(80))
        rows += [
            (f"v{visitor}", f"p{page}", START + 600 * visitor + n, "view")
            for n, page in enumerate(pages)
        ]
    views = pd.DataFrame(rows, columns=["user", "item", "timestamp", "event"])
    lists = recsys.fit(views, "blend").recommend(top=1).set_index("user")["item"]
    before_last = views.groupby("user").nth(-2).set_index("user")["item"]
    assert (lists == before_last[lists.index]).mean() > 0.7


def test_bought_together_puts_the_true_companion_above_the_best_seller():
    data = aggregate(GROCER.events)
    pairs = recsys.fit(data, "popular").bought_together(top=5)
    firsts = pairs[pairs["rank"] == 1].set_index("item")["other_item"][2:]
    companions = data.items.decode(GROCER.companion[data.items.codes(firsts.index)])
    assert (firsts == companions.to_pylist()).mean() > 0.95

    lines = frame(replace(GROCER.events, kind=GROCER.events.order))[["kind", "item"]]
    shared = lines.merge(lines, on="kind").value_counts(["item_x", "item_y"])
    assert (
        pairs["orders"].tolist()
        == shared[[*zip(pairs["item"], pairs["other_item"], strict=True)]].tolist()
    )
    assert (
        shared.unstack().drop("P000").apply(lambda row: row.drop(row.name).idxmax(), axis=1)
        == "P000"
    ).mean() > 0.5

    measured = evaluate_companions(data, k=10)
    assert measured.popularity_bias[0] < measured.popularity_bias[1] / 1.5


@pytest.mark.parametrize("n_orders", [2000, 6000], ids=["a busy account", "a bot"])
def test_one_users_many_orders_do_not_swamp_bought_together(n_orders):
    events, number = GROCER.events, np.arange(n_orders).repeat(2)
    people = frame(replace(events, kind=events.order)).rename(columns={"kind": "order_id"})
    people["timestamp"] = events.time
    first, second = people["item"].value_counts().index[[10, -1]]
    bot = pd.DataFrame({"user": "bot", "item": [first, second] * n_orders, "order_id": -1 - number})
    bot["timestamp"] = events.time.max() + number

    def best(*parts):
        pairs = recsys.fit(pd.concat(parts), "popular").bought_together(top=1)
        return pairs.set_index("item")["other_item"]

    before, after = best(people), best(people, bot)
    assert after[first] == before[first]
    assert (after == before).mean() > 0.97


def test_a_few_orders_and_a_huge_one_are_no_trouble():
    lines = [
        ("a", "x", 1),
        ("a", "y", 1),
        ("b", "x", 2),
        *(("bot", f"i{n}", 3) for n in range(3000)),
    ]
    orders = pd.DataFrame(lines, columns=["user", "item", "order_id"])
    pairs = recsys.fit(orders, "popular").bought_together()
    assert pairs[["item", "other_item", "orders"]].to_numpy().tolist() == [
        ["x", "y", 1],
        ["y", "x", 1],
    ]
    assert recsys.fit(orders[["user", "item"]], "popular").bought_together().empty
