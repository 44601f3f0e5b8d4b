"""Each publisher's layout, with invented values."""
# ruff: noqa: E501 (headers are long)

import json
import re
from pathlib import Path

import pytest

import recsys
from recsys.errors import InputError, SettingsError
from recsys.reading.attributes import read_catalogue
from recsys.reading.ids import read_item_list
from recsys.reading.presets import built_in, own_preset
from recsys.reading.questions import Questions
from recsys.reading.settings import InputSettings
from tests.reading.forms import events, read, rows, write

NEW = """Title,URL handle,Published on online store,Status,SKU,Option1 value,Inventory tracker,Inventory quantity,Continue selling when out of stock
Tee,tee,TRUE,Active,T-S,S,shopify,0,DENY
,tee,,,T-M,M,shopify,5,DENY
Secret,secret,FALSE,Draft,S-S,S,shopify,5,DENY
,secret,,,S-M,M,shopify,5,DENY
Ebook,ebook,TRUE,Active,E-1,Default Title,,0,DENY
Preorder,pre,TRUE,Active,P-1,Default Title,shopify,0,CONTINUE
Till,pos,FALSE,Active,BAG,Default Title,shopify,5,DENY
Gone,gone,TRUE,Active,G-1,Default Title,shopify,0,DENY
,gone,,,,,,,
Mug,mug,TRUE,Active,,Default Title,shopify,2,DENY
Cap,cap,TRUE,Active,,Red,shopify,0,DENY
,cap,,,,Blue,shopify,1,DENY
"""
OLD = (
    "Title,Handle,Published,Status,Variant SKU,Option1 Value,Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy\n"
    + NEW.split("\n", 1)[1]
)
WOO = """ID,SKU,Name,Published,Visibility in catalog,In stock?,Stock,Categories,Parent
10,,Hoodie,0,visible,1,,Clothing,
11,H-R,Hoodie - Red,1,visible,1,parent,,id:10
13,CAP,Cap,1,hidden,1,,Hats,
14,MUG,Mug,1,visible,backorder,0,"Home > Cups\\, mugs, Sale",
15,PEN,Pen,'-1,visible,1,,Office,
16,INK,Ink,2,visible,1,,Office,
17,PAD,Pad,1,catalog,0,0,Office,
"""


def allowed(path, **settings):
    return read_item_list([path], "allow", InputSettings(**settings)).to_pylist()


def on_sale(path, **settings):
    catalogue = read_catalogue([path], InputSettings(**settings)).folded()
    return set(catalogue.table["id"].filter(~catalogue.unpublished()).to_pylist())


@pytest.mark.parametrize("name", built_in())
def test_each_preset_is_valid_and_cites_its_publisher(name):
    assert own_preset(built_in()[name])["described_at"]


def test_no_python_file_names_a_publisher():
    root = Path(recsys.__file__).parents[1]
    files = [path for name in ("recsys", "tasks", "flows") for path in (root / name).rglob("*.py")]
    named = re.compile("shopify|woocommerce|yelp|amazon|recbole|movielens", re.I)
    assert [path.name for path in files if named.search(path.read_text())] == []


@pytest.mark.parametrize("text", [NEW, OLD])
def test_shopify_s_products_as_catalogue_and_as_stock(tmp_path, text):
    path = write(tmp_path, text)
    assert on_sale(path) == {"tee", "ebook", "pre", "gone", "mug", "cap"}
    assert allowed(path) == ["T-M", "E-1", "P-1", "Mug", "Cap - Blue"]


def test_shopify_s_products_with_no_sku_meet_their_orders(tmp_path):
    lines = ["paid,Mug,", ",Cap - Red,", ",Tee - S,T-S", ",Tip,", ",Gift wrap,"]
    text = "Name,Email,Financial Status,Lineitem name,Lineitem sku\n"
    text += "".join(f"#1,a@x.org,{line}\n" for line in lines) + "#2,b@x.org,expired,Mug,\n"
    catalogue = read_catalogue([write(tmp_path, NEW, "products.csv")], InputSettings())
    found = rows(read(write(tmp_path, text), catalogue=catalogue), "item", "count")
    assert found == [("cap", 1), ("mug", 1), ("tee", 1), ("mug", 0)]


