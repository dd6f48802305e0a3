from collections import Counter, defaultdict

import numpy as np

from tfrec.data.log import TEST, TRAIN
from tfrec.data.neighbours import item_neighbours
from tfrec.data.requests import popularity, sample_requests
from tfrec.features.statistics import OWNER_STRIDE

from .logs import ITEMS, MINUTE, START, random_row


def listed_clicks(rows):
    return [row for row in rows if row["split"] == "train" and row["click"] and row["item"] in ITEMS]


def test_a_request_wants_its_clicked_items_of_the_catalogue(prepared, rows):
    def request(row):
        return row["request"] or row["time"], row["user"], row["query"]

    expected = defaultdict(set)
    for row in listed_clicks(rows):
        expected[request(row)].add(row["item"])
    requests, ids = sample_requests(prepared.log, TRAIN, 1000, 0), prepared.log.items["id"]
    found = {
        request(rows[at]): set(ids[wanted[wanted > 0]])
        for at, wanted in zip(requests.rows, requests.wanted, strict=True)
    }
    assert found == expected
    assert requests.totals.tolist() == [len(items) for items in found.values()]


def test_samples_are_capped_and_seeded(prepared):
    first, again, other = (sample_requests(prepared.log, TRAIN, 5, seed).rows.tolist() for seed in (0, 0, 1))
    assert len(first) == 5
    assert first == again != other


def test_an_empty_split_has_no_requests(prepared_from, rows):
    log = prepared_from([row for row in rows if row["split"] != "test"]).log
    assert sample_requests(log, TEST, 5, 0).wanted.shape == (0, 1)


def test_popularity(prepared, rows):
    counts = Counter(row["item"] for row in listed_clicks(rows))
    assert popularity(prepared.log, TRAIN).tolist() == [counts[item] for item in prepared.log.items["id"]]


def test_neighbours_are_one_users_training_positives_nearest_and_forwards_first(prepared_from):
    taken = [("ann", "i0"), ("ann", "i1"), ("ann", "i2"), ("bob", "i3"), (None, "i4"), (None, "i5"), ("ann", "i5")]
    rng, splits = np.random.default_rng(0), ["train"] * 6 + ["valid"]
    rows = [
        random_row(rng, START + at * MINUTE, splits[at], user=user, item=item) for at, (user, item) in enumerate(taken)
    ]
    log = prepared_from(rows, tasks={}).log
    ids = log.items["id"].to_list()
    found = {
        (ids[key // OWNER_STRIDE], ids[key % OWNER_STRIDE]): s for key, s in zip(*item_neighbours(log), strict=True)
    }
    assert {item for pair in found for item in pair} == {"i0", "i1", "i2"}
    assert found["i0", "i1"] > max(found["i0", "i2"], found["i1", "i0"])


def test_neighbours_found_a_few_items_at_a_time_are_the_same(prepared, monkeypatch):
    whole = item_neighbours(prepared.log)
    monkeypatch.setattr("tfrec.data.neighbours._POSITIVES_AT_ONCE", 7)
    np.testing.assert_equal(item_neighbours(prepared.log), whole)
