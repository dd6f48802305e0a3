import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest

from tfrec.errors import UserError
from tfrec.online.recommender import Recommender
from tfrec.online.store import StoreDown

from .redis_server import RedisServer


def scores(response):
    return dict(zip(response.item_ids, response.scores, strict=True))


def test_a_click_changes_the_next_response_whenever_it_is_dated(recommender, shop, regulars):
    end = shop.events["time"].max()
    times = end - timedelta(hours=1), end + timedelta(seconds=1), None, datetime.now() + timedelta(hours=20)
    for user, time in zip(regulars, times, strict=False):
        before = recommender.recommend(user=user)
        assert (len(before.item_ids), before.from_snapshot, set(before.probabilities)) == (
            10,
            False,
            {"click", "collect", "buy"},
        )
        assert before.scores == pytest.approx(recommender.recommend(user=user).scores, rel=1e-3)
        recommender.record({"user_id": user, "item_id": before.item_ids[-1], "time": time, "click": 1})
        state = recommender.store.read_request(user, "", None)
        assert before.item_ids[-1] in [item for when, item, *_ in state.history if when < state.time]
        assert recommender.recommend(user=user).scores != pytest.approx(before.scores, rel=1e-3)


def test_a_burst_of_clicks_lifts_an_items_chance_with_others(recommender, shop, regulars):
    def chances():
        response = recommender.recommend(regulars[0], k=100, category=shop.items["category"][0])
        return dict(zip(response.item_ids, response.probabilities["click"], strict=True))

    before, end = chances(), shop.events["time"].max()
    item = min(before, key=before.get)
    recommender.record([{"user_id": f"fan{n}", "item_id": item, "time": end, "click": 1} for n in range(200)])
    gains = {each: chance / before[each] for each, chance in chances().items()}
    assert max(gains, key=gains.get) == item
    assert gains[item] > 1.1


@pytest.mark.parametrize("query", ["", "shoes"])
def test_a_burst_of_clicks_lifts_an_item_up_the_page(recommender_on, shop, regulars, query):
    recommender = recommender_on({})
    item, end = recommender.recommend(regulars[0], query, k=30).item_ids[15], shop.events["time"].max()
    click = {"item_id": item, "query": query, "time": end, "click": 1}
    recommender.record([click | {"user_id": f"fan{n}"} for n in range(50)])
    assert recommender.recommend(regulars[0], query, k=30).item_ids.index(item) < 15


def test_stock_and_prices_apply_to_the_next_request(recommender, shop):
    best = recommender.recommend().item_ids[0]
    recommender.update_items({"item_id": best, "available": False})
    assert best not in recommender.recommend(k=100).item_ids
    assert recommender.recommend(include_unavailable=True).item_ids[0] == best

    unavailable = shop.items.filter(available=False)["item_id"][0]
    recommender.update_items(
        [{"item_id": best, "available": True, "price": 0.02}, {"item_id": unavailable, "price": 0.01}]
    )
    assert recommender.recommend(max_price=0.02).item_ids == [best]
    assert best not in recommender.recommend(min_price=0.03, k=100).item_ids
    recommender.update_items({"item_id": unavailable, "available": "yes"})
    assert set(recommender.recommend(max_price=0.02).item_ids) == {best, unavailable}
    for bad in ({"item_id": best, "price": -1}, {"item_id": best}, {"item_id": best, "title": "new"}):
        with pytest.raises(UserError):
            recommender.update_items(bad)


def test_a_profile_applies_to_the_next_request(recommender):
    before = recommender.recommend("new")
    recommender.update_users({"user_id": "new", "age": 61, "gender": "female"})
    recommender.update_users({"user_id": "new", "age": None})
    assert recommender.store.read_request("new", "", None).profile == {"age": None, "gender": "female"}
    assert recommender.recommend("new").scores != pytest.approx(before.scores, rel=1e-3)


