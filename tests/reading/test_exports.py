"""Files in the forms that shops and publishers give them."""

import pytest

import recsys
from recsys.errors import InputError
from recsys.reading.formats import streams
from recsys.reading.ids import read_ids
from recsys.reading.writing import write_ratings
from recsys.sources.fetch import fetch
from tests.reading.forms import good_lines, read, rows, write
from tests.reading.test_attributes import catalogue
from tests.reading.test_questions import as_printed, asked

SHOPIFY_ORDERS = """Name,Email,Financial Status,Lineitem quantity,Lineitem sku
#1,ann@example.com,paid,2,tee
#1,ann@example.com,,1,hat
#1,ann@example.com,,1,bag
#2,bob@example.com,,1,bag
#2,bob@example.com,,1,cap
#2,bob@example.com,refunded,1,tee
#2,bob@example.com,,1,hat
"""


@pytest.mark.parametrize("chunk", [32, 1 << 20])
@pytest.mark.parametrize(
    "rules",
    [
        {"drop": {"Financial Status": "refunded", "item": "bag"}},
        {"keep": {"Financial Status": "paid"}, "drop": {"item": "bag"}},
    ],
)
def test_the_status_of_an_order_holds_for_all_its_lines(tmp_path, monkeypatch, chunk, rules):
    monkeypatch.setattr(streams, "CHUNK_BYTES", chunk)
    reading = read(write(tmp_path, SHOPIFY_ORDERS), **rules)
    assert rows(reading, "user", "item") == [("ann@example.com", "hat"), ("ann@example.com", "tee")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("user,item,Rating (1-5),Date (UTC)\nu,i,4,1970-01-02", (4, 86400, 1)),
        ("user,item,My Rating\nu,i,4", (4, None, 1)),
        ("user,item,is_recommended\nu,i,false", (0, None, 1)),
        ("Email (Billing),SKU,Quantity (- Refund)\nu,i,2", (None, None, 2)),
        ("customer,product,weight,price\nu,i,1200,3", (None, None, 1)),
        ("user,item,weight\nu,i,1200", (None, None, 1200)),
        ("user,item,year,month,day\nu,i,1970,1,2", (None, 86400, 1)),
    ],
)
def test_a_column_is_taken_for_what_its_name_means_in_that_table(tmp_path, text, expected):
    assert rows(read(write(tmp_path, text)), "rating", "timestamp", "count") == [expected]


def test_ratings_beside_quantities_do_not_pass_for_purchases(tmp_path):
    with pytest.raises(InputError, match=r"Product Rating.*input\.rating"):
        read(write(tmp_path, "user,item,qty,Product Rating\nu,a,1,5\nu,b,2,1\n"))


def test_minus_one_does_not_stretch_the_scale_unasked(tmp_path):
    path = write(tmp_path, "user,item,rating\n" + good_lines(40) + "v,a,-1\n" * 10)
    with pytest.raises(InputError, match="not_rated"):
        read(path)
    assert read(path, not_rated=-1).data.scale.low == 1
    assert read(path, scale=[-1, 5]).data.scale.low == -1


def test_ids_that_were_protected_from_a_spreadsheet_read_as_themselves(tmp_path):
    first = read(write(tmp_path, 'user,item\n+44 20,=x\n\'tis,"=""007"""\n'))
    assert rows(first, "user", "item") == [("'tis", "007"), ("+44 20", "=x")]
    write_ratings(first.data, tmp_path / "out.csv")
    assert "'=x" in (tmp_path / "out.csv").read_text()
    assert rows(read(tmp_path / "out.csv")) == rows(first)


def test_a_total_row_is_no_id(tmp_path):
    assert rows(read(write(tmp_path, "user,item,qty\nu,Total,2\nTotal,,2\n")), "item") == [
        ("Total",)
    ]
    stock = "sku,name,stock\na,Hat,3\nGrand Total,,3\n"
    assert [row["id"] for row in catalogue(tmp_path, stock)] == ["a"]
    assert read_ids([write(tmp_path, stock)], "item").to_pylist() == ["a"]
    assert len(catalogue(tmp_path, "sku,name\na,Hat\nTotal,Toothpaste\n")) == 2


@pytest.mark.parametrize("text", ['["007", 8]', '[\n "007",\n "8"\n]\n', "Variant SKU\n007\n8\n"])
def test_brackets_and_headers_are_no_part_of_a_list_of_ids(tmp_path, text):
    assert read_ids([write(tmp_path, text)], "item").to_pylist() == ["007", "8"]


def test_text_between_spaces_may_be_quoted(tmp_path):
    path = write(tmp_path, '"user" "item" "rating"\r\n"u" "Up" 4\r\n"u" "Top Gun" 3\r\n')
    assert rows(read(path), "item", "rating") == [("Top Gun", 3), ("Up", 4)]


def test_the_first_escaped_quote_may_come_late(tmp_path):
    plain = "".join(f'"{row}";"Emma"\n' for row in range(400))
    text = f'"ISBN";"Book-Title"\n{plain}"x";"Say \\"Hi\\"; go"\n"y";"Emma"\n'
    assert catalogue(tmp_path, text)[-2]["title"] == 'Say "Hi"; go'


