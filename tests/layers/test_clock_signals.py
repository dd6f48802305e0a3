from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import tensorflow as tf

from tfrec.errors import UserError
from tfrec.layers.clock_signals import ClockSignals

from .reference import close

clock = cache(ClockSignals)


def signals(zone, country, *moments):
    times = [int(datetime.fromisoformat(moment).timestamp() * 1000) for moment in moments]
    return clock(zone, country)(tf.constant(times, tf.int64)).numpy()


@pytest.mark.parametrize(("zone", "country"), [("America/New_York", "US"), ("Asia/Kolkata", None)])
def test_local_hour_and_weekend(zone, country):
    summer_time_starts = 1_710_054_000
    seconds = [summer_time_starts - 1, summer_time_starts, *np.random.default_rng(0).integers(10**9, 2 * 10**9, 200)]
    expected = []
    for local in (datetime.fromtimestamp(int(each), ZoneInfo(zone)) for each in seconds):
        angle = 2 * np.pi * (local.hour + local.minute / 60 + local.second / 3600) / 24
        expected.append([np.sin(angle), np.cos(angle), np.sin(2 * angle), np.cos(2 * angle), local.weekday() >= 5])
    close(clock(zone, country)(tf.constant(seconds, tf.int64) * 1000)[:, :5], expected)


def test_a_holiday_lasts_from_local_midnight_to_midnight():
    moments = "2024-07-03T23:59-04:00", "2024-07-04T00:00-04:00", "2024-07-04T23:59-04:00", "2024-07-05T00:00-04:00"
    assert signals("America/New_York", "US", *moments)[:, 5].tolist() == [0, 1, 1, 0]
    assert not signals("Asia/Kolkata", None, *moments)[:, 5].any()


def test_lunar_holidays_move():
    found = signals("Asia/Shanghai", "CN", "2024-02-12T12:00+08:00", "2025-02-12T12:00+08:00", "2025-01-29T12:00+08:00")
    assert found[:, 5].tolist() == [1, 0, 1]


def test_the_weekend_is_the_countrys():
    friday, sunday = "2024-03-01T12:00Z", "2024-03-03T12:00Z"
    assert signals("UTC", "EG", friday, sunday)[:, 4].tolist() == [1, 0]


def test_times_outside_the_calendar_and_an_empty_batch():
    close(signals("America/New_York", "US", "1969-12-27T00:00-05:00"), [[0, 1, 0, 1, 1, 0]])
    assert signals("America/New_York", "US").shape == (0, 6)


def test_an_unknown_country_is_the_users_mistake():
    with pytest.raises(UserError, match="'Atlantis'"):
        ClockSignals("UTC", "Atlantis")