def test_options_reach_the_model_and_wrong_ones_are_explained(recommender_on, shop):
    recommender, category = recommender_on({}), shop.items["category"][0]
    first, second = recommender.recommend(category=category, k=2).item_ids
    assert {first, second} <= set(shop.items.filter(category=category)["item_id"])
    assert {first, second} & {*recommender.recommend(category=category, exclude=[first]).item_ids} == {second}
    assert recommender.recommend(scene={"device": "desktop"}).scores != recommender.recommend().scores
    for options in (
        {"k": 101},
        {"k": 0},
        {"colour": "red"},
        {"weights": [1]},
        {"query": "q" * 5000},
        {"candidates": ["i1"]},
    ):
        with pytest.raises(UserError):
            recommender.recommend(**options)


def test_a_model_with_other_statistics_is_not_given_the_stores(shop_run, copy_run, models):
    @contextmanager
    def pinned(version):
        with models.pinned(version) as model:
            assert model.layout
            yield replace(model, layout="another")

    with Recommender(
        copy_run(shop_run.path, {}), poll_seconds=None, models=SimpleNamespace(pinned=pinned)
    ) as recommender:
        assert "other statistics" in recommender.recommend().reason


def test_a_redis_restart_under_load_fails_no_request(recommender_on, regulars, tmp_path):
    with RedisServer(tmp_path) as server, ThreadPoolExecutor(2) as pool:
        recommender, stop = recommender_on({"url": server.url, "timeout_seconds": 30}), threading.Event()

        def ask():
            return recommender.recommend(regulars[0])

        def keep_asking():
            while not stop.wait(0.01):
                assert len(ask().item_ids) == 10

        load = [pool.submit(keep_asking) for _ in range(2)]
        try:
            assert not ask().from_snapshot
            server.kill()
            assert ask().from_snapshot
            with pytest.raises(StoreDown):
                recommender.record({"item_id": "i1"})
            server.start()
            assert "tfrec load-store" in ask().reason
            recommender.store.load()
            assert not ask().from_snapshot
        finally:
            stop.set()
        for each in load:
            each.result()


def test_the_snapshot_stands_in_for_a_stalled_store_and_honours_deletions(recommender_on, regulars, tmp_path):
    with RedisServer(tmp_path) as server:
        recommender = recommender_on({"url": server.url, "timeout_seconds": 30})
        best = recommender.recommend(regulars[0]).item_ids
        recommender.update_items([{"item_id": item, "available": 0} for item in best])
        recommender.recommend()
        recommender.store.backend = type(recommender.store.backend)(server.url, "shop", 0.05)
        server.process.send_signal(signal.SIGSTOP)
        own, guest = recommender.recommend(regulars[0]), recommender.recommend()
        assert own.from_snapshot
        assert own.scores != guest.scores
        assert not set(best) & set(own.item_ids)
    with pytest.raises(StoreDown, match="deletion is noted"):
        recommender.delete_users(regulars[0])
    assert recommender.recommend(regulars[0]).scores == guest.scores


def test_over_grpc_a_request_starts_again_when_its_version_goes(live_server, models, regulars):
    server, run = live_server
    with Recommender(run, server.address, poll_seconds=None) as remote:
        first, read_items = remote.recommend(), remote.store.read_items
        old, new = (run / "serving/shop" / str(first.version + step) for step in (0, 1))

        def swap_then_read(*arguments):
            if not new.exists():
                shutil.copytree(old, new)
                server._manager.refresh()
            return read_items(*arguments)

        remote.store.read_items = swap_then_read
        second = remote.recommend(regulars[1], "tent", time=datetime(2025, 5, 1))
    assert (second.version, second.from_snapshot) == (first.version + 1, False)
    with Recommender(run, poll_seconds=None, models=models) as local:
        assert scores(second) == pytest.approx(scores(local.recommend(regulars[1], "tent", time=datetime(2025, 5, 1))))