def test_shopify_variants_belong_to_their_handle(tmp_path):
    text = "Handle,Title,Body (HTML),Variant SKU\ntee,Tee,<p>Soft</p>,'007\ntee,,,T-M\ntee,,,\n"
    found = catalogue(tmp_path, text)
    assert [(row["id"], row["parent"]) for row in found[:2]] == [("007", "tee"), ("T-M", "tee")]
    assert [(row["id"], row["title"], row["text"]) for row in found[2:]] == [("tee", "Tee", "Soft")]


@pytest.mark.parametrize(("column", "parent"), [("ID", "11"), ("SKU", "13")])
def test_a_parent_may_be_named_by_its_id_or_its_sku(tmp_path, column, parent):
    text = "ID,SKU,Name,Parent\n11,13,Hoodie,\n12,11,Small,id:11\n13,H-M,Medium,13\n"
    found = catalogue(tmp_path, text, catalogue={"id": column})
    assert [row["parent"] for row in found] == [None, parent, parent]
    text = "ID,SKU,Name,parent_id\n11,13,Hoodie,\n12,11,Small,11\n"
    assert catalogue(tmp_path, text, catalogue={"id": column})[1]["parent"] == parent


MANY = [f"Kind number {number}" for number in range(7)]


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["Bars, Pizza", "Pizza, Bars", "Pizza", ""], ["Bars", "Pizza"]),
        ([", ".join(MANY), *MANY], MANY),
        (["Clothing, Shoes & Jewelry", "Books"], ["Clothing, Shoes & Jewelry"]),
        (["[{'id': 1, 'name': 'Crime'}, {'id': 2, 'name': 'War'}]"], ["Crime", "War"]),
        (["", ""], None),
    ],
)
def test_commas_separate_categories_where_the_parts_are_shared(tmp_path, cells, first):
    text = "id,categories\n" + "".join(f'{row},"{cell}"\n' for row, cell in enumerate(cells))
    assert catalogue(tmp_path, text)[0]["categories"] == first


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("{}.csv", "orders_export_1 products_export_1 customers_export"),
        ("yelp_academic_dataset_{}.json", "review business user tip checkin"),
        ("{}.csv", "rating movie users tag link genome_scores"),
        ("{}.csv", "events items users category_tree item_properties_part1"),
    ],
)
def test_a_folder_is_sorted_into_ratings_catalogue_and_users(tmp_path, pattern, names):
    paths = [write(tmp_path / "export", "x", pattern.format(name)) for name in names.split()]
    for source in tmp_path / "export", paths[0]:
        found = fetch(str(source), tmp_path / "workspace/downloads")
        assert [found.ratings, found.items, found.user_info] == [(path,) for path in paths[:3]]


def test_a_table_that_was_saved_twice_is_not_counted_twice(tmp_path):
    for name in "orders.csv", "orders.xlsx":
        write(tmp_path / "export", "x", name)
    with pytest.raises(InputError, match="saved twice"):
        fetch(str(tmp_path / "export"), tmp_path / "workspace/downloads")


def test_the_column_numbers_that_pandas_writes_are_no_rating(tmp_path):
    path = tmp_path / "ratings.csv"
    path.write_text("0,1,2,3\n7,8,5,1500000000\n7,9,4,1500000001\n")
    assert recsys.read_ratings(path).users.ids.to_pylist() == ["7"]
    path.write_text("0,1,2\n7,8,5\n")
    with pytest.raises(InputError, match="numbering"):
        recsys.read_ratings(path)
    assert len(recsys.read_ratings(path, columns=["user", "item", "rating"])) == 2


@pytest.mark.parametrize("guest", ["NULL", "0", "-1", "Gast", "guest@shop.example", "(not set)"])
def test_guests_under_one_id_are_a_question_wherever_they_stand(tmp_path, monkeypatch, guest):
    monkeypatch.setattr(streams, "HEAD_BYTES", 200)
    path = write(tmp_path, "user,item,rating\n" + good_lines(40) + f"{guest},a,3\n" * 20)
    (question,) = asked(path, drop={"user": "u0"})
    assert [read(path, **answer).data.n_users for answer in as_printed(question)] == [40, 41]


def test_user_0_may_be_the_busiest_of_all(tmp_path):
    text = "user,item,rating\n" + good_lines(40) + "0,a,3\n" * 40 + "1,a,3\n" * 20
    assert read(write(tmp_path, text)).data.n_users == 42


def test_amazon_s_2023_reviews_meet_their_metadata_at_the_parent(tmp_path):
    review = {"rating": 4.0, "title": "Fine", "asin": "B2", "parent_asin": "B1", "user_id": "A"}
    reviews = write(tmp_path, f"{review}\n{review | {'asin': 'B3', 'rating': 5.0}}", "Toys.jsonl")
    meta = {"main_category": "Toys", "title": "Kite", "categories": [], "parent_asin": "B1"}
    assert rows(read(reviews), "item", "rating") == [("B1", 5)]
    assert rows(read(reviews, fold_variants=False), "item") == [("B2",), ("B3",)]
    (row,) = catalogue(tmp_path, str(meta))
    assert (row["id"], row["title"], row["categories"]) == ("B1", "Kite", ["Toys"])
