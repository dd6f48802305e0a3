from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfrec.data.tables.numbers import to_number
from tfrec.data.tables.times import to_time
from tfrec.data.tables.values import BadValueError, to_category, to_flag, to_geohash, to_id, to_name, to_tags
from tfrec.errors import UserError

MOMENT = 1_769_868_300_000  # 2026-01-31 14:05 UTC


@pytest.mark.parametrize(
    ("convert", "cells", "expected"),
    [
        (to_id, ["007", " 17850.0", "1.10", "12e3", "NULL", '="01"'], ["007", "17850", "1.10", "12e3", None, "01"]),
        (to_id, [17850.0, float("nan"), 1e15], ["17850", None, "1000000000000000"]),
        (to_id, [2**63 - 1], [str(2**63 - 1)]),
        (to_category, ["NA", "", "9.0"], ["NA", None, "9"]),
        (to_id, ["'007", "(not set)", "7\0"], ["007", None, "7"]),
        (to_name, ["Ko\u0308ln", "New\u00a0York"], ["Köln", "New York"]),
        (to_number, ["1.299,50 €", " -   € ", "$ -", "-"], [1299.5, 0, 0, None]),
        (to_category, [None, None], [None, None]),
        (to_flag, ["Yes", "FALSE", "1.0", " 0", ""], [True, False, True, False, None]),
        (to_number, ["1,299.50", "$3", "(2.5)", "−1", "12%", "1e3", "n/a"], [1299.5, 3, -2.5, -1, 0.12, 1000, None]),
        (to_number, ["1.299", "1 000,5"], [1299, 1000.5]),
        (to_number, ["1.299", "2"], [1.299, 2]),
        (to_number, [float("inf"), float("nan"), 1.0], [None, None, 1]),
        (to_geohash, ["WX4G0E"], ["wx4g0e"]),
        (lambda cells: to_tags(cells, None), ["a | b, c", "", "d||"], ["a,b c", None, "d"]),
        (lambda cells: to_tags(cells, None), ["['a', 'b']", "[]", "[1, 2]"], ["a,b", None, "1,2"]),
        (lambda cells: to_tags(cells, None), [[1.0, None, 2.0], [], None], ["1,2", None, None]),
        (lambda cells: to_tags(cells, " "), ["a b"], ["a,b"]),
    ],
)
def test_conversions(convert, cells, expected):
    assert convert(pl.Series(cells)).to_list() == expected


@pytest.mark.parametrize(
    "cell",
    [
        "2026-01-31T14:05:00Z",
        "2026-01-31 22:05:00.000+08:00",
        "2026-01-31 09:05:00-05",
        "2026-01-31 14:05:00 UTC",
        "31.01.2026 14:05",
        "31. Januar 2026 14:05",
        "1/31/26 2:05 PM",
        "Sat, 31 Jan 2026 14:05:00 GMT",
        "January 31st, 2026 at 2:05 pm",
        "2026年1月31日14:05",
        "2026/1/31 下午 2:05:00",
        "31.01.2026, 14:05 Uhr",
        "31/Jan/2026:07:05:00 -0700",
        "20260131T140500Z",
        "Sat Jan 31 2026 15:05:00 GMT+0100 (Central European Standard Time)",
        "1769868300",
        "1769868300000.0",
        202601311405,
        MOMENT,
        MOMENT * 10**6,
        MOMENT / 1000,
        datetime(2026, 1, 31, 22, 5, tzinfo=ZoneInfo("Asia/Shanghai")),
    ],
)
def test_spellings_of_one_moment(cell):
    assert to_time(pl.Series([cell, None]), "UTC").to_list() == [MOMENT, None]


def test_only_zoneless_times_are_local():
    assert to_time(pl.Series(["2026-01-31 22:05", "2026-01-31 14:05Z"]), "Asia/Shanghai").to_list() == [MOMENT] * 2
    assert to_time(pl.Series([MOMENT]), "Asia/Shanghai")[0] == MOMENT
    assert to_time(pl.Series([date(1970, 1, 2)]), "Asia/Shanghai")[0] == 16 * 3_600_000


def test_times_at_a_clock_change_are_kept():
    local = to_time(pl.Series(["2026-03-29 02:30", "2026-10-25 02:30"]), "Europe/Berlin")
    assert local.equals(to_time(pl.Series(["2026-03-29 01:30", "2026-10-25 00:30"]), "UTC"))


