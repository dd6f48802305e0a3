from datetime import UTC, timedelta

import polars as pl
import pytest

from tfrec.config import load_config
from tfrec.data.tables import read_tables
from tfrec.errors import UserError
from tfrec.online.store import FeatureStore

from .reading import LATER, event
from .test_replay import as_types, with_types

LATER_MS = int(LATER.replace(tzinfo=UTC).timestamp() * 1000)


def next_training(run, folder):
    """The events that the log adds to the run's own."""
    config = load_config(run / "config.yaml")
    own = read_tables(config).events.height
    config.events.path = [config.events.path, folder]
    return read_tables(config).events[own:]


SPELLINGS = {
    "datetime": (lambda time: time, None),
    "seconds": (lambda time: time.dt.epoch("s"), None),
    "microseconds": (lambda time: time.dt.epoch("us"), None),
    "pattern": (lambda time: time.dt.strftime("%d.%m.%Y %H:%M:%S"), "%d.%m.%Y %H:%M:%S"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_training_reads_one_row_for_an_impression_with_its_later_labels(spelling, small_shop, rewrite, tmp_path):
    spell, pattern = SPELLINGS[spelling]

    def change(config):
        config["store"] = {"impressions": "shown"}
        config["events"]["time_format"] = pattern

    run = rewrite(small_shop.events.with_columns(spell(pl.col("time", "bought_at"))), change)
    store, next_day = FeatureStore.of_run(run), LATER + timedelta(days=1)
    store.load()
    shown = [event(request_id="r", item_id=f"i{n}", position=n, query='=1+"x"\n{') for n in (1, 2, 3)]
    store.record([*shown, event(user_id="u2", time=next_day)])
    store.record(shown)
    store.record({"request_id": "r", "user_id": "u1", "item_id": "i1", "click": 1})
    store.record({"request_id": "r", "user_id": "u1", "item_id": "i1", "buy": 1, "time": next_day})
    store.delete_users(["u2"])
    with pytest.raises(UserError, match="not a geohash"):
        store.record(event(geohash="not one"))

    rows = next_training(run, tmp_path / "shown").sort("item")
    assert rows.select("item", "position", "label/click", "label/buy", "known/buy").rows() == [
        ("i1", 1, 1, 1, LATER_MS + 86_400_000),
        ("i2", 2, 0, 0, None),
        ("i3", 3, 0, 0, None),
    ]
    assert rows.select("time", "query", "scene/device").unique().rows() == [(LATER_MS, '=1+"x"\n{', "phone")]


def test_a_log_of_types_gains_a_row_for_each_event(small_shop, rewrite, tmp_path):
    def change(config):
        with_types(config)
        config["store"] = {"impressions": "shown"}

    run = rewrite(as_types(small_shop.events), change)
    store = FeatureStore.of_run(run)
    store.load()
    store.record([event(kind="view"), event(kind="view", item_id="i2")])
    store.record(event(kind="click", time=LATER + timedelta(seconds=2)))
    rows = next_training(run, tmp_path / "shown")
    assert rows.select("item", "known/click").rows() == [("i1", LATER_MS + 2000), ("i2", None)]


def test_responses_are_logged_and_a_click_finds_its_row(recommender_on, shop_run, tmp_path, regulars):
    recommender = recommender_on({"impressions": str(tmp_path)})
    response = recommender.recommend(regulars[0], "tent", 3, scene={"device": "phone"})
    recommender.record(
        {"request_id": response.request_id, "user_id": regulars[0], "item_id": response.item_ids[1], "click": 1}
    )
    rows = next_training(shop_run.path, tmp_path).sort("position")
    assert rows["item"].to_list() == response.item_ids
    assert rows["label/click"].to_list() == [0, 1, 0]
    assert rows.select("request", "query", "scene/device").unique().rows() == [(response.request_id, "tent", "phone")]
