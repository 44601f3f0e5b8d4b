"""The service's answers are the tables' and the library's."""

import shutil
from functools import cache

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from tests.flows.service.conftest import BOOKS, CLICKS, ITEMS, PINNED, SOLD_OUT
from tests.flows.shop import WORLD
from tests.manual import shell_example

FIELDS = ["item", "title", "score", "source", "because"]
GENRE = {item: f"g{genre}" for item, genre in zip(ITEMS, WORLD.genre, strict=True)}

library = cache(recsys.load)
users = st.sampled_from([*BOOKS["user"].unique(), "a stranger"])
names = st.sampled_from([None, "email"])


def some(items, least=0, most=5):
    return st.lists(st.sampled_from(items), min_size=least, max_size=most, unique=True)


def rows(frame, fields=FIELDS):
    frame = frame[fields].astype(object)
    return frame.where(frame.notna(), None).to_dict("records")


def close_to(expected):
    return [row | {"score": pytest.approx(row["score"], abs=1e-4)} for row in expected]


def items_of(answer):
    return answer.raise_for_status().json()["items"]


def get(service, path, **asked):
    given = {key: value for key, value in asked.items() if value is not None}
    return items_of(service.api.get(path, params=given))


def post(service, **asked):
    return items_of(service.api.post("/recommendations", json=asked))


@given(user=users, top=st.none() | st.integers(1, 4), name=names)
def test_a_stored_list_is_the_tables_and_the_librarys(books, user, top, name):
    answer = get(books, "/recommendations", user=user, top=top, list=name)
    table = books.shop.table(f"lists/{name}" if name else "recommendations")
    if user in set(table["user"]):
        assert answer == rows(table[table["user"] == user].head(top or 10))
    made = library(books.shop.workspace).recommend([user], 4 if name else 10, list=name)
    assert answer == close_to(rows(made.head(top or 10)))
    assert answer == post(books, user=user, top=top, list=name)


@given(
    user=users,
    name=names,
    top=st.integers(10, 30),
    category=some(["g0", "G1", "g2"], most=2),
    exclude=some(ITEMS),
)
def test_a_narrowed_list_is_the_librarys(books, user, name, top, category, exclude):
    asked = {"user": user, "list": name, "top": top, "category": category, "exclude": exclude}
    answer = get(books, "/recommendations", **asked)
    rules = {"categories": category, "blocked_items": exclude or None}
    made = library(books.shop.workspace).recommend([user], top, list=name, rules=rules)
    assert answer == close_to(rows(made)) == post(books, **asked)
    listed = {row["item"] for row in answer}
    assert not listed & {*exclude, *SOLD_OUT}
    assert not category or {GENRE[item] for item in listed} <= set(map(str.lower, category))


def test_a_category_that_is_asked_for_is_not_capped(books):
    listed = get(books, "/recommendations", category="g1", top=8)
    assert [GENRE[row["item"]] for row in listed] == ["g1"] * 8


@given(user=users, candidates=some(ITEMS, 10, 30))
def test_candidates_alone_are_listed_and_only_within_the_rules(books, user, candidates):
    answer = post(books, user=user, candidates=[*candidates, "no such item"])
    made = library(books.shop.workspace).recommend([user], candidates=candidates)
    assert answer == close_to(rows(made))
    open_ones = set(candidates) - set(SOLD_OUT) - set(BOOKS["item"][BOOKS["user"] == user])
    assert {row["item"] for row in answer} <= open_ones
    assert len(answer) == pd.Series([*map(GENRE.get, open_ones)]).value_counts().clip(upper=4).sum()


@given(user=users, cart=some(ITEMS, 1))
def test_a_cart_is_folded_in_as_if_the_export_had_it(books, user, cart):
    own, model = BOOKS[BOOKS["user"] == user], library(books.shop.workspace)
    added = pd.DataFrame({"user": user, "item": cart, "timestamp": BOOKS["timestamp"].max()})
    answer = post(books, user=user, items=[*cart, "no such item"])
    assert not {row["item"] for row in answer} & set(cart)
    if not set(cart) & set(own["item"]):  # the reader would count such a purchase another way
        assert answer == close_to(rows(model.recommend_for(pd.concat([own, added]), 10)))
    assert post(books, items=cart) == close_to(rows(model.recommend_for(dict.fromkeys(cart), 10)))