@given(
    st.lists(st.datetimes(datetime(2002, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(
        [
            ("%Y-%m-%dT%H:%M:%S", None),
            ("%Y-%m-%d %H:%M:%S+00:00", None),
            ("%d %b %Y %I:%M:%S %p", None),
            ("%d/%m/%Y %H:%M:%S", "day_first"),
            ("%m/%d/%y %H:%M:%S", "month_first"),
            ("%Y%j %H%M%S", "%Y%j %H%M%S"),
        ]
    ),
)
def test_written_times_read_back(times, spelling):
    pattern, setting = spelling
    expected = [int(time.replace(tzinfo=UTC, microsecond=0).timestamp()) * 1000 for time in times]
    assert to_time(pl.Series([time.strftime(pattern) for time in times]), "UTC", setting).to_list() == expected


@given(st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,", "'."]))
def test_written_numbers_read_back(cents, marks):
    written = [f"{each / 100:,.2f}".translate(str.maketrans(",.", marks)) for each in cents]
    assert to_number(pl.Series(written)).to_list() == [each / 100 for each in cents]


@given(st.lists(st.text("0129-/.,: TZe+", max_size=22), min_size=1, max_size=3))
def test_noise_is_converted_or_pointed_at(cells):
    for convert in (to_id, to_flag, to_number, lambda column: to_time(column, "Europe/Berlin")):
        try:
            assert len(convert(pl.Series(cells))) == len(cells)
        except BadValueError as error:
            assert cells[error.row].strip()


@pytest.mark.parametrize(
    ("kind", "cells", "message"),
    [
        (
            "time",
            ["2026-01-01", "01/02/2026"],
            r"row 3, column 'x': '01/02/2026' could have the day .*events.time_format",
        ),
        ("time", ["13/02/2026", "02/13/2026"], "row 3.*not a time"),
        ("time", ["2026-01-01 10:00", "2026-01-01 10:00 EST"], "row 3.*not a time"),
        ("time", ["26-01-05", "26-01-06"], "year_first"),
        ("time", ["46053.5", "46054"], "excel or seconds"),
        ("time", ["1769868300000", "1769868300"], "row 3.*one unit"),
        ("number", ["5", "1,234"], r"row 3, column 'x': '1,234' could have .*events.decimal"),
        ("number", ["5", "1.234"], "events.decimal"),
        ("number", ["1.5", "2,5"], "row 3.*decimal mark"),
        ("number", ["5", "free"], "'free' is not a number.*events.missing"),
        ("geohash", ["wx4g", "39.9 116.4"], "not a geohash"),
    ],
)
def test_doubtful_values_name_their_place_and_the_setting(read, kind, cells, message):
    with pytest.raises(UserError, match=message):
        read("item;x\n" + "".join(f"1;{cell}\n" for cell in cells), features={"x": kind})


def test_a_day_and_its_time_in_two_columns(read):
    log = "item;day;clock\n1;31.01.2026;15:05\n2;31.01.2026;3:05:01 PM\n3;31.01.2026;\n4;31.01.2026 15:05;09:00\n"
    settings = {"config": {"features": {"time_zone": "Europe/Berlin"}}, "time": "day", "time_of_day": "clock"}
    assert (read(log, **settings).events["time"] - MOMENT).to_list() == [0, 1000, -905 * 60_000, 0]
    with pytest.raises(UserError, match="row 6, column 'clock': 'noon' is not a time of day"):
        read(log + "5;31.01.2026;noon\n", **settings)


def test_missing_values_of_one_column(read):
    events = read("item,user\n0,0\n1,5\n", user="user", missing={"user": 0}).events
    assert events.select("item", "user").rows() == [("0", None), ("1", "5")]
    with pytest.raises(UserError, match=r"'usr', which events.missing names.*Did you mean 'user'"):
        read(path="log.csv", missing={"usr": 0})


def test_settings_settle_doubts(read):
    tables = read(
        "item;x;t\n1;1.234;46053.5\n2;-1;?\n",
        features={"x": "number", "t": "time"},
        decimal=",",
        missing=[-1],
        time_format={"t": "excel"},
    )
    assert tables.events.select("scene/x", "scene/t").rows() == [(1234, MOMENT - 125 * 60_000), (None, None)]


@pytest.mark.parametrize("log", ["item\n1.23457E+15\n2\n", pl.DataFrame({"item": [2.0**60, 1.0]})])
def test_rounded_ids_are_refused(read, log):
    with pytest.raises(UserError, match="rounded"):
        read(log)
