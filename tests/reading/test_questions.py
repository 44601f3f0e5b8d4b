"""A column that could change the meaning is used or asked about, and every answer works."""

import gzip
import json
import tomllib

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.errors import InputError
from recsys.reading.formats import streams
from recsys.reading.questions import Questions
from tests.reading.forms import events, read, rows, write

PAIRS = [(f"u{row % 6}", f"p{row % 11}") for row in range(24)]


def table(folder, **columns):
    """The pairs, and more columns, whose values go round."""
    more = {name: [some[row % len(some)] for row in range(24)] for name, some in columns.items()}
    frame = pd.DataFrame(PAIRS, columns=["customer", "item"]).assign(**more)
    return write(folder, frame.to_csv(index=False))


def asked(*sources, **given):
    with pytest.raises(Questions) as error:
        read(*sources, **given)
    return error.value.questions


def as_printed(question):
    """The settings in a question's own words, for each of its answers."""
    ways = str(question).rpartition("et `input")[2].removesuffix(".").split(", or ")
    texts = [f"`input{ways[0]}", *ways[1:]]
    return [tomllib.loads(one.replace("` and `", "\n").strip("`"))["input"] for one in texts]


@pytest.mark.parametrize(
    ("columns", "likeliest"),
    [
        (
            {"clicked": [0, 1, 0]},
            {"event": "clicked", "events": {"purchase": ["1"], "impression": ["0"]}},
        ),
        ({"is_test": ["false", "true", "false"]}, {"drop": {"is_test": ["true"]}}),
        ({"zz": ["Y", "N"]}, {"ignore": ["zz"]}),
        ({"pageviews": [2, 7, 3]}, {"count": "pageviews"}),
        ({"Bewertung": [1, 4, 5]}, {"rating": "Bewertung"}),
        ({"order_id": [1, 2], "score": [1, 2, 9]}, {"ignore": ["score"]}),
        ({"parent_id": ["c1", "c2"]}, {"parent": ""}),
        ({"account_id": ["a", "b"]}, {"user": "customer"}),
        ({"type": ["single", "return"]}, {"ignore": ["type"]}),
        ({"time": [35, 1200, 7]}, {"timestamp": "", "ignore": ["time"]}),
        ({"wann": ["2024-05-13", "2024-05-14"]}, {"timestamp": "wann"}),
        ({"status": ["paid", "paid", "Zurück"]}, {"statuses": {"completed": ["Zurück"]}}),
        ({"behavior": ["buy", "add_to_cart_web"]}, {"events": {"cart": ["add_to_cart_web"]}}),
        ({"what_happened": ["view", "purchase"]}, {"event": "what_happened"}),
        ({"Zustand": ["fine", "fine", "cancelled"]}, {"returned": {"Zustand": ["cancelled"]}}),
        ({"rating": [1, 1, 2, 3, 900, 90_000]}, {"rating": "", "count": "rating"}),
        ({"feedback": ["gut", "mies"]}, {"ignore": ["feedback"]}),
        ({"number_of_plays": [1, 4]}, {"count": "number_of_plays"}),
        ({"return_date": ["", "", "2024-04-02"]}, {"keep": {"return_date": [""]}}),
        ({"cancel_reason": ["", "", "fraud", "stock"]}, {"keep": {"cancel_reason": [""]}}),
        ({"qty_refunded": [0, 0, 2]}, {"keep": {"qty_refunded": ["", "0"]}}),
        ({"event_type_id": [1, 1, 2, 4]}, {"ignore": ["event_type_id"]}),
        ({"order_status_code": ["C", "C", "X"]}, {"ignore": ["order_status_code"]}),
        ({"state": ["complete", "complete", "fraud"]}, {"ignore": ["state"]}),
        ({"document": ["Invoice", "Invoice", "Credit Note"]}, {"event": "document"}),
        ({"type": ["return"]}, {"returned": {}}),
        ({"unit_price": [4.5, 3, -4.5]}, {"refunds": "unit_price"}),
        ({"qty": [1], "Betrag": ["4,50 €", "-4,50 €", "1,00 €"]}, {"refunds": "Betrag"}),
        ({"timestamp": [240131, 240215]}, {"date_format": "%y%m%d"}),
        ({"date": [202401, 202412]}, {"date_format": "%Y%m"}),
        ({"year": [2023, 2024], "month": [1, 12, 3]}, {"timestamp": "period"}),
        ({"geklickt": ["ja", "nein"]}, {"ignore": ["geklickt"]}),
        ({"date": ["01/02/2024"]}, {"date_order": "day-first"}),
        (
            {"Belegart": ["Kauf", "Kauf", "Rückgabe"]},
            {"event": "Belegart", "events": {"purchase": ["Kauf"], "return": ["Rückgabe"]}},
        ),
        (
            {"行为": ["浏览", "购买"]},
            {"event": "行为", "events": {"view": ["浏览"], "purchase": ["购买"]}},
        ),
        ({"état": ["payée", "payée", "annulée"]}, {"returned": {"état": ["annulée"]}}),
        ({"status": ["paid", "paid", "storniert"]}, {"statuses": {"cancelled": ["storniert"]}}),
    ],
)
def test_a_doubt_is_one_question_and_each_answer_settles_it(tmp_path, columns, likeliest):
    path = table(tmp_path, **columns)
    (question,) = asked(path)
    answers = as_printed(question)
    assert answers[0] == likeliest
    for answer in answers:
        assert len(read(path, **answer).data)


