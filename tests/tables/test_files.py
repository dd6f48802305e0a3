import bz2
import csv
import gzip
import io
import lzma
import zipfile

import polars as pl
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from tfrec.errors import UserError

CLEAN = "item,query,price\n007,Café crème,12.5\n17850,Größe Müller,1299.25\n"
ROLES = {"query": "query", "features": {"price": "number"}}
ROWS = [("007", "Café crème", 12.5), ("17850", "Größe Müller", 1299.25)]
JSON_ROWS = [
    '{"item": "007", "query": "Café crème", "price": 12.5}',
    '{"item": 17850, "query": "Größe Müller", "price": 1299.25}',
]


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("log.csv", content)
    return buffer.getvalue()


SAVED = {
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "latin.csv": CLEAN.encode("latin-1"),
    "windows.csv": CLEAN.replace("\n", "\r\n"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "german.csv": "sep=;\nitem;query;price\n007;Café crème;12,50 €\n17850,0;Größe Müller;1.299,25 €\n",
    "titled.csv": "Export of items, by query,,\n\n" + CLEAN,
    "gaps.csv": CLEAN.replace("\n", "\n,,\n\n"),
    "header.csv": CLEAN.replace("item,query,price", ' ITEM ,"Query",Price'),
    "twice.csv": CLEAN.replace("\n", ",id,id\n"),
    "trailing.csv": CLEAN.replace("\n", ",\n"),
    "joined.csv": CLEAN.replace("\n17850", "\nitem,query,price\n17850"),
    "total.csv": CLEAN + "Total,,1311.75\n\n",
    "log.csv.gz": gzip.compress(CLEAN.encode()),
    "log.csv.bz2": bz2.compress(CLEAN.encode()),
    "log.csv.xz": lzma.compress(CLEAN.encode()),
    "log.csv.zst": zstandard.compress(CLEAN.encode()),
    "log.csv.zip": zipped(CLEAN),
    "log.jsonl": "\n".join(JSON_ROWS),
    "log.json": f"[{','.join(JSON_ROWS)}]",
    "log.parquet": pl.DataFrame(ROWS, schema=["item", "query", "price"], orient="row"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(read, name):
    assert read(SAVED[name], path=name, **ROLES).events.drop("split").rows() == ROWS


def test_a_guessed_encoding_is_noted_and_can_be_set(read):
    tables = read("item,query\n1,红色连衣裙\n2,手机壳\n".encode("gbk"), query="query")
    assert tables.events["query"].to_list() == ["红色连衣裙", "手机壳"]
    assert "events.encoding" in tables.notes[0]
    assert (
        read("item,query\n1,чай\n2,a\n".encode("cp1251"), query="query", encoding="cp1251").events["query"][0] == "чай"
    )


words = st.text(st.sampled_from("ab ,;|\"\n'é鞋"), min_size=1, max_size=8).map(lambda text: f"x{text}x")


@given(st.lists(words, min_size=2, max_size=6), st.sampled_from(",;\t|"), st.sampled_from(["utf-8", "utf-16"]))
def test_any_text_survives_any_dialect(read, queries, separator, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("item", "query"), *enumerate(queries)])
    assert read(text.getvalue().encode(encoding), query="query").events["query"].to_list() == queries


@given(
    st.text('a1,;"\n\r\t[{}]:\0é', max_size=30), st.sampled_from(["log.csv", "log.jsonl", "log.parquet", "log.csv.gz"])
)
def test_damaged_files_are_read_or_refused_but_never_crash(read, noise, name):
    try:
        tables = read("item,query\n1,a\n2,b\n" + noise, path=name, query="query")
    except UserError as error:
        assert name in str(error)
    else:
        assert tables.events["item"].head(2).to_list() == ["1", "2"]


def test_quotes_inside_cells(read):
    assert read('item,query\n1,55" TV\n2,32" TV\n', query="query").events["query"].to_list() == ['55" TV', '32" TV']
    assert read('item\tquery\n1\t"Big" mug\n2\ta\n', query="query", quoted=False).events["query"][0] == '"Big" mug'


def test_many_files_are_read_in_natural_order(read, write):
    write("logs/day=2026-01-02/part-2.csv", "item\n2\n")
    write("logs/day=2026-01-02/part-10.parquet", pl.DataFrame({"Item": [10.0]}))
    write("logs/day=2026-01-01/part-1.csv", "other,item\nx,01\n")
    write("logs/_SUCCESS", "")
    events = read(path="logs", time="day").events
    assert events["item"].to_list() == ["01", "2", "10"]
    assert events["time"].diff().to_list() == [None, 86_400_000, 0]
    assert read(path="logs/**/*.csv").events["item"].to_list() == ["01", "2"]


def test_headerless_files_and_nested_fields(read):
    assert read("u1,7\nu2,8\n", columns=["user", "item"], user="user").events["user"].to_list() == ["u1", "u2"]
    nested = '{"item": 1, "page": {"tab": "a"}}\n{"item": 2}\n'
    assert read(nested, path="log.jsonl", features={"page.tab": "category"}).events["scene/page.tab"].to_list() == [
        "a",
        None,
    ]


def test_json_as_python_writes_it(read):
    log = '{"item": 1, "query": "NaN bread", "price": NaN}\r{"item": 2, "query": "a", "price": 3}\r'
    assert read(log, path="log.jsonl", **ROLES).events.drop("split").rows() == [("1", "NaN bread", None), ("2", "a", 3)]
    with pytest.raises(UserError, match=r"log\.jsonl, line 3"):
        read(log + '{"item": 3,', path="log.jsonl")


def test_parquet_source_keeps_its_types(read):
    log = pl.DataFrame({"item": [1, None, 3], "extra": pl.Series([1.5, 2.5, 3.5], dtype=pl.Float32)})
    assert read(log).source.equals(log.drop_nulls())


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ("", "log.csv is empty"),
        ("item,query\n", "no rows"),
        ("item,querry\n1,a\n", r"no column 'query', which events.query names.*Did you mean 'querry'"),
        ("1,a\n2,b\n", "events.columns"),
        ("item,query,query\n1,a,b\n", "more than one column named 'query'"),
        ("item,query\n1,a\n2,red, large\n", "row 3: more cells"),
        ('item,query\n1,a\n2,"b\n3,c\n', "line 3.*quoted: false"),
    ],
)
def test_unusable_files_say_why(read, log, message):
    with pytest.raises(UserError, match=message):
        read(log, query="query")


def test_a_mistyped_path_gets_the_nearest(read, write):
    write("events.csv", CLEAN)
    with pytest.raises(UserError, match=r"Did you mean 'events\.csv'"):
        read(path="event.csv")
