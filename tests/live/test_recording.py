import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from tfrec.errors import UserError
from tfrec.online.store import FeatureStore
from tfrec.online.store.redis_backend import RedisBackend

from .reading import LATER, counts, event, same, seen


def test_order_batches_and_repeats_make_no_difference(store):
    generator, reports = random.Random(0), []
    for number in range(150):
        # Few distinct values, so that many events share a key and a time.
        time = LATER + timedelta(minutes=generator.randrange(40) ** 2)
        who = {"user_id": generator.choice(["u1", "u2", None]), "item_id": f"i{generator.randrange(1, 6)}"}
        who |= {generator.choice(["event_id", "request_id"]): f"e{number}"}
        reports.append(event(**who, time=time, click=int(generator.random() < 0.3)))
        if generator.random() < 0.4:
            reports.append(who | {"time": time + timedelta(seconds=generator.choice([0, 30])), "collect": 1})
        if generator.random() < 0.2:
            reports.append(event(**who, time=time, buy=1, bought_at=time + timedelta(hours=3)))
    before, states = seen(store), []
    for batch in (len(reports) * 2, 40, 15):
        store.backend.write(lambda transaction: transaction.clear("journal"))
        store.load()
        for start in range(0, len(reports), batch):
            store.record(reports[start : start + batch])
        states.append(seen(store))
        reports = generator.sample(reports + generator.sample(reports, 30), len(reports) + 30)
    assert not same(states[0], before)
    assert all(same(state, states[0]) for state in states[1:])


def test_a_later_click_adds_only_the_click(store):
    shown = event(user_id="new", request_id="r")
    assert [store.record(shown), store.record(shown)] == [1, 0]
    assert counts(store, "new") == [1, 0, 0, 0]
    click = {"user_id": "new", "item_id": "i1", "request_id": "r", "time": LATER + timedelta(seconds=9), "click": True}
    assert [store.record(click), store.record(click), store.record(shown)] == [1, 0, 0]
    assert counts(store, "new") == [1, 1, 0, 0]
    assert [action[1:] for action in store.read_request("new", "", None).history] == [["i1", 1, "tent"]]


def test_events_without_an_identity_are_each_counted(store):
    store.record([event(user_id="new", click=1)] * 2)
    store.record(event(user_id="new"), event_id="e")
    store.record(event(user_id="new", event_id="e"))
    assert counts(store, "new") == [3, 2, 0, 0]


def test_values_are_read_as_in_files(store):
    moment = LATER.replace(tzinfo=UTC)
    store.record([event(user_id=7, click="yes"), event(user_id=" 7 ", time=moment.isoformat(), click=1.0)])
    store.record(pl.DataFrame([event(user_id=7.0, time=int(moment.timestamp()), click=True)]))
    assert [action[0] for action in store.read_request("7", "", None).history] == [moment.timestamp() * 1000] * 3
    assert store.record([]) == 0


def test_a_wrong_clock_does_not_drown_later_events(store):
    store.record(event(user_id="new", time=datetime(2999, 1, 1)))
    store.record({"user_id": "new", "item_id": "i1"})
    assert counts(store, "new")[0] == 2


@pytest.mark.parametrize("store_settings", ["embedded"], indirect=True)
def test_a_bad_event_is_explained_and_stops_its_batch(store):
    before = seen(store)
    for bad, message in [
        (event(click=2), "row 2, column 'click'"),
        (event(time="soon"), "row 2, column 'time'"),
        (event(item_id=None), "row 2: column 'item_id' needs a value"),
        (event(clik=1), "no column 'clik'. Did you mean 'click'"),
        (event(query="q" * 5000), "over 4096 bytes"),
        (event(user_id=["u1"]), "column 'user_id'"),
        (event(query="\ud800"), "column 'query'"),
        ("u1", "give a dict"),
    ]:
        with pytest.raises(UserError, match=message):
            store.record([event(click=1), bad])
    assert same(seen(store), before)


def test_writers_at_once_lose_nothing(store, run):
    def write(writer):
        with closing(FeatureStore.of_run(run)) as own:
            return sum(
                own.record([event(user_id="new", event_id=f"{name}/{n}") for name in (writer, "all")])
                for n in range(10)
            )

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(write, range(4))) == 50
    assert counts(store, "new")[0] == 50


def test_a_redis_writer_that_outlasts_its_turn_starts_again(redis_server):
    slow, quick = (RedisBackend(redis_server.url, "turns", 30) for _ in range(2))
    read = []

    def append(transaction):
        read.append(transaction.get("state", [b"key"])[0] or b"")
        if len(read) == 1:
            redis_server.client.delete("tfrec:{turns}:turn")
            quick.write(lambda other: other.put("state", {b"key": b"quick"}))
        transaction.put("state", {b"key": read[-1] + b" slow"})

    slow.write(append)
    assert slow.get("state", [b"key"]) == [b"quick slow"]


WRITER = """
import itertools, sys
from tfrec.online.recommender import Recommender
recommender = Recommender(sys.argv[1])
for number in itertools.count(1):
    recommender.record([{"user_id": "new", "item_id": "i1", "time": "2025-05-01"}] * 3)
    print(number, "tensorflow" in sys.modules, flush=True)
"""


@pytest.mark.parametrize("store_settings", ["embedded"], indirect=True)
def test_a_killed_writer_loses_no_acknowledged_event(store, run):
    with subprocess.Popen([sys.executable, "-c", WRITER, run], stdout=subprocess.PIPE, text=True) as writer:
        lines = [writer.stdout.readline() for _ in range(20)]
        writer.send_signal(signal.SIGKILL)
        acknowledged, imported_tensorflow = [*lines, *writer.stdout][-1].split()
    kept = counts(store, "new")[0]
    assert kept in (3 * int(acknowledged), 3 * int(acknowledged) + 3)
    assert imported_tensorflow == "False"
    store.record(event(user_id="new"))
    assert counts(store, "new")[0] == kept + 1
