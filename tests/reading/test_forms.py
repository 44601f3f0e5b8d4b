"""One table, written in many forms, reads back the same."""

import bz2
import csv
import gzip
import io
import json
import lzma
from datetime import UTC, datetime
from unittest.mock import patch

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.errors import InputError
from recsys.reading.formats import streams
from recsys.reading.writing import write_ratings
from tests.reading.forms import read, rows, write

IDS = st.sampled_from(["007", "7", "NA", "1e5", "null", "Café", 'a"b', "x,y", "p;q", "it's", "a b"])
TABLES = st.dictionaries(
    st.tuples(IDS, IDS),
    st.tuples(st.sampled_from([1.0, 2.5, 4.0, 5.0]), st.integers(10**9, 17 * 10**8)),
    min_size=1,
).map(lambda pairs: sorted((*pair, *values) for pair, values in pairs.items()))
HEADERS = st.sampled_from(
    [
        ("userId", "movieId", "rating", "timestamp"),
        ("User-ID", "ISBN", "Book-Rating", "Date"),
        ("CUSTOMER_ID", "Product ID", "stars", "created_at"),
    ]
)
PACKERS = st.sampled_from(
    [bytes, gzip.compress, bz2.compress, lzma.compress, pa.Codec("zstd").compress]
)
TIMES = st.sampled_from(
    [
        str,
        lambda time: str(time * 1000 + 999),
        lambda time: datetime.fromtimestamp(time, UTC).isoformat(),
        lambda time: f"{datetime.fromtimestamp(time, UTC):%Y/%m/%d %H:%M:%S}",
        lambda time: f"{datetime.fromtimestamp(time, UTC):%d.%m.%Y %H:%M:%S}",
        lambda time: f"{datetime.fromtimestamp(time, UTC):%d %b %Y %I:%M:%S %p}",
    ]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("forms")


@given(
    table=TABLES,
    header=HEADERS,
    order=st.permutations(range(5)),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    untidy=st.booleans(),
    time=TIMES,
    pack=PACKERS,
    chunk=st.sampled_from([50, 1 << 20]),
)
def test_delimited_text_reads_the_same_however_it_is_saved(
    folder, table, header, order, separator, line_end, encoding, quoting, untidy, time, pack, chunk
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=line_end)
    writer.writerows([["Ratings by user"], []] * untidy)
    writer.writerow([(*header, "comment")[at] for at in order])
    for user, item, rating, when in table:
        stars = str(rating).replace(".", ",") if separator == ";" else rating
        cells = f" {user} " if untidy else user, item, stars, time(when), f'"So",{line_end}good'
        writer.writerows([[cells[at] for at in order], *[[], [""] * 5] * untidy])
    path = write(folder, bytes(pack(text.getvalue().encode(encoding))))
    with patch.object(streams, "CHUNK_BYTES", chunk):
        reading = read(path)
    assert rows(reading) == table
    assert reading.summary.rows_read == len(table)


@given(
    table=TABLES,
    header=HEADERS,
    pack=PACKERS,
    chunk=st.sampled_from([50, 1 << 20]),
    dump=st.sampled_from(
        [
            lambda records: "\n".join(map(json.dumps, records)),
            lambda records: "\r\n".join(map(ascii, records)),
            lambda records: json.dumps(records, ensure_ascii=False),
            lambda records: json.dumps(records, indent=2),
            lambda records: json.dumps({"about": {"page": 1}, "data": records}),
            lambda records: "\n".join(json.dumps(record, indent=1) for record in records),
            lambda records: pd.DataFrame(records).to_json(),
            lambda records: pd.DataFrame(records).to_json(orient="split"),
        ]
    ),
)
def test_json_reads_the_same_however_it_is_laid_out(folder, table, header, pack, chunk, dump):
    records = [dict(zip(header, row, strict=True), extra={"user": "}\\"}) for row in table]
    with patch.object(streams, "CHUNK_BYTES", chunk):
        assert rows(read(write(folder, bytes(pack(dump(records).encode()))))) == table


@given(TABLES, HEADERS)
def test_typed_tables_read_the_same(folder, table, header):
    frame = pd.DataFrame(table, columns=header)
    frame[header[3]] = pd.to_datetime(frame[header[3]], unit="s")
    frame.to_parquet(folder / "table.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for row in [["Export"], [], header, *frame.itertuples(index=False)]:
        sheet.append(list(row))
    book.save(folder / "table.xlsx")
    indexed = frame.astype({header[1]: "category"}).set_index(header[0])
    for source in frame, indexed, pa.table(frame), folder / "table.parquet", folder / "table.xlsx":
        assert rows(read(source)) == table


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_converted_ratings_read_back_to_the_same_data(tmp_path, name):
    text = "user,item,rating,qty,date\n007,a,4.5,2,2020-01-01\n007,a,,1.5,\nNA,b,,1,\nz,a,1,1,5\n"
    first = read(write(tmp_path, text))
    with patch("recsys.reading.writing._GROUP_ROWS", 2):
        write_ratings(first.data, tmp_path / name)
    assert read(tmp_path / name).data.to_table() == first.data.to_table()
    if name.endswith("parquet"):
        assert pq.read_schema(tmp_path / name).field("user").type == pa.string()


@pytest.mark.parametrize("separator", ["::", "\t", " ", "  ", ",", ";", ", "])
def test_with_no_header_the_order_is_user_item_rating_time(tmp_path, separator):
    text = "1|010|4.5|978300760\n2|20|3|978300761\n".replace("|", separator)
    expected = [("1", "010", 4.5, 978300760), ("2", "20", 3, 978300761)]
    assert rows(read(write(tmp_path, text))) == expected


def test_with_no_header_a_decimal_comma_is_no_separator(tmp_path):
    reading = read(write(tmp_path, "1;10;4,5\n2;20;3,5\n3;20;1,5\n"))
    assert rows(reading, "item", "rating") == [("10", 4.5), ("20", 3.5), ("20", 1.5)]


@pytest.mark.parametrize("pair", ["A2IBPI20UZIR0U,073943254X", "073943254X,A2IBPI20UZIR0U"])
def test_the_shape_of_amazon_ids_decides_their_order(tmp_path, pair):
    reading = read(write(tmp_path, f"{pair},5.0,1393545600\n"))
    assert rows(reading, "user", "item") == [("A2IBPI20UZIR0U", "073943254X")]


@pytest.mark.parametrize(
    ("written", "settings"),
    [
        ("1/31/2024", {}),
        ("31/01/2024", {}),
        ("01 31, 2024", {}),
        ("1/31/24 12:00 AM", {}),
        ("January 31, 2024", {}),
        ("20240131", {}),
        ("2024013100", {}),
        ("202401310000", {}),
        ("45322", {}),
        ("2024-01-31T01:00:00+01:00", {}),
        ("1706659200000000000", {}),
        ("31/01/24", {"date_order": "day-first"}),
        ("240131", {"date_format": "%y%m%d"}),
    ],
)
def test_forms_of_one_date(tmp_path, written, settings):
    reading = read(write(tmp_path, f'user,item,date\nu,i,"{written}"\n'), **settings)
    assert rows(reading, "timestamp") == [(1706659200,)]


def test_day_or_month_first_is_decided_by_the_whole_file_or_by_the_user(tmp_path):
    text = "user,item,date\n" + "u,i,01/02/2024\n" * 30_000
    with pytest.raises(InputError, match=r"01/02/2024.*date_order"):
        read(write(tmp_path, text))
    assert rows(read(write(tmp_path, text), date_order="month-first"))[0][3] == 1704153600
    assert rows(read(write(tmp_path, text + "v,i,13/02/2024\n")))[0][3] == 1706745600


def test_a_thousand_or_three_decimals_is_asked(tmp_path):
    path = write(tmp_path, "user;item;plays\nu;a;1.234\nu;b;7\n")
    with pytest.raises(InputError, match="decimal"):
        read(path)
    assert rows(read(path, decimal=","), "count") == [(1234,), (7,)]


def test_whole_numbers_are_one_id_however_they_were_stored(tmp_path):
    frame = pd.DataFrame({"user": [7, "7", 7.0], "item": ["a", "b", "c"]})
    floats = write(tmp_path, "user,item\n7.0,d\n")
    lines = write(tmp_path, '{"user": 7, "item": "e"}\n{"user": "7", "item": "f"}', "more.json")
    assert rows(read(frame, floats, lines), "user") == [("7",)] * 6


def test_a_stray_quote_swallows_no_rows(tmp_path):
    text = 'user,item\nu,"Weird Al" Y\nu,"open\nv, "a, b"\nw,5" disk\n'
    expected = [('"Weird Al" Y',), ('"open',), ("a, b",), ('5" disk',)]
    assert rows(read(write(tmp_path, text)), "item") == expected


@pytest.mark.parametrize("cell", ['"a, ""b""" ', ' "a, \\"b\\""'])
def test_quotes_may_be_padded_or_follow_a_backslash(tmp_path, cell):
    path = write(tmp_path, f'user,item,note\nu,{cell},"two\nlines"\nv,c,\n')
    assert rows(read(path), "item") == [('a, "b"',), ("c",)]


@pytest.mark.parametrize("write_part", ["to_parquet", "to_csv", "to_json"])
def test_values_in_the_names_of_folders_are_columns(tmp_path, write_part):
    days = {"a": "1970-01-02 00%3A00", "b": "__HIVE_DEFAULT_PARTITION__"}
    how = {"orient": "records"} if write_part == "to_json" else {"index": False}
    paths = [write(tmp_path / "shop=x" / f"date={day}", "", "part") for day in days.values()]
    for item, path in zip(days, paths, strict=True):
        getattr(pd.DataFrame({"user": ["u"], "item": [item]}), write_part)(path, **how)
    assert rows(read(*paths), "item", "timestamp") == [("a", 86400), ("b", None)]


def test_a_file_s_own_times_outrank_its_folder_s(tmp_path):
    path = write(tmp_path / "date=2024-01-31", "user,item,created_at\nu,i,1970-01-02\n")
    assert rows(read(path), "timestamp") == [(86400,)]


@pytest.mark.parametrize("header", ["", "user;item;rating\r\n"])
def test_the_line_that_tells_excel_the_separator_is_no_row(tmp_path, header):
    path = write(tmp_path, f"sep=;\r\n{header}1;a,b;4,5\r\n")
    assert rows(read(path), "item", "rating") == [("a,b", 4.5)]


def test_a_long_cell_is_read_and_the_limit_of_pythons_csv_stays_as_it_was(tmp_path):
    path = write(tmp_path, f'user,item,note\nu,a,"{"x" * 200_000}\nmore"\nv,b,\n')
    assert rows(read(path), "item") == [("a",), ("b",)]
    with pytest.raises(csv.Error, match="field limit"):
        next(csv.reader(["x" * 200_000]))
