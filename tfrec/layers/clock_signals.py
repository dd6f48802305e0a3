"""The local time of a request as model inputs."""

from datetime import UTC, date, datetime

import holidays
import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.errors import UserError
from tfrec.features.statistics import MS_PER_DAY
from tfrec.layers.lookup import Lookup
from tfrec.layers.tensors import as_float

_FIRST_YEAR, _LAST_YEAR = 1995, 2060
_THURSDAY = 3  # of 1 January 1970, with Monday as 0


def _zone_changes(time_zone: str) -> tuple[np.ndarray, np.ndarray]:
    """When the zone's offset from UTC changes, and the offsets before, between and after."""
    first, last = (datetime(year, 1, 1, tzinfo=UTC) for year in (_FIRST_YEAR, _LAST_YEAR))
    hours = pl.datetime_range(first, last, "1h", eager=True)
    utc = hours.dt.epoch("ms").to_numpy()
    offsets = hours.dt.convert_time_zone(time_zone).dt.replace_time_zone(None).dt.epoch("ms").to_numpy() - utc
    changed = np.flatnonzero(np.diff(offsets, prepend=offsets[0] - 1))
    return utc[changed], np.insert(offsets[changed], 0, offsets[0])


class ClockSignals:
    """Times [B] to [B, 6]: two harmonics of the hour of the day, whether it is a weekend, and whether a holiday."""

    def __init__(self, time_zone: str, country: str | None) -> None:
        self._changes, self._offsets = _zone_changes(time_zone)
        days: list[date] = []
        weekend = {5, 6}
        if country is not None:
            try:
                calendar = holidays.country_holidays(country, years=range(_FIRST_YEAR, _LAST_YEAR))
            except NotImplementedError:
                raise UserError(f"features.country is {country!r}; expected an ISO code such as US or CN.") from None
            days, weekend = list(calendar), calendar.weekend
        self._holidays = Lookup(np.array(days, "datetime64[D]").astype(np.int64))
        self._weekend = np.isin(np.arange(7), list(weekend)).astype(np.float32)

    def __call__(self, time: tf.Tensor) -> tf.Tensor:
        local = time + tf.gather(self._offsets, tf.searchsorted(self._changes, time, side="right"))
        day = local // MS_PER_DAY
        angle = as_float(local % MS_PER_DAY) * (2 * np.pi / MS_PER_DAY)
        waves = [wave(angle * harmonic) for harmonic in (1, 2) for wave in (tf.sin, tf.cos)]
        flags = [tf.gather(self._weekend, (day + _THURSDAY) % 7), as_float(self._holidays(day) > 0)]
        return tf.stack(waves + flags, axis=1)