@pytest.mark.parametrize(
    "text",
    [
        "Handle,Title,Option1 Name,SKU,HS Code,COO,Shop,Warehouse\ntee,Tee,Size,T,6109,,0,5\ncap,Cap,Size,C,6505,,0,not stocked\n",
        "Handle,Title,SKU,Location,Incoming,Available,On hand\ntee,Tee,T,Shop,0,0,0\ntee,Tee,T,Depot,0,2,2\ncap,Cap,C,Shop,9,0,1\n",
        "Handle,SKU,Location,Available (not editable),On hand (current),On hand (new)\ntee,T,Shop,1,1,\ncap,C,Shop,not stocked,not stocked,\n",
    ],
)
def test_each_of_shopify_s_inventory_exports(tmp_path, text):
    assert allowed(write(tmp_path, text)) == ["T"]


def test_products_with_no_quantities_hold_no_stock(tmp_path):
    path = write(tmp_path, "Handle,Variant SKU,Variant Inventory Tracker\ntee,T,shopify\n")
    with pytest.raises(Questions, match=r"holds no stock.*input\.stock\.quantity = \[\]"):
        allowed(path)
    assert allowed(path, stock={"quantity": []}) == ["T"]


def test_woocommerce_s_products(tmp_path):
    path, how = write(tmp_path, WOO), {"catalogue": {"id": "SKU"}}
    assert (on_sale(path, **how), allowed(path, **how)) == ({"MUG", "PAD"}, ["MUG"])
    assert allowed(path, catalogue={"id": "ID"}) == ["14"]
    found = {
        row["id"]: row for row in read_catalogue([path], InputSettings(**how)).table.to_pylist()
    }
    assert (found["H-R"]["parent"], found["10"]["title"]) == ("10", "Hoodie")
    assert found["MUG"]["categories"] == ["Home", "Cups, mugs", "Sale"]


def test_woocommerce_s_failed_orders_are_no_purchases(tmp_path):
    path = write(tmp_path, "user,item,status\nu,a,wc-failed\nu,b,wc-on-hold\n")
    assert rows(read(path), "count") == [(0,), (1,)]


def test_yelp_s_closed_businesses_are_not_on_sale(tmp_path):
    records = ({"business_id": f"b{n}", "name": "Inn", "is_open": n} for n in (0, 1))
    assert on_sale(write(tmp_path, "\n".join(map(json.dumps, records)))) == {"b1"}


def test_google_analytics_events(tmp_path):
    def event(name, user, *items):
        nested = [{"item_id": one, "item_name": one.title(), "quantity": "2"} for one in items]
        own = {"event_date": "19700102", "event_timestamp": "1715594400000000", "event_name": name}
        return json.dumps(own | {"user_id": user, "user_pseudo_id": "77.1", "items": nested})

    lines = [
        event("page_view", None),
        event("view_item_list", None, "a"),
        event("view_cart", "u", "a"),
        event("purchase", "u", "a", "b"),
    ]
    assert events(read(write(tmp_path, "\n".join(lines))), "user", "item", "kind", "timestamp") == [
        ("77.1", "a", "impression", 1715594400),
        ("u", "a", "purchase", 1715594400),
        ("u", "b", "purchase", 1715594400),
    ]


def test_personalize_s_interactions(tmp_path):
    text = "USER_ID,ITEM_ID,EVENT_TYPE,EVENT_VALUE,TIMESTAMP,IMPRESSION\n1,7,click,,1586731606,7|8\n1,8,watch,0.75,1586731607,8|9\n"
    assert events(read(write(tmp_path, text)), "kind", "rating") == [
        ("view", None),
        ("purchase", None),
    ]


