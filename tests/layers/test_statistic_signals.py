import numpy as np
import pytest
import tensorflow as tf

from tfrec.features.schema import Schema, TaskSchema
from tfrec.features.statistics import NEVER, Statistic
from tfrec.layers.statistic_signals import StatisticSignals

from .reference import close

PRIORS = np.array([0.3, 0.01])
STATISTICS = [
    Statistic(parts=("item",), half_life_hours=(1, 24, 720)),
    Statistic(parts=("user",), half_life_hours=(720,)),
    Statistic(parts=("user", "shop"), half_life_hours=(720,)),
]


def signals(readings, *, per_candidate=False, labelled=True, statistics=STATISTICS):
    tasks = [TaskSchema(name=f"task{at}", rate=rate) for at, rate in enumerate(PRIORS if labelled else [1])]
    schema = Schema(fields={}, tasks=tasks, labelled=labelled, statistics=statistics)
    return StatisticSignals(schema, per_candidate=per_candidate)(tf.constant(readings, tf.float32)).numpy()


@pytest.fixture(scope="module")
def strengths():
    """How many rows each prior is worth, from how far one negative moves the rate: prior * m / (1 + m)."""
    kept = np.exp(signals([[1, 0, 0, 0]])[0, 1:3].astype(float)) / PRIORS
    return kept / (1 - kept)


def test_counts_decay_to_the_request_and_rates_are_smoothed(strengths):
    def expected(sums, hours=None, age=0):
        shown, *positives = np.array(sums) * (0.5 ** (age / 3600 / hours) if hours else 1)
        return [np.log1p(shown), *np.log((positives + strengths * PRIORS) / (shown + strengths))]

    hour, day, month, shop, age = [4, 2, 1], [30, 9, 1], [500, 100, 2], [3, 3, 0], 7200
    found = signals([[[*hour, *day, *month, age, *shop, 5]]], per_candidate=True)
    item = [*expected(hour, 1, age), *expected(day, 24, age), *expected(month), np.log1p(age)]
    close(found, [[[*item, *expected(shop), np.log1p(5)]]], 1e-3)


def test_the_rarer_task_is_smoothed_more(strengths):
    assert 0 < strengths[0] < strengths[1]


def test_a_key_without_events_has_the_priors_and_is_as_old_as_can_be():
    never, ancient, recent = signals([[0, 0, 0, NEVER], [0, 0, 0, 1e12], [0, 0, 0, 86_400]])
    close(never[:3], [0, *np.log(PRIORS)])
    assert never[3] == ancient[3] > recent[3]


def test_a_log_without_tasks_has_counts_only():
    close(signals([[7, 60]], labelled=False), np.log1p([[7, 60]]))


def test_a_log_without_statistics():
    assert signals(np.zeros((3, 0)), statistics=[]).shape == (3, 0)