@settings(max_examples=15)
@given(user=st.sampled_from(sorted({*CLICKS["user"]})), cart=some(sorted({*CLICKS["item"]}), 1))
def test_a_cart_joins_a_log_of_events_and_is_left_out_where_repeats_are_not(clicks, user, cart):
    now = {"timestamp": CLICKS["timestamp"].max(), "kind": "purchase", "order": "one more"}
    events = pd.concat([CLICKS[CLICKS["user"] == user], pd.DataFrame({"item": cart} | now)])
    made = library(clicks.shop.workspace).recommend_for(
        events.assign(user=user), 10, rules={"blocked_items": cart}
    )
    assert post(clicks, user=user, items=cart) == close_to(rows(made))


def test_a_control_user_stays_one_whatever_is_asked(clicks):
    user, item = clicks.shop.table().query("source == 'control'")[["user", "item"]].iloc[0]
    for asked in ({}, {"items": [item]}, {"candidates": [item]}):
        assert {row["source"] for row in post(clicks, user=user, **asked)} == {"control"}
    assert "control group" in clicks.api.get("/explorer/customer", params={"id": user}).text


def test_a_cart_steers_the_list_and_a_named_list_keeps_its_rules(books):
    cart = [item for item in ITEMS if GENRE[item] == "g2"][:6]
    assert {GENRE[row["item"]] for row in post(books, items=cart)[:3]} == {"g2"}
    assert post(books, items=cart, list="email")[0]["item"] == PINNED
    listed = {row["item"] for row in post(books, user="U001", items=cart, list="email", top=12)}
    assert listed and not listed & set(ITEMS[:50])


@pytest.mark.parametrize(
    ("path", "name", "column"),
    [
        ("/similar", "similar_items", "similar_item"),
        ("/bought-together", "bought_together", "other_item"),
    ],
)
def test_each_items_neighbours_are_the_tables(clicks, path, name, column):
    table = clicks.shop.table(name)
    assert table["item"].nunique() > 10
    for item, own in table.groupby("item"):
        answer = [
            (row["item"], row["score"], row["because"]) for row in get(clicks, path, item=item)
        ]
        assert answer == list(zip(own[column], own["score"], own["item"], strict=True))


def test_what_a_user_may_buy_again_is_the_tables(clicks):
    table = clicks.shop.table("buy_again").astype({"user": str})
    user = table["user"].value_counts().idxmax()
    own = list(table.loc[table["user"] == user, "item"])
    assert [row["item"] for row in get(clicks, "/buy-again", user=user)] == own
    assert [row["item"] for row in get(clicks, "/buy-again", user=user, top=1)] == own[:1] != own
    assert get(clicks, "/buy-again", user="a stranger") == []


def test_more_similar_items_than_were_published_are_the_librarys(books):
    made = library(books.shop.workspace).similar(ITEMS[3], 15)
    answer = get(books, "/similar", item=ITEMS[3], top=15)
    assert [row["item"] for row in answer] == list(made["similar_item"]) and len(answer) == 15


def test_what_is_unknown_gets_the_best_fallback(books):
    popular = rows(books.shop.table("popular"), ["item", "title", "score"])
    popular = [row | {"source": "popular", "because": None} for row in popular]
    assert get(books, "/recommendations") == popular
    assert post(books, user=404, items=["nothing", 7]) == popular
    assert get(books, "/similar", item="Plain book") == popular  # a title is no id
    assert get(books, "/bought-together", item="") == popular
    assert get(books, "/bought-together", item=ITEMS[3]) == get(books, "/similar", item=ITEMS[3])
    assert post(books, category="no such category") == post(books, candidates=[]) == []


def test_the_manuals_requests_work(books):
    if not shutil.which("curl"):
        pytest.skip("curl is not on PATH")
    script = shell_example("api.md", "curl").replace("http://127.0.0.1:8000", books.url)
    assert books.shop.script(f"export no_proxy='*'\n{script}").stdout.count('"source"') == 10