def test_recbole_s_atomic_files(tmp_path):
    write(
        tmp_path / "shop",
        "user_id:token\titem_id:token\trating:float\ttimestamp:float\n1\t20\t4\t1700000000\n",
        "shop.inter",
    )
    path = write(
        tmp_path / "shop",
        "item_id:token\tmovie_title:token_seq\tgenre:token_seq\n20\tTop Hat\tComedy Musical\n",
        "shop.item",
    )
    data = recsys.read_ratings(tmp_path / "shop")
    assert (data.rating.tolist(), data.time.tolist()) == ([4], [1_700_000_000])
    (row,) = read_catalogue([path], InputSettings()).table.to_pylist()
    assert (row["title"], row["categories"]) == ("Top Hat", ["Comedy", "Musical"])


def test_a_user_can_write_a_preset(tmp_path):
    text = '[[events]]\nsignature = ["Kd"]\nuser = "Kd"\nitem = "Art"\nevent = "Was"\nevents = { view = ["gesehen"] }\n'
    preset, path = (
        write(tmp_path, text, "till.toml"),
        write(tmp_path, "Kasse 1\n\nKd;Art;Was\nk1;a1;gesehen\n"),
    )
    assert events(read(path, preset=str(preset)), "user", "item", "kind") == [("k1", "a1", "view")]
    with pytest.raises(InputError, match=r"input\.preset"):
        read(write(tmp_path, "user,item\nu,a\n"), preset="shopify")
    with pytest.raises(SettingsError, match=r"till\.toml.*did you mean 'user'"):
        read(path, preset=str(write(tmp_path, '[[events]]\nusr = "Kd"\n', "till.toml")))


@pytest.mark.parametrize(
    "text",
    [
        "sku,Current stock\na,3\nb,0\n",
        "sku,stock\na,In stock\nb,discontinued\n",
        "sku,status\na,active\nb,discontinued\n",
        "sku,sold_out\na,0\nb,1\n",
    ],
)
def test_stock_under_its_usual_names_and_words(tmp_path, text):
    assert allowed(write(tmp_path, text)) == ["a"]


@pytest.mark.parametrize(
    "text",
    [
        "sku,Bestand\na,3\nb,0\n",
        "sku,stock\na,3\nb,ask us\n",
        "sku,lieferbar\na,ja\nb,nein\n",
        "sku,name,Zustand\na,Mug,vorrätig\nb,Jug,ausverkauft\n",
        "sku,qty_rome,qty_oslo\na,0,1\nb,0,0\n",
    ],
)
def test_doubtful_stock_is_a_question_whose_first_answer_is_right(tmp_path, text):
    with pytest.raises(Questions) as error:
        allowed(path := write(tmp_path, text))
    (question,) = error.value.questions
    assert [allowed(path, stock=answer) for answer in question.answers][::-1] == [["a", "b"]] * (
        len(question.answers) - 1
    ) + [["a"]]


@pytest.mark.parametrize("text", ["id,Zustand\n1,aktiv\n2,Entwurf\n", "id,actif\n1,oui\n2,non\n"])
def test_a_status_in_another_language_is_a_question_whose_first_answer_is_right(tmp_path, text):
    with pytest.raises(Questions) as error:
        on_sale(path := write(tmp_path, text))
    assert on_sale(path, catalogue=error.value.questions[0].answers[0]) == {"1"}


@pytest.mark.parametrize(
    "text", ["id,status\n1,active\n2,Entwurf\n", "id,parent_id\n1,2\n2,1\n3,1\n"]
)
def test_a_catalogue_s_unknown_status_or_doubtful_parent_is_a_question(tmp_path, text):
    with pytest.raises(Questions) as error:
        on_sale(path := write(tmp_path, text))
    for answer in error.value.questions[0].answers:
        assert "1" in on_sale(path, catalogue=answer)
