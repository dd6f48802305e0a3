import numpy as np
import pytest

from tfrec.data.counters import Counters
from tfrec.data.ledger import Ledger
from tfrec.features.statistics import OWNER_STRIDE, Statistic

from .logs import HOUR, START

STATISTIC = Statistic(parts=("item",), half_life_hours=(1, 24))


def ledger_of(keys, times, counts, statistic=STATISTIC, carried=None):
    counts = np.asarray(counts)
    carried = carried or Counters.empty(statistic, counts.shape[1])
    return Ledger(statistic, carried, np.array(keys, np.int64), np.array(times, np.int64), counts)


def test_a_reading_worked_by_hand():
    ledger = ledger_of([7, 8, 7, 7], START + HOUR * np.array([0, 0, 1, 3]), [[1, 1], [1, 1], [1, 0], [1, 1]])
    day = 0.5 ** (1 / 24)
    reading = ledger.read(np.array([7]), np.array([START + 3 * HOUR]))
    np.testing.assert_allclose(reading, [[1.5, 0.5, 1 + day, day, 7200]], rtol=1e-6)


def test_unknown_keys_and_the_moment_of_a_first_event_read_as_never():
    readings = ledger_of([7], [START], [[1]]).read(np.array([6, 8, 7, 7]), START + np.array([1, 1, 0, 1]))
    np.testing.assert_allclose(readings, [[0, 0, -1], [0, 0, -1], [0, 0, -1], [1, 1, 0.001]])


def test_facts_with_the_key_0_do_not_count():
    ledger = ledger_of([0, 7, 0], START + np.arange(3), [[1]] * 3)
    assert ledger.keys.tolist() == [7]
    assert ledger.read(np.array([0]), np.array([START + HOUR])).tolist() == [[0, 0, -1]]


def test_a_busy_key_leaves_nothing_to_the_next():
    busy = 50_000
    ledger = ledger_of([1] * busy + [2], [START] * (busy + 1), [[1]] * busy + [[0]])
    assert ledger.close().sums[1:, :, 0].tolist() == [[busy, busy], [0, 0]]


def test_a_half_life_of_a_century_counts_right_over_many_keys():
    keys = np.tile(np.arange(1, 100_001), 2)
    statistic = Statistic(parts=("item",), half_life_hours=(876_000,))
    sums = ledger_of(keys, START + np.arange(len(keys)), np.ones((len(keys), 1)), statistic).close().sums
    np.testing.assert_allclose(sums[1:], 2, rtol=1e-6)


def test_a_partition_without_facts_passes_the_state_on():
    first = ledger_of([7, 3], [START, START + HOUR], [[1], [1]])
    second = ledger_of([], [], np.zeros((0, 1)), carried=first.close())
    asked = np.array([3, 5, 7]), np.array([START + 2 * HOUR])
    np.testing.assert_array_equal(second.read(*asked), first.read(*asked))
    assert first.close().updated(second.close()).keys.tolist() == [3, 7]


@pytest.mark.parametrize(("cap", "kept"), [(1, [1, 3]), (2, [1, 2, 3]), (9, [0, 1, 2, 3])])
def test_capping_keeps_each_owners_latest_keys(cap, kept):
    keys = np.array([1, 1, 1, 2]) * OWNER_STRIDE + [1, 2, 3, 1]
    last, sums = np.array([10, 30, 20, 5]), np.arange(1.0, 5.0).reshape(4, 1, 1)
    capped = Counters.of(keys, last, sums).capped(cap)
    assert capped.keys.tolist() == keys[kept].tolist()
    assert capped.get(keys)[1].ravel().tolist() == [at + 1 if at in kept else 0 for at in range(4)]
