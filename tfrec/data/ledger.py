"""One statistic over some of the log's facts, readable as of any time."""

from itertools import pairwise

import numpy as np
import polars as pl

from tfrec.data.counters import NO_TIME, Counters, State
from tfrec.data.grouping import run_starts, stable_order, take_rows
from tfrec.data.timeline import find, last_before
from tfrec.features.statistics import MS_PER_HOUR, NEVER, Statistic

__all__ = ["Counters", "Ledger"]

# After this many half-lives a sum is below `_NEGLIGIBLE`, and is then set to exactly zero.
_FORGOTTEN, _NEGLIGIBLE = 80, 1e-10


def _accumulate(amounts: np.ndarray, times: np.ndarray, is_first: np.ndarray, half_life: int) -> None:
    """Turns amounts [facts, actions] into running decayed sums, which start again at each key's first fact."""
    # One pass serves all keys: a long pause on this clock makes each key start from zero.
    pause = half_life * _FORGOTTEN
    steps = np.where(is_first, pause, np.minimum(np.diff(times, prepend=0), pause))
    # A very long half-life needs several passes, or the clock would overflow.
    for start, end in pairwise([*np.flatnonzero(is_first)[:: max(2**61 // pause, 1)], len(times)]):
        summed = pl.all().ewm_sum_by(pl.Series(np.cumsum(steps[start:end])), half_life=f"{half_life}i")
        amounts[start:end] = pl.DataFrame(amounts[start:end], orient="row").select(summed).to_numpy()


class Ledger:
    """The running sums after each fact, on top of a state that is carried in.

    Each key's facts must be given in time order. `order` groups them by key, and `keys` are the distinct ones.
    """

    def __init__(
        self, statistic: Statistic, carried: State | None, keys: np.ndarray, times: np.ndarray, counts: np.ndarray
    ) -> None:
        self._carried = carried
        self.order = stable_order(keys)
        keys, times, counts = keys[self.order], times[self.order], take_rows(counts, self.order)
        is_first = run_starts(keys)
        self._bounds = np.append(np.flatnonzero(is_first), len(keys))
        starts = self._bounds[:-1]
        self.keys = keys[starts]
        self._last = np.insert(times, 0, NO_TIME)
        self._sums = np.zeros((len(times) + 1, len(statistic.half_life_hours), counts.shape[1]), np.float32)
        before = carried and carried.get(self.keys)
        for index, hours in enumerate(statistic.half_life_hours):
            half_life, amounts = max(round(hours * MS_PER_HOUR), 1), counts.astype(np.float64)
            if before:
                amounts[starts] += before[1][:, index] * np.exp2((before[0] - times[starts]) / half_life)[:, None]
            _accumulate(amounts, times, is_first, half_life)
            self._sums[1:, index] = amounts
        self._sums[self._sums < _NEGLIGIBLE] = 0

    def _state(
        self, keys: np.ndarray, after: np.ndarray, last: np.ndarray, times: np.ndarray | int
    ) -> tuple[np.ndarray, np.ndarray]:
        positions = last_before(self._last, after, last, times)
        positions *= positions > after
        latest, sums = self._last[positions], take_rows(self._sums, positions)
        if self._carried:
            untouched = positions == 0
            latest[untouched], sums[untouched] = self._carried.get(np.broadcast_to(keys, after.shape)[untouched])
        return latest, sums

    def before(self, keys: np.ndarray, times: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """The last time and the sums from events strictly before `times`, which broadcasts against `keys`."""
        place, found = find(self.keys, keys)
        return self._state(keys, self._bounds[place], self._bounds[place + found], times)

    def own_before(self, places: np.ndarray, time: int) -> tuple[np.ndarray, np.ndarray]:
        """`before` for `self.keys[places]`, which need no search."""
        return self._state(self.keys[places], self._bounds[places], self._bounds[places + 1], time)

    def read(self, keys: np.ndarray, times: np.ndarray) -> np.ndarray:
        return _readings(*self.before(keys, times), times)

    def read_own(self, times: np.ndarray) -> np.ndarray:
        """A reading of each fact's own key, at a time no later than the fact. Both are arranged by `order`."""
        sizes = np.diff(self._bounds)
        keys, after = np.repeat(self.keys, sizes), np.repeat(self._bounds[:-1], sizes)
        return _readings(*self._state(keys, after, np.arange(len(times)), times), times)

    def close(self) -> Counters:
        """The state after the last fact, of the keys that have facts here."""
        return Counters(self.keys, self._last[self._bounds], take_rows(self._sums, self._bounds))


def _readings(last: np.ndarray, sums: np.ndarray, times: np.ndarray) -> np.ndarray:
    age = np.where(last == NO_TIME, NEVER, (times - last) / 1000).astype(np.float32)
    return np.concatenate([sums.reshape(*last.shape, sums.shape[-2] * sums.shape[-1]), age[..., None]], axis=-1)
