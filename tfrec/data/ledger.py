"""One statistic over one partition of the log, readable as of any time in it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from tfrec.data.timeline import Timeline, find
from tfrec.features.statistics import MS_PER_HOUR, NEVER, OWNER_STRIDE, Statistic

_NO_TIME = np.iinfo(np.int64).min // 2
# After this many half-lives a sum is below `_NEGLIGIBLE`, and is then set to exactly zero.
_FORGOTTEN, _NEGLIGIBLE = 80, 1e-10


@dataclass(frozen=True)
class Counters:
    """A statistic's state. Row 0 of `last` and `sums` [rows, half-lives, actions] is blank; row i + 1 is `keys[i]`."""

    keys: np.ndarray
    last: np.ndarray
    sums: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, last: np.ndarray, sums: np.ndarray) -> "Counters":
        return cls(keys, np.insert(last, 0, _NO_TIME), np.insert(sums, 0, 0, axis=0))

    @classmethod
    def empty(cls, statistic: Statistic, actions: int) -> "Counters":
        nothing = np.zeros(0, np.int64)
        return cls.of(nothing, nothing, np.zeros((0, len(statistic.half_life_hours), actions), np.float32))

    def get(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        place, found = find(self.keys, keys)
        rows = np.where(found, place + 1, 0)
        return self.last[rows], self.sums[rows]

    def capped(self, cap: int) -> "Counters":
        """Keeps, of a two-part statistic, each owner's `cap` most recently active keys."""
        frame = pl.DataFrame({"owner": self.keys // OWNER_STRIDE, "last": self.last[1:]})
        keep = frame.select(pl.col("last").rank("ordinal", descending=True).over("owner") <= cap).to_series().to_numpy()
        return Counters.of(self.keys[keep], self.last[1:][keep], self.sums[1:][keep])


class Ledger:
    """The state carried into a partition, and the running sums after each of the partition's facts."""

    def __init__(
        self, statistic: Statistic, carried: Counters, keys: np.ndarray, times: np.ndarray, counts: np.ndarray
    ) -> None:
        self._half_lives = np.maximum(np.round(np.array(statistic.half_life_hours) * MS_PER_HOUR), 1).astype(np.int64)
        self._carried = carried
        self._timeline = Timeline(keys, times)
        times, counts = times[self._timeline.order], counts[self._timeline.order].astype(np.float64)
        self._last = np.insert(times, 0, _NO_TIME)
        self._sums = np.zeros((len(times) + 1, len(self._half_lives), counts.shape[1]), np.float32)
        gaps = np.diff(times, prepend=0)
        for index, half_life in enumerate(self._half_lives):
            # One pass serves all keys: a long pause on this clock makes each key start from zero.
            pause = half_life * _FORGOTTEN
            steps = np.where(self._timeline.is_first, pause, np.minimum(gaps, pause))
            # A very long half-life needs several passes, or the clock would overflow.
            for start, end in pairwise([*self._timeline.bounds[: -1 : max(2**61 // pause, 1)], len(times)]):
                summed = pl.all().ewm_sum_by(pl.Series(np.cumsum(steps[start:end])), half_life=f"{half_life}i")
                sums = pl.DataFrame(counts[start:end], orient="row").select(summed)
                self._sums[start + 1 : end + 1, index] = sums.to_numpy()
        self._sums[self._sums < _NEGLIGIBLE] = 0

    def _with_carried(self, keys: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        last, sums = self._last[positions], self._sums[positions]
        if not len(self._carried.keys):
            return last, sums
        carried_last, carried_sums = self._carried.get(keys)
        last = np.maximum(last, carried_last)
        decay = np.exp2((carried_last - last)[..., None] / self._half_lives).astype(np.float32)
        return last, sums + carried_sums * decay[..., None]

    def read(self, keys: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Readings from events strictly before `times`, which broadcasts against `keys`."""
        start, end = self._timeline.before(keys, times)
        last, sums = self._with_carried(keys, np.where(end > start, end, 0))
        age = np.where(last == _NO_TIME, NEVER, (times - last) / 1000).astype(np.float32)
        return np.concatenate([sums.reshape(*keys.shape, self._sums[0].size), age[..., None]], axis=-1)

    def close(self) -> Counters:
        """The state after the partition's last fact."""
        keys, carried = self._timeline.keys, self._carried
        last, sums = self._with_carried(keys, self._timeline.bounds[1:])
        untouched = np.flatnonzero(~find(keys, carried.keys)[1])
        at = np.searchsorted(keys, carried.keys[untouched])
        return Counters.of(
            np.insert(keys, at, carried.keys[untouched]),
            np.insert(last, at, carried.last[untouched + 1]),
            np.insert(sums, at, carried.sums[untouched + 1], axis=0),
        )
