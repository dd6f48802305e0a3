import time
from datetime import timedelta

import polars as pl
import pytest
from typer.testing import CliRunner

from tfrec.cli.main import app
from tfrec.errors import UserError
from tfrec.online.recommender import Recommender
from tfrec.online.store import FeatureStore, StoreDown
from tfrec.online.store.baseline import Baseline
from tfrec.online.store.header import read_header
from tfrec.online.store.keys import digest
from tfrec.online.store.loading import Loading
from tfrec.online.store.offers import Wanted

from .reading import LATER, counts, event, same, seen, stored


def sold_out(store):
    store.read_request("", "", None)
    return store.offers.moved(Wanted(), passing=False)


def on_sale(store):
    return store.catalogue.ids.filter(store.catalogue.available).drop_nulls()[0]


def during_load(monkeypatch, action):
    pairs = Baseline.pairs

    def interrupted(baseline):
        yield from pairs(baseline)
        monkeypatch.undo()
        action()

    monkeypatch.setattr(Baseline, "pairs", interrupted)


def test_a_reload_keeps_what_the_log_lacks(store, run):
    store.record([event(click=1), event(click=1, time="2025-03-10")])
    store.update_items({"item_id": on_sale(store), "available": False})
    store.update_users({"user_id": "u3", "age": 99})
    before = seen(store)
    assert CliRunner().invoke(app, ["load-store", str(run)], catch_exceptions=False).output.startswith("Loaded")
    assert same(seen(store), before)
    assert sold_out(store) == [on_sale(store)]
    assert store.read_request("u3", "", None).profile["age"] == 99


def test_a_new_training_counts_recorded_events_once(small_shop, rewrite, store_settings):
    def use_store(config):
        config["store"] = store_settings | {"repeat_hours": 1}

    with Recommender(rewrite(change=use_store), poll_seconds=None) as recommender:
        recommender.store.load(again=False)
        old, last = (
            event(user_id="new", request_id="old"),
            event(user_id="new", request_id="last", time=LATER + timedelta(hours=2)),
        )
        after = last["time"] + timedelta(minutes=1)
        recommender.record([old, last, last | {"time": after, "click": 1}, event(user_id="new", time=after, collect=1)])
        recommender.update_users({"user_id": "u3", "age": 99})
        recommender.update_items({"item_id": on_sale(recommender.store), "available": False})
        first = recommender.store.prepared

        logged = pl.DataFrame([old | {"click": 0}, last | {"click": 1}]).with_columns(split=pl.lit("test"))
        rewrite(pl.concat([small_shop.events, logged], how="diagonal_relaxed"), use_store)
        recommender.refresh()
        store = recommender.store
        if store_settings:
            store.load()
        assert store.prepared != first
        assert counts(store, "new") == [3, 1, 1, 0]
        assert len(stored(store, "journal")) == 2
        assert store.record(last) == 0
        assert sold_out(store) == []
        assert store.read_request("u3", "", None).profile["age"] != 99


def test_requests_and_writes_go_on_during_a_load(store, monkeypatch):
    store.record(event(user_id="new", event_id="e"))
    before, meanwhile = seen(store), []

    def carry_on():
        meanwhile.append(seen(store))
        store.record(event(user_id="new", event_id="e", click=1))
        store.delete_users(["u2"])

    step = Loading._step

    def step_after_writing(self, work):
        if work == self._finish:
            store.record([event(user_id="new", event_id="e", collect=1), event(user_id="new")])
            store.delete_users(["u3"])
        step(self, work)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Loading, "_step", step_after_writing)
        during_load(monkeypatch, carry_on)
        store.load()
    assert same(meanwhile[0], before)
    assert counts(store, "new") == [2, 1, 1, 0]
    assert not any(key[:8] in (digest("user", "u2"), digest("user", "u3")) for key in stored(store, "state"))


def test_a_failed_load_changes_nothing(store, monkeypatch):
    store.record(event(click=1))
    before = seen(store)
    during_load(monkeypatch, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        store.load()
    assert same(seen(store), before)


@pytest.mark.parametrize("store_settings", ["redis"], indirect=True)
def test_of_two_loads_at_once_the_later_wins(store, monkeypatch):
    before = seen(store)
    during_load(monkeypatch, store.load)
    with pytest.raises(UserError, match="given up"):
        store.load()
    assert same(seen(store), before)


def test_a_store_with_other_statistics_is_not_misread(rewrite, store_settings):
    first = FeatureStore.of_run(rewrite(change=lambda config: config.update(store=store_settings)))
    first.load()
    first.record(event(user_id="new", collect=1))

    def other(config):
        config.update(store=store_settings, features={"half_life_hours": [1, 3, 24, 720]})
        config["tasks"] = {name: {"column": name} for name in ("collect", "click", "buy")}

    second = FeatureStore.of_run(rewrite(change=other))
    for use in (lambda: second.read_request("u1", "", None), lambda: second.record(event())):
        with pytest.raises(StoreDown, match="other statistics"):
            use()
    second.load()
    assert counts(second, "new") == [1, 1, 0, 0]


def test_a_deleted_user_is_erased_and_stays_so(store, run):
    def traces():
        found = [key for table in ("state", "journal") for key in stored(store, table)]
        return sum(key.startswith(digest("user", "u1")) for key in found)

    store.record([event(click=1), event(user_id="u2", click=1)])
    store.update_users({"user_id": "u1", "city": "Atlantis"})
    assert traces() == 5
    assert CliRunner().invoke(app, ["delete-user", str(run), "u1"], catch_exceptions=False).exit_code == 0
    assert (run / "deleted-users.txt").read_text().split() == ["u1"]
    assert (traces(), len(stored(store, "journal"))) == (0, 1)
    assert b"Atlantis" not in b"".join(stored(store, "people").values())
    # As on a machine that has the store but not the list.
    (run / "deleted-users.txt").unlink()
    assert store.record(event(click=1)) == 0
    store.update_users({"user_id": "u1", "city": "Atlantis"})
    store.load()
    assert traces() == 0
    assert same(seen(store, ["u1"]), seen(store, [""]))


def test_a_user_on_the_list_is_left_out_of_a_load(store, run):
    store.record(event(click=1))
    (run / "deleted-users.txt").write_text("u1\n")
    store.load()
    assert not any(
        key.startswith(digest("user", "u1")) for table in ("state", "journal") for key in stored(store, table)
    )


def test_a_recommender_takes_up_a_new_training_by_itself(rewrite):
    with Recommender(rewrite(), poll_seconds=0.02) as recommender:
        first, deadline = recommender.store.prepared, time.monotonic() + 60
        recommender.record(event(user_id="new", click=1))
        rewrite()
        while recommender.store.prepared == first and time.monotonic() < deadline:
            time.sleep(0.02)
        assert read_header(recommender.store.backend).source == recommender.store.prepared.name != first.name
        assert counts(recommender.store, "new") == [1, 1, 0, 0]