def test_all_questions_come_at_once_even_on_values_that_come_late(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "HEAD_BYTES", 200)
    text = "user,item,clicked,wann,status\n" + "u,a,0,2024-05-13,paid\nv,b,1,2024-05-13,paid\n" * 50
    questions = asked(write(tmp_path, text + "w,c,1,2024-05-13,verloren\n"))
    assert len(questions) == 3
    assert "'verloren'" in str(Questions(questions))


def test_an_unknown_value_after_the_first_rows_stops_the_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "HEAD_BYTES", 200)
    path = write(tmp_path, "user,item,event\n" + "u,a,view\n" * 100 + "u,a,share\nu,,login\n")
    (question,) = asked(path)
    assert question.answers[0] == {"events": {"view": ["share"]}}
    assert len(read(path, events={"ignore": "share"}).events) == 100
    assert len(read(path, drop={"event": "share"}).events) == 100


@pytest.mark.parametrize("words", [("purchase", "refund"), ("bezahlt", "storniert")])
def test_a_word_that_matters_is_asked_about_however_late_it_comes(tmp_path, monkeypatch, words):
    monkeypatch.setattr(streams, "HEAD_BYTES", 200)
    text = "user,item,zz\n" + f"u,a,{words[0]}\n" * 100 + f"u,a,{words[1]}\n"
    assert "'zz' may" in asked(write(tmp_path, text))[0].text


def test_steps_in_an_unknown_language_show_by_what_they_follow(tmp_path):
    bought = [(user, item, "osto") for user, item in PAIRS]
    sent_back = [(user, item, "palautus") for user, item in PAIRS[:4]]
    (question,) = asked(pd.DataFrame(bought + sent_back, columns=["user", "item", "laji"]))
    assert "'laji' may say what kind" in question.text

    shops = [(*pair, shop) for pair in PAIRS for shop in ("kauppa", "verkko", "verkko")]
    assert len(read(pd.DataFrame(shops, columns=["user", "item", "kanava"])).data) == 24


def test_an_answer_for_one_of_several_files_applies_to_it_alone(tmp_path):
    parts = [write(tmp_path, "kunde,item\nk,a\n", f"day-{day}.csv") for day in (1, 2)]
    sources = *parts, write(tmp_path, "user,item\nu,a\n")
    (question,) = asked(*sources)
    (answer,) = as_printed(question)
    assert answer == {"sources": {"day-*.csv": {"user": "kunde"}}}
    assert rows(read(*sources, **answer), "user") == [("k",), ("u",)]


@pytest.mark.parametrize(
    "columns",
    [
        {"state": ["OK", "TX", "CA", "NY"]},
        {"qty": [1, 1, -1], "total": [4.5, 2.5, -4.5]},
        {"qty": [1], "discount_amount": [0, -0.5], "profit": [2.5, -1.5]},
        {"event_id": list(range(24))},
        {"Kanal": ["Laden", "Netz", "Netz"]},
        {"status": ["paid", "paid", "cancelled"], "cancel_reason": ["", "", "fraud"]},
    ],
)
def test_a_column_that_adds_nothing_is_no_question(tmp_path, columns):
    assert len(read(table(tmp_path, **columns)).data) == 24


@pytest.mark.parametrize(
    ("columns", "answer"),
    [
        ({"year": [2024], "month": [1, 11], "day": [31, 5]}, {}),
        ({"Order Day": [31.0, 5.0], "Order Month": ["Jan", "Nov"], "Order Year": [2024]}, {}),
        ({"Jahr": [24], "Monat": ["01", "11"], "Tag": [31, 5], "qty": [1]}, {}),
        ({"timestamp": [240131, 241105]}, {"date_format": "%y%m%d"}),
        ({"timestamp": [31012024, 5112024]}, {"date_format": "%d%m%Y"}),
        ({"timestamp": [20240131.0, 20241105.0]}, {}),
        ({"timestamp": [13124, 110524]}, {"date_format": "%m%d%y"}),
    ],
)
def test_a_date_may_be_in_several_columns_or_a_short_number(tmp_path, columns, answer):
    truth = events(read(table(tmp_path, date=["2024-01-31", "2024-11-05"])), "timestamp")
    path = table(tmp_path, **columns)
    assert not answer or answer in asked(path)[0].answers
    assert events(read(path, **answer), "timestamp") == truth


