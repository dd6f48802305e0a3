import numpy as np
import pytest

from tfrec.data.counters import Counters

from .logs import BY_TIME, statistics_of


@pytest.mark.parametrize("partition_rows", [1, 17, 80])
def test_any_partition_size_gives_the_same_examples_and_state(prepared_from, prepared, rows, partition_rows):
    cut = prepared_from(rows, features={"partition_rows": partition_rows})
    np.testing.assert_allclose(statistics_of(cut), statistics_of(prepared), rtol=1e-5, atol=1e-8)
    with_test = partition_rows > 1
    states = (each.replay(with_test=with_test).final_state() for each in (cut, prepared))
    for found, whole in zip(*states, strict=True):
        np.testing.assert_array_equal(found.keys, whole.keys)
        np.testing.assert_array_equal(found.last, whole.last)
        np.testing.assert_allclose(found.sums, whole.sums, rtol=1e-5, atol=1e-8)


def test_each_time_is_in_exactly_one_partition(prepared_from, rows):
    prepared = prepared_from(rows, features={"partition_rows": 40})
    times = np.array([0, *prepared.log.column("time"), 2**50])
    held = [partition.holds(times) for partition in prepared.replay(with_test=True).partitions()]
    assert len(held) > 2
    assert sorted(np.concatenate(held)) == list(range(len(times)))


def test_the_final_state_counts_every_event_and_late_label(prepared_from, rows):
    prepared = prepared_from(rows, features={"half_life_hours": [1e8], "partition_rows": 40})
    names = [statistic.name for statistic in prepared.schema.statistics]
    state = prepared.replay(with_test=True).final_state()[names.index("item")]
    totals = [len(rows), sum(row["click"] for row in rows), sum(row["buy"] for row in rows)]
    np.testing.assert_allclose(state.sums.sum(axis=(0, 1)), totals, rtol=1e-5)


@pytest.mark.parametrize("with_test", [False, True])
@pytest.mark.parametrize("sections", [{}, BY_TIME])
def test_stored_states_answer_like_a_replay_from_the_start(prepared_from, rows, with_test, sections):
    prepared = prepared_from(rows, features={"partition_rows": 30}, **sections)
    replay, asked = prepared.replay(with_test=with_test), np.arange(len(rows))

    def readings(time, since):
        (partition,) = [each for each in replay.partitions(since) if len(each.holds(np.array([time])))]
        times, items = np.full(len(asked), time), prepared.log.column("item")[:, None]
        return np.hstack([partition.read(asked, times), partition.read(asked, times, items)[:, 0]])

    assert len(replay.checkpoints) >= 2
    for start in replay.checkpoints:
        assert next(replay.partitions(start + 1)).start == start
        for time in (start, replay.end_time):
            np.testing.assert_allclose(readings(time, start), readings(time, None), rtol=1e-5, atol=1e-8)
    replayed = [Counters.empty(statistic, 3) for statistic in prepared.schema.statistics]
    for partition in replay.partitions():
        replayed = list(map(Counters.updated, replayed, partition.changes()))
    for found, expected in zip(replay.final_state(), replayed, strict=True):
        np.testing.assert_equal((found.keys, found.last), (expected.keys, expected.last))
        np.testing.assert_allclose(found.sums, expected.sums, rtol=1e-5, atol=1e-8)
