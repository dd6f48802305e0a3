"""The store against the training examples."""

from contextlib import closing

import polars as pl
import pytest

from tfrec.data.prepared import Prepared
from tfrec.online.store import FeatureStore
from tfrec.pipeline.predict import predictions

from .reading import same, seen


def test_a_replay_gives_the_training_examples_and_ends_as_a_load_does(store, replaying):
    prepared, users = Prepared(store.prepared, store.config), [f"u{number}" for number in range(1, 41)]
    query = prepared.log.queries["id"][5]
    loaded, compared = seen(store, users, query), 0
    for rows, state in replaying.replay(store, prepared, requests=150):
        error, history_differs = replaying.differences(store, prepared, rows, state)
        assert error < 1e-5
        assert not history_differs
        compared += bool(state.history)
    assert compared > 50
    assert same(seen(store, users, query), loaded)


def test_a_replay_gives_the_predictions_of_training(recommender, replaying, models, loaded):
    store, prepared = recommender.store, loaded.prepared
    with models.pinned(None) as model:
        requests = replaying.replay(store, prepared, requests=12)
        served = pl.concat(replaying.served_probabilities(store, prepared, model, *request) for request in requests)
    trained = predictions(loaded.funnel, loaded.examples, served["row"].to_numpy())
    assert served.height > 60
    assert served.select(trained.columns).to_numpy() == pytest.approx(trained.to_numpy(), abs=1e-4)


def as_types(events):
    shown = events.drop("click", "collect", "buy", "bought_at")
    clicks = shown.filter(events["click"] == 1).with_columns(pl.col("time") + pl.duration(seconds=5))
    buys = shown.with_columns(time=events["bought_at"]).filter(events["buy"] == 1)
    kinds = {"view": shown, "click": clicks, "buy": buys, "scroll": clicks}
    return pl.concat(rows.with_columns(kind=pl.lit(kind)) for kind, rows in kinds.items())


def with_types(config):
    config["events"] |= {"type": "kind", "impression": "view", "window_hours": 1000}
    config["tasks"] = {name: {"column": "kind", "equals": name} for name in ("click", "buy")}


def as_lists(events):
    return events.group_by("request_id", maintain_order=True).agg(
        pl.col("user_id", "time", "query", "device", "geohash", "split").first(),
        "item_id",
        clicked=pl.col("item_id").filter(pl.col("click") == 1),
    )


def with_lists(config):
    config["events"] |= {"lists": True, "position": None, "request": None}
    config["tasks"] = {"click": {"column": "clicked"}}


def with_rules(config):
    config["events"]["where"] = {"position": {"at_most": 7}}
    config["tasks"] = {"high": {"column": "true_click", "at_least": 0.3}, "top": {"column": "position", "equals": 1}}


def without(*roles):
    def change(config):
        config["events"] |= dict.fromkeys(roles)
        config["tasks"] = {}
        if "user" in roles:
            del config["users"]

    return change


SHAPES = {
    "types": (as_types, with_types),
    "lists": (as_lists, with_lists),
    "rules": (pl.DataFrame.clone, with_rules),
    "no tasks or query": (pl.DataFrame.clone, without("query", "request")),
    "no user": (pl.DataFrame.clone, without("user")),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_any_shape_of_log_in_any_order_gives_the_state_that_training_has(shape, small_shop, rewrite):
    reshape, change = SHAPES[shape]
    events = reshape(small_shop.events.with_columns(split=pl.lit("train")))
    with closing(FeatureStore.of_run(rewrite(events, change))) as store:
        store.load()
        query = small_shop.events["query"].drop_nulls()[0]
        loaded = seen(store, query=query)
        store.load(events=False)
        assert not same(seen(store, query=query), loaded)
        for part in events.sample(fraction=1, shuffle=True, seed=0).iter_slices(events.height // 3):
            store.record(part.to_dicts())
        assert same(seen(store, query=query), loaded)
