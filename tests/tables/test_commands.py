import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfrec.cli.data import check, init
from tfrec.config import load_config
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


def test_init_recognises_lists(guess):
    config = guess(pl.DataFrame({"shown_item_ids": ["[1, 2]"] * 9, "clicked_item_ids": ["[2]"] * 9}))
    assert config.events.lists and config.tasks["click"].column == "clicked_item_ids"


def test_one_bad_cell_does_not_turn_a_number_into_a_category(guess, capsys):
    log = pl.DataFrame({"sku": range(30), "distance": ["#REF!", *(f"{each}.5" for each in range(29))]})
    assert guess(log).events.features == {"distance": "number"}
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
