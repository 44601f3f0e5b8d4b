"""What was sent back or cancelled has the count 0: it was seen, and not bought."""

import pytest

from recsys.errors import InputError
from recsys.reading.formats import streams
from recsys.reading.pairs import read_pairs
from recsys.reading.settings import InputSettings
from recsys.reading.writing import write_ratings
from tests.reading.forms import read, rows, write
from tests.reading.test_exports import SHOPIFY_ORDERS


def counts(*sources, **settings):
    return dict(rows(read(*sources, **settings), "item", "count"))


def test_a_negative_quantity_nets_out_and_leaves_the_item_seen(tmp_path):
    amounts = {"all": [-2, 2], "part": [3, -1], "older": [-1], "kg": [0.1, 0.2, -0.3], "none": [0]}
    lines = "".join(f"u,{item},{one}\n" for item, some in amounts.items() for one in some)
    path = write(tmp_path, "user,item,qty\n" + lines)
    assert counts(path) == {"all": 0, "part": 2, "older": 0, "kg": 0}


@pytest.mark.parametrize("refund", ["(2)", "2-", "\N{MINUS SIGN}2"])
def test_a_refund_may_be_written_as_in_accounts(tmp_path, refund):
    assert counts(write(tmp_path, f"user,item,qty\nu,a,5\nu,a,{refund}\n")) == {"a": 3}


def test_a_rating_outlasts_a_return(tmp_path):
    path = write(tmp_path, "user,item,rating,qty\nu,a,4,1\nu,a,,-1\n")
    assert rows(read(path), "rating", "count") == [(4, 1)]


@pytest.mark.parametrize(
    ("column", "kept", "undone"),
    [
        ("Order Status", "partially_refunded", "Refunded"),
        ("status", "", "CANCELED"),
        ("post_status", "wc-completed", "wc-cancelled"),
        ("is_returned", "0", "1.0"),
        ("refunded", "false", "True"),
        ("Cancelled at", "NULL", "2024-01-05"),
        ("Quantity (- Refund)", "1", "0"),
    ],
)
def test_an_undone_order_counts_for_nothing_and_spares_other_orders(tmp_path, column, kept, undone):
    path = write(tmp_path, f"user,item,{column}\nu,a,{undone}\nu,b,{undone}\nu,b,{kept}\n")
    assert counts(path) == {"a": 0, "b": 1}
    assert f"returns from '{column}'" in read(path).summary.lines[0]


@pytest.mark.parametrize("sign", ["", "-"])
def test_a_refund_in_a_row_of_its_own_takes_back_the_purchase(tmp_path, sign):
    orders = write(tmp_path, "user,item,qty\nu,a,2\nu,b,3\n", "orders.csv")
    refunds = write(tmp_path, f"user,item,qty,type\nu,a,{sign}2,Refund\nu,b,{sign}1,return\n")
    assert counts(orders, refunds) == {"a": 0, "b": 2}


def test_a_refunded_order_in_shopify_undoes_all_its_lines(tmp_path):
    found = rows(read(write(tmp_path, SHOPIFY_ORDERS)), "count")
    assert [count for (count,) in found] == [1, 1, 2, 0, 0, 0, 0]


def test_a_mark_that_first_appears_late_in_a_file_is_seen(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 1 << 16)
    text = '{"user": "u", "item": "a"}\n' * 20_000 + '{"user": "u", "item": "b", "refunded": true}'
    assert counts(write(tmp_path, text)) == {"a": 20_000, "b": 0}


def test_the_settings_name_other_marks(tmp_path):
    path = write(tmp_path, "user,item,Zustand\nu,a,Storniert\nu,b,bezahlt\n")
    assert counts(path, returned={"Zustand": "storniert"}) == {"a": 0, "b": 1}
    with pytest.raises(InputError, match="did you mean 'Zustand'"):
        read(path, returned={"Zustnd": "storniert"})


def test_a_library_s_loans_do_not_pass_for_returned_purchases(tmp_path):
    path = write(tmp_path, "user,item,status\n" + "u,a,returned\n" * 30 + "u,b,open\n")
    with pytest.raises(InputError, match=r"most rows.*input\.returned = \{\}"):
        read(path)
    assert counts(path, returned={}) == {"a": 30, "b": 1}
    assert counts(path, returned={"status": "returned"}) == {"a": 0, "b": 1}
    assert counts(path, drop={"status": "returned"}) == {"b": 1}
    assert len(read_pairs([path], InputSettings())) == 31


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_return_is_still_seen_once_converted(tmp_path, name):
    reading = read(write(tmp_path, "user,item,qty\nu,a,1\nu,a,-1\nu,b,1\n"))
    write_ratings(reading.data, tmp_path / name)
    assert counts(tmp_path / name) == {"a": 0, "b": 1}


@pytest.mark.parametrize("refund", ["-4.50", "-$4.50", "EUR -4.50", "(4.50)", "4.50-", "-4.5E+00"])
def test_a_refund_shown_only_by_its_price_is_asked_about_on_any_row(tmp_path, monkeypatch, refund):
    monkeypatch.setattr(streams, "HEAD_BYTES", 200)
    path = write(tmp_path, "user,item,price\n" + "u,a,2\n" * 99 + f"u,b,4.50\nu,b,{refund}\n")
    with pytest.raises(InputError, match=r'input\.refunds = "price"'):
        read(path)
    assert counts(path, refunds="price") == {"a": 99, "b": 0}
    assert counts(path, refunds="") == {"a": 99, "b": 2}
