"""Several lists from one training, over several nights, in every destination."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from recsys.errors import SettingsError
from recsys.settings import Settings
from tests.flows.shop import RATINGS, computed

ONE = {"models": "ease", "top": 8}


def pairs(table):
    return set(zip(table["user"], table["item"], strict=True))


def test_named_lists_retrain_nothing_and_reach_every_destination(shop):
    places = {kind: shop.folder / kind for kind in ("csv", "jsonl", "neo4j", "sqlite")}
    usual = ONE | {"destinations": [{"kind": kind, "path": at} for kind, at in places.items()]}
    shop.run(**usual)
    blocked, pinned = shop.table("popular")["item"][:2]
    for name, item in (("blocked", blocked), ("pins", pinned)):
        (shop.folder / f"{name}.txt").write_text(f"{item}\n")
    rules = {"blocked_items": shop.folder / "blocked.txt", "exclude_categories": ["g0"]}
    lists = {
        "e-mail": {"top": 3, "pinned_items": shop.folder / "pins.txt", "exclude_categories": []},
        "garden": {"categories": ["g0", "g1", "g2"], "exclude_categories": ["g2"]},
    }
    outcome = shop.run(**usual, rules=rules, lists=lists)
    assert not [name for name in computed(outcome) if name.startswith(("train", "refit", "split"))]

    mail, garden = shop.table("lists/e-mail"), shop.table("lists/garden")
    assert list(mail) == list(shop.table())
    assert (mail["rank"].max(), garden["rank"].max()) == (3, 8)
    assert set(garden["category"]) == {"g1"}
    assert "g0" in set(mail["category"])
    assert blocked not in {*mail["item"], *garden["item"]}
    owners = set(RATINGS["user"][RATINGS["item"] == pinned])
    assert (
        set(mail["user"][(mail["rank"] == 1) & (mail["item"] == pinned)])
        == set(RATINGS["user"]) - owners
    )
    assert (
        "pinned"
        in shop.call("recommend", min(set(RATINGS["user"]) - owners), "--list", "e-mail").stdout
    )

    def loaded(table):
        with closing(sqlite3.connect(places["sqlite"])) as database:
            return pd.read_sql(f'SELECT * FROM "{table}"', database)

    assert pairs(loaded("list_e-mail")) == pairs(mail)
    assert pairs(pd.read_csv(places["csv"] / "current/lists/e-mail.csv")) == pairs(mail)
    assert pairs(pd.read_json(places["jsonl"] / "current/lists/garden.jsonl", lines=True)) == pairs(
        garden
    )
    assert pd.read_csv(places["neo4j"] / "current/listed.csv")["list"].value_counts().to_dict() == {
        "e-mail": len(mail),
        "garden": len(garden),
    }

    # A list that is removed leaves no stale rows. Going back to it keeps to today's blocks.
    (shop.folder / "blocked.txt").write_text(f"{blocked}\n{pinned}\n")
    shop.refresh(**usual, rules=rules, lists={"garden": lists["garden"]})
    assert loaded("list_e-mail").empty
    assert not (places["csv"] / "current/lists/e-mail.csv").exists()
    shop.call("rollback")
    assert len(loaded("list_e-mail")) == len(mail)
    assert pinned not in set(loaded("list_e-mail")["item"])

    shop.refresh(**usual, rules=rules, lists={"Garden": lists["garden"]})
    assert pairs(loaded("list_Garden")) == pairs(shop.table("lists/Garden"))


def test_an_email_leaves_out_its_last_releases_and_what_was_sent(shop):
    sent = shop.folder / "sent.csv"
    sent.write_text("user,item\n")
    lists = {"email": {"top": 4, "exclude_recent": 2, "exclude_pairs": sent}}
    usual = ONE | {"lists": lists, "publish": {"keep_releases": 1}}
    shop.run(**usual)
    weeks, main = [pairs(shop.table("lists/email"))], pairs(shop.table())
    for _ in range(3):
        shop.refresh(**usual)
        weeks.append(pairs(shop.table("lists/email")))
        assert not weeks[-1] & set.union(*weeks[-3:-1])
    assert weeks[3] == weeks[0]
    assert pairs(shop.table()) == main

    pd.DataFrame(sorted(weeks[1])).to_csv(sent, header=["customer", "sku"], index=False)
    shop.refresh(**usual)
    assert len(now := pairs(shop.table("lists/email"))) > 0.95 * len(weeks[1])
    assert not now & weeks[1]


def test_neither_a_sold_out_list_nor_a_damaged_one_stops_the_night(shop):
    stock, catalogue = shop.folder / "stock.csv", pd.read_csv(shop.items)
    catalogue["item"][catalogue["genre"] != "g1"].to_csv(stock, index=False)
    lists = {"garden": {"categories": ["g1"]}, "email": {"exclude_recent": 1}}
    usual = ONE | {"rules": {"allowed_items": stock}, "lists": lists}
    shop.run(**usual)
    assert shop.table("lists/garden").empty
    first = pairs(shop.table("lists/email"))
    shop.refresh(**usual)
    (shop.current / "lists/email.parquet").write_bytes(b"damaged")
    shop.run(**usual)
    assert (again := pairs(shop.table("lists/email")))
    assert not again & first

    (wrong := shop.folder / "wrong.csv").write_text("item\nno-such-1\n")
    with pytest.raises(SettingsError, match=r"lists\.own: the rules allow no item"):
        shop.refresh(**usual | {"lists": {"own": {"allowed_items": wrong}}})


def test_a_sale_may_end_but_an_excluded_category_may_not_be_renamed(shop):
    catalogue = pd.read_csv(shop.items)
    rules = {"boost": {"g1": 2}, "exclude_categories": ["g0"]}
    usual = ONE | {"rules": rules, "lists": {"sale": {"categories": ["g1"]}}}
    shop.run(**usual)
    catalogue.replace({"g0": "renamed"}).to_csv(shop.items, index=False)
    with pytest.raises(SettingsError, match="no item has the category 'g0'"):
        shop.refresh(**usual)
    catalogue.replace({"g0": "g2", "g1": "g3"}).to_csv(shop.items, index=False)
    assert shop.refresh(**usual).new_release and shop.table("lists/sale").empty
    with pytest.raises(SettingsError, match="'g7' is no known item or category"):
        shop.refresh(**ONE, rules={"boost": {"g7": 2}})


@pytest.mark.parametrize("more", [{}, {"min_predicted": 3.5}])
def test_the_main_list_starts_again_once_it_has_shown_everything(shop, more):
    usual = ONE | {"top": 100, "rules": {"exclude_recent": 1} | more}
    shop.run(**usual)
    first = pairs(shop.table())
    shop.refresh(**usual)
    assert len(pairs(shop.table()) & first) > 0.9 * len(first)


def test_a_refresh_gives_a_new_product_its_place_and_neighbours(shop):
    usual = ONE | {"rules": {"new_item_slots": 1}}
    shop.run(**usual)
    with shop.items.open("a") as catalogue:
        catalogue.write("fresh-1,A new book,g1\nfresh-2,Another,g2\n")
    shop.refresh(**usual)
    new = shop.table().query("source == 'new'")
    assert (len(new), set(new["item"])) == (RATINGS["user"].nunique(), {"fresh-1", "fresh-2"})
    assert {"fresh-1", "fresh-2"} <= set(shop.table("similar_items")["item"])
    shop.call("audience", "fresh-1", "--top", 7, "--output", "tell.csv")
    assert pd.read_csv(shop.folder / "tell.csv")["rank"].tolist() == [1, 2, 3, 4, 5, 6, 7]


def test_variants_are_published_with_their_products(shop):
    catalogue = pd.read_csv(shop.items)
    catalogue["parent_sku"] = catalogue["item"].map({"I001": "I000", "I002": "I000"})
    catalogue.to_csv(shop.items, index=False)
    shop.run(**ONE, destinations=[{"kind": "csv", "path": shop.folder / "out"}])
    expected = {"variant": ["I001", "I002"], "item": ["I000", "I000"]}
    assert shop.table("variants").to_dict("list") == expected
    assert pd.read_csv(shop.folder / "out/current/variants.csv").to_dict("list") == expected


def test_a_lists_files_are_found_beside_the_settings_and_its_name_must_suit_a_file(tmp_path):
    (config := tmp_path / "shop.toml").write_text(
        '[lists.email]\nexclude_pairs = "sent.csv"\nboost = {Sale = 2}'
    )
    settings = Settings.load(config)
    assert settings.rule_sources("email") == {"exclude_pairs": str(tmp_path / "sent.csv")}
    assert Settings.parse(settings.as_published(), "").list_rules("email") == settings.list_rules()
    with pytest.raises(SettingsError, match="up to 40 letters"):
        Settings.parse({"lists": {"../email": {}}}, "")