def test_impressions_are_no_clicks(tmp_path):
    path = table(tmp_path, clicked=[0, 1, 0])
    kinds = [kind for (kind,) in events(read(path, **asked(path)[0].answers[0]), "kind")]
    assert kinds == ["impression", "purchase", "impression"] * 8


@pytest.mark.parametrize("separator", "|;, ")
def test_several_items_in_a_cell_become_rows(tmp_path, separator):
    path = write(tmp_path, "user\titem\nu\t11|12|13\nv\t12|13\nw\t11\n".replace("|", separator))
    assert asked(path)[0].answers[0] == {"item_separator": separator}
    assert [item for (item,) in rows(read(path, item_separator=separator), "item")] == [
        "11",
        "12",
        "13",
        "12",
        "13",
        "11",
    ]


def test_titles_with_spaces_and_commas_are_single_items(tmp_path):
    path = write(tmp_path, 'user,item\nu,Top Gun\nu,"Matrix, The"\nv,"Birds, The"\nv,Top Hat\n')
    assert read(path).data.n_items == 4


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("71:\n" + "".join(f"{500 + n},{n % 5 + 1},2021-03-01\n" for n in range(30)), "block"),
        ("pears,oats,rye\nrye\nleeks,pears\noats,leeks,tea,pears\ntea\nrye,tea\n", "basket"),
        ("pears,oats,rye\nrye,,\noats,pears,\ntea,rye,pears\n", "basket"),
        (",Chess,Golf,Judo,Polo\nu1,4,,2,\nu2,,5,,3\nu3,1,,4,4\nu4,5,2,,\n", "matrix"),
        ("user,Chess,Golf,Judo\nu1,1,0,1\nu2,0,1,1\n", "matrix"),
        ("order_id,product_id\n70,p0\n71,p1\n", "file of orders"),
    ],
)
def test_a_table_of_another_shape_is_named_for_what_it_is(tmp_path, text, shape):
    (question,) = asked(write(tmp_path, text))
    assert shape in question.text
    assert not question.answers


NAMES = st.sampled_from(["flag", "x1", "outcome", "Merkmal", "info"])
DAYS = st.lists(
    st.dates().filter(lambda day: 1990 < day.year < 2030).map(str) | st.just("2020-02-03"),
    min_size=1,
    max_size=3,
)
EXTRAS = st.one_of(
    st.tuples(
        NAMES | st.sampled_from(["clicked", "label", "is_gift"]),
        st.sampled_from([[0, 1], ["no", "yes", "yes"], [True, False]]),
    ),
    st.tuples(
        NAMES | st.sampled_from(["created_at", "shipped_at", "signup_date", "time", "ts"]), DAYS
    ),
    st.tuples(
        NAMES | st.sampled_from(["status", "state", "type"]),
        st.sampled_from([["paid", "shipped"], ["A", "B"], ["red", "blue"]]),
    ),
    st.tuples(
        NAMES
        | st.sampled_from(
            ["account_id", "user_id", "product_id", "sku", "store_id", "parent_id", "email"]
        ),
        st.sampled_from([[7, 8, 9], ["x", "y", "z"]]),
    ),
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("extras")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    extra=EXTRAS,
    value=st.sampled_from([{}, {"rating": [1, 5, 3]}, {"quantity": [1, 2]}]),
    first=st.booleans(),
)
def test_an_extra_column_gives_the_truth_or_a_question(folder, extra, value, first):
    known = value | {"order_date": ["2024-05-13", "2024-05-20"]}
    truth = events(read(table(folder, **known)))
    name, values = extra
    columns = {name: values} | known if first else known | {name: values}
    try:
        assert events(read(table(folder, **columns))) == truth
    except Questions as error:
        assert repr(name) in str(error)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    name=NAMES | st.sampled_from(["status", "type", "action", "state"]),
    values=st.sampled_from(
        [
            [1, 0],
            ["true", "false"],
            ["paid", "cancelled"],
            ["purchase", "impression"],
            ["2024-05-13"],
            [3, 40],
        ]
    ),
)
def test_a_column_that_changes_the_meaning_is_never_left_out_in_silence(folder, name, values):
    plain = events(read(table(folder)))
    try:
        assert events(read(table(folder, **{name: values}))) != plain
    except Questions as error:
        assert repr(name) in str(error)


def test_a_flag_that_only_late_records_have_is_asked_about(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "HEAD_BYTES", 200)
    records = [{"user": "u", "item": "a"}] * 50 + [{"user": "u", "item": "b", "deleted": True}]
    assert "'deleted'" in asked(write(tmp_path, "\n".join(map(json.dumps, records))))[0].text


def test_a_flood_of_bad_rows_is_refused_without_reading_them_all(tmp_path):
    flood = gzip.compress(b'user,item\nu,a\nu,"open\n') + gzip.compress(b"x\n" * (1 << 20)) * 500
    with pytest.raises(InputError, match=r"of the first [\d,]{,9} lines cannot be read"):
        read(write(tmp_path, flood))
