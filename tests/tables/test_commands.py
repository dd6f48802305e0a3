import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfrec.cli.data import check, init
from tfrec.config import load_config
from tfrec.data.tables import read_tables
from tfrec.data.tables.advice.draft import Draft
from tfrec.errors import UserError

ROWS = 600


@pytest.fixture
def log():
    random = np.random.default_rng(0)
    item, user = random.integers(0, 40, ROWS), random.integers(0, 30, ROWS // 4).repeat(4)
    clicked = random.random(ROWS) < 0.4
    return pl.DataFrame(
        {
            "Customer ID": user,
            "productId": item,
            "Timestamp": 1_700_000_000 + np.arange(ROWS) // 4 * 600,
            "request_id": np.arange(ROWS) // 4,
            "Search Term": [f"[red]q{row // 4 % 9}[/b]" for row in range(ROWS)],
            "Title": [f"Thing {each}" for each in item],
            "colour": [f"c{each % 5}" for each in item],
            "city": [f"city {each % 4}" for each in user],
            "device": random.choice(["ios", "web"], ROWS // 4).repeat(4),
            "badge": random.choice(["new", "sale"], ROWS),
            "email": [f"{each}@example.com" for each in user],
            "secs": clicked * random.integers(1, 90, ROWS),
            "revenue": random.random(ROWS),
            "Clicked": np.where(clicked, "yes", "no"),
            "is_purchased": clicked & (random.random(ROWS) < 0.3),
        }
    )


@pytest.fixture
def guess(write, tmp_path):
    def guess(log, **tables):
        paths = {name: write(f"{name}.csv", table.write_csv()) for name, table in tables.items()}
        init(write("log.csv", "Weekly export\n" + log.write_csv(separator=";")), tmp_path / "out/config.yaml", **paths)
        return load_config(tmp_path / "out/config.yaml")

    return guess


def test_init_guesses_roles_and_leaves_out_outcomes(guess, log, capsys):
    config = guess(log)
    events = config.events
    assert (events.item, events.user, events.time) == ("productId", "Customer ID", "Timestamp")
    assert (events.query, events.request, config.items.title) == ("Search Term", "request_id", "Title")
    assert (events.features, events.candidate_features) == ({"device": "category"}, {"badge": "category"})
    assert (config.items.features, config.users.features) == ({"colour": "category"}, {"city": "category"})
    assert {name: task.given for name, task in config.tasks.items()} == {"click": None, "purchase": "click"}
    printed = capsys.readouterr().out
    assert "blank or 0 unless click" in printed and "personal data" in printed and "run: tfrec check" in printed


def test_init_finds_the_join_by_its_values(guess, log):
    items = pl.DataFrame({"ref": range(40), "name": "A", "Price": np.arange(40) * 1.5, "genres": ["a|b", "c"] * 20})
    config = guess(log.select("Clicked", thing="productId"), items=items)
    assert (config.events.item, config.items.id, config.items.price) == ("thing", "ref", "Price")
    assert config.items.features == {"genres": "tags"}


def test_init_recognises_event_types(guess, log):
    views = log.select("Customer ID", "productId", "Timestamp", event=pl.lit("view"))
    config = guess(pl.concat([views, views.gather_every(5).with_columns(event=pl.lit("addtocart"))]))
    assert (config.events.type, config.events.impression, config.tasks["cart"].equals) == ("event", "view", "addtocart")


def test_init_takes_the_impressions_that_name_an_item(guess, log):
    views = log.select("Timestamp", user_id=None, user_pseudo_id="Customer ID", item_id=pl.col("productId").cast(str))
    types = {"page_view": views.with_columns(item_id=pl.lit("(not set)")), "view_item": views, "purchase": views[::5]}
    events = guess(pl.concat(rows.with_columns(event_name=pl.lit(name)) for name, rows in types.items())).events
    assert (events.impression, events.user) == ("view_item", "user_pseudo_id")


@pytest.mark.parametrize(("shown", "clicked"), [("[1, 2]", "[2]"), ("1|2", "2")])
def test_init_recognises_lists(guess, shown, clicked):
    log = pl.DataFrame({"shown_item_ids": [shown] * 9, "clicked_item_ids": [clicked] * 9})
    config = guess(log, items=pl.DataFrame({"sku": ["x", "y"], "id": [1, 2]}))
    assert (config.events.lists, config.tasks["click"].column, config.items.id) == (True, "clicked_item_ids", "id")


def test_an_id_with_bars_is_not_a_list(guess):
    assert not guess(
        pl.DataFrame({"item_id": ["v1|17|0", "v1|18|0"] * 9, "user": "a", "query": "b", "clicked": 1})
    ).events.lists


@pytest.mark.parametrize(
    "header",
    [
        ["Kundennummer", "Art.-Nr.", "Suchbegriff", "Geklickt", "Preis (€)", "Telefon", "Umsatz"],
        ["用户ID", "商品编号", "搜索词", "是否点击", "价格(元)", "用户手机号", "成交金额"],
        ["Visitor", "Product SKU", "Keywords", "Was Clicked?", "Item Price", "Billing Street", "Subtotal"],
    ],
)
def test_init_reads_other_words_for_the_same_columns(guess, log, header):
    columns = log.select("Customer ID", "productId", "Search Term", "Clicked", pl.col("productId").alias("x") * 1.5)
    config = guess(pl.DataFrame(dict(zip(header, [*columns, log["city"], log["revenue"]], strict=True))))
    events = config.events
    assert [events.user, events.item, events.query, config.tasks["click"].column, config.items.price] == header[:5]
    assert events.features | events.candidate_features | config.users.features == {}


def test_init_finds_a_day_and_its_time_by_their_values(guess, log):
    time = pl.from_epoch("Timestamp").dt
    events = guess(log.select("productId", a=time.to_string("%H:%M"), b=time.to_string("%d.%m.%Y"))).events
    assert (events.time, events.time_of_day) == ("b", "a")


def test_init_on_orders_sets_aside_guests_returns_and_what_follows_the_sale(guess, log, tmp_path):
    row = pl.int_range(ROWS)
    orders = log.select(
        "productId",
        "device",
        payment="badge",
        customer=pl.when(row % 3 > 0).then(pl.col("Customer ID") + 1).otherwise(0),
        quantity=pl.when(row < 10).then(-1).otherwise(2),
        status=pl.when(row >= ROWS - 20).then(pl.lit("Cancelled")).otherwise(pl.lit("Completed")),
    )
    config = guess(orders)
    events = read_tables(config).events
    assert (events.height, (events["user"] == "0").sum()) == (ROWS - 30, 0)
    assert config.events.features | config.events.candidate_features == {"device": "category"}


def test_init_leaves_out_a_position_of_clicks_only_and_a_users_totals(guess, log):
    users = pl.DataFrame({"Customer ID": range(30), "age": np.arange(30) * 2, "Total Spent": np.arange(30) * 9.5})
    config = guess(log.with_columns(position=pl.when(Clicked="yes").then(pl.col("productId") + 1)), users=users)
    assert (config.events.position, config.users.features) == (None, {"age": "number"})


@pytest.mark.parametrize(
    ("name", "yes", "no"), [("clicked", "x", None), ("label", "1", "-1"), ("clicked_at", "2024-01-01 10:00", None)]
)
def test_init_finds_labels_that_are_not_flags(guess, log, name, yes, no):
    label = pl.col("Clicked").replace_strict({"yes": yes, "no": no}).alias(name)
    events = read_tables(guess(log.select("productId", "Timestamp", label))).events
    assert events.select("^label/.*$").to_series().to_list() == (log["Clicked"] == "yes").to_list()


def test_init_asks_for_the_format_of_a_time_that_it_cannot_read(guess, capsys):
    assert guess(pl.DataFrame({"sku": [1, 2], "time": "02-JAN-26 10.15.00"})).events.time == "time"
    assert "Set events.time_format" in capsys.readouterr().out


def test_init_quotes_no_email_address(guess, log, tmp_path):
    assert guess(log.drop("Customer ID")).events.user == "email"
    assert "@" not in (tmp_path / "out/config.yaml").read_text(encoding="utf-8")


def test_init_asks_for_a_header(write, tmp_path):
    with pytest.raises(UserError, match=r"no header.*events\.columns"):
        init(write("log.csv", "1,17,pv,1700000000\n2,18,buy,1700000009\n"), tmp_path / "config.yaml")


def test_one_bad_cell_does_not_turn_a_number_into_a_category(guess, capsys):
    log = pl.DataFrame({"sku": range(30), "distance": ["#REF!", *(f"{each}.5" for each in range(29))]})
    assert guess(log.with_columns(clicked=pl.col("sku") % 2)).events.features == {"distance": "number"}
    assert "'#REF!' is not a number" in capsys.readouterr().out


def test_init_says_what_it_could_not_settle_and_keeps_an_existing_config(guess, capsys):
    purchases = pl.DataFrame({"sku": [1, 2], "date": ["01/02/2026", "03/02/2026"]})
    assert guess(purchases).tasks == {}
    assert "events.time_format to day_first or month_first" in capsys.readouterr().out
    with pytest.raises(UserError, match="--force"):
        guess(purchases)


@given(st.text(min_size=1, max_size=8) | st.sampled_from(["null", "a: b", "x\nseed: 9", "[a]", "<<", "é"]))
def test_any_name_survives_being_written(write, name):
    draft = Draft()
    draft.add(("events", "item"), name, name)
    draft.add(("events", "features", name), "tags", name)
    config = load_config(write("config.yaml", draft.to_yaml()))
    assert (config.events.item, config.events.features, config.seed) == (name, {name: "tags"}, 0)


def test_check_summarises_and_warns(write, log, capsys):
    write("log.parquet", pl.concat([log, log.head(3)]).with_columns(shop=pl.lit("main")))
    config = """
        events:
          {path: log.parquet, item: productId, time: Timestamp, query: Search Term, request: request_id,
           features: {badge: category, shop: category}, candidate_features: {secs: number}}
        tasks: {click: {column: Clicked}, buy: {column: is_purchased}}
    """
    check(write("config.yaml", config))
    printed = capsys.readouterr().out
    for expected in [
        "603 events, 40 items",
        "2023-11-14 22:13",
        "click rate",
        "[red]q0[/b]",
        "Task buy has only",
        "'secs' may give the label away",
        "repeats 3 rows",
        "'badge' varies within",
        "events.shop is 'main' in every row",
    ]:
        assert expected in printed


def test_check_warns_when_the_items_table_has_other_ids(write, log, capsys):
    write("log.parquet", log)
    write("items.parquet", pl.DataFrame({"sku": [str(log["productId"][0]), "other"]}))
    check(write("config.yaml", "{events: {path: log.parquet, item: productId}, items: {path: items.parquet, id: sku}}"))
    assert "The items table lacks the item of 9" in " ".join(capsys.readouterr().out.split())


def test_check_warns_of_unread_lists_shared_guests_and_unused_features(write, capsys):
    write("log.csv", "shown,who,price\n" + "".join(f"{row}|{row + 1},{row * (row % 2)},{row}\n" for row in range(200)))
    check(write("config.yaml", "events: {path: log.csv, item: shown, user: who, candidate_features: {price: number}}"))
    printed = capsys.readouterr().out
    assert "set events.lists" in printed and 'missing: {who: "0"}' in printed and "Without `tasks`" in printed


def test_a_terminal_that_lacks_a_character_gets_its_escape(write):
    write("log.csv", "item\n鞋\n帽\n袜\n")
    command = [Path(sys.executable).with_name("tfrec"), "check", write("c.yaml", "events: {path: log.csv, item: item}")]
    assert rb"\u978b" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
