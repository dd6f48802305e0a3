"""Every row's statistics and history, against brute force."""

import numpy as np
import pytest

from tfrec.data.history import latest_first
from tfrec.data.log import TEST

from .logs import HOUR, ITEMS, START, expected_history, expected_statistics, history_of, random_row, statistics_of


def in_stored_order(schema):
    return schema.statistics_of(per_candidate=False) + schema.statistics_of(per_candidate=True)


def test_the_roles_decide_which_statistics_are_kept(prepared):
    names = {statistic.name for statistic in prepared.schema.statistics}
    assert {"user", "item", "shop", "item x audience", "user x category", "query x item", "user x scene"} <= names
    assert not any("brand" in name for name in names)


def test_statistics(prepared, rows):
    expected = [expected_statistics(rows, row, in_stored_order(prepared.schema)) for row in rows]
    np.testing.assert_allclose(statistics_of(prepared), expected, rtol=1e-5, atol=1e-8)


def test_statistics_of_candidates_that_were_not_shown(prepared, rows):
    log, statistics = prepared.log, prepared.schema.statistics_of(per_candidate=True)
    asked = log.rows(TEST)[:8]
    items = np.tile([log.items["id"].index_of(item) for item in ITEMS], (len(asked), 1))
    (partition,) = prepared.replay(with_test=True).partitions()
    expected = [[expected_statistics(rows, rows[at] | {"item": item}, statistics) for item in ITEMS] for at in asked]
    found = partition.read(asked, log.column("as_of")[asked], items)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-8)


def test_history(prepared, rows):
    histories = [history_of(prepared, at) for at in range(len(rows))]
    assert [sorted(each) for each in histories] == [sorted(expected_history(rows, row)) for row in rows]
    assert all(each == sorted(each, key=lambda action: action[:2], reverse=True) for each in histories)
    assert max(map(len, histories)) > 5


@pytest.mark.parametrize(
    "sections", [{"features": {"history_tasks": ["buy"]}}, {"fusion": {"weights": {"click": -1, "buy": 1}}}]
)
def test_history_holds_only_the_chosen_tasks(prepared_from, rows, sections):
    prepared = prepared_from(rows, **sections)
    for at, row in enumerate(rows):
        bought = [(time, item, 2, query) for time, item, bits, query in expected_history(rows, row) if bits & 2]
        assert sorted(history_of(prepared, at)) == sorted(bought)


def test_a_late_label_counts_from_just_after_it_was_known(prepared_from, rows):
    rng, day = np.random.default_rng(0), START + 24 * HOUR
    known = day + 5 * HOUR
    bought = random_row(rng, day, "train", user="zoe", item="i1", click=1, buy=1, bought_at=known)
    unmoved = {"user": "zoe", "click": 0, "buy": 0, "bought_at": None}
    prepared = prepared_from([bought, *(random_row(rng, known + ms, "train", **unmoved) for ms in (-1, 0, 1)), *rows])
    assert prepared.schema.statistics[0].name == "user"
    assert prepared.request_statistics[1:4, 2].tolist() == [0, 0, 1]
    assert [[bits for _, _, bits, _ in history_of(prepared, at)] for at in (1, 2, 3)] == [[1], [1], [2, 1]]


def test_without_tasks_every_row_is_taken(prepared_from, rows):
    prepared = prepared_from(rows, tasks={})
    taken = [row | {"click": 1, "buy": 0, "bought_at": None} for row in rows]
    statistic = prepared.schema.statistics[0]
    expected = np.array([expected_statistics(taken, row, [statistic]) for row in taken])[:, ::3]
    np.testing.assert_allclose(prepared.request_statistics[:, : statistic.width(1)], expected, rtol=1e-5)
    assert all(sorted(history_of(prepared, at)) == sorted(expected_history(taken, taken[at])) for at in range(20))


def test_histories_are_cut_to_the_latest_and_no_wider_than_needed():
    last, count = np.array([9, 4, 2]), np.array([3, 0, 1])
    assert latest_first(last, count, 2).tolist() == [[9, 8], [0, 0], [2, 0]]
    assert latest_first(last, count, 50).shape == (3, 3)
    assert latest_first(last, 0 * count, 50).tolist() == [[0]] * 3
