"""One statistic over some of the log's facts, readable as of any time."""

import numpy as np

from tfrec.data.counters import NO_TIME, Counters, State
from tfrec.data.grouping import run_starts, stable_order, take_rows
from tfrec.data.timeline import find, last_before
from tfrec.features.statistics import MS_PER_HOUR, NEVER, Statistic

__all__ = ["Counters", "Ledger"]

# After this many half-lives, nothing is left of a sum.
_FORGOTTEN = 80


def _accumulate(amounts: np.ndarray, decay: np.ndarray) -> None:
    """`amounts[:, i] += decay[i] * amounts[:, i - 1]` for each i in turn, without a loop over i.

    Neighbours are merged in pairs, which leaves the same problem at half the length.
    """
    if not decay[1:].any():
        return
    pairs = amounts[:, :-1:2] * decay[1::2]
    pairs += amounts[:, 1::2]
    _accumulate(pairs, decay[1::2] * decay[:-1:2])
    amounts[:, 1::2] = pairs
    pairs = pairs[:, : len(decay[2::2])]
    pairs *= decay[2::2]
    amounts[:, 2::2] += pairs


class Ledger:
    """The running sums after each fact, on top of a state that is carried in.

    Each key's facts must be given in time order. `order` groups them by key, and `keys` are the distinct ones.
    Facts with the same key and time make one entry. Position 0 is blank, and position p + 1 is entry p.
    """

    def __init__(
        self, statistic: Statistic, carried: State | None, keys: np.ndarray, times: np.ndarray, counts: np.ndarray
    ) -> None:
        self._carried, self._shape = carried, (len(statistic.half_life_hours), counts.shape[1])
        self.order = stable_order(keys)
        keys, times, by_action = keys[self.order], times[self.order], take_rows(counts, self.order).T
        self._begins_entry = run_starts(keys) | run_starts(times)
        entries = np.flatnonzero(self._begins_entry)
        totals = np.zeros((len(by_action), len(keys) + 1), np.int32)
        np.cumsum(by_action, axis=1, out=totals[:, 1:])
        by_action = np.diff(totals.take(np.append(entries, len(keys)), axis=1))
        self._key_of, times = keys[entries], times[entries]
        self._is_first = run_starts(self._key_of)
        self._bounds = np.append(np.flatnonzero(self._is_first), len(entries))
        starts = self._bounds[:-1]
        self.keys = self._key_of[starts]
        self._last = np.concatenate([[NO_TIME], times])
        # The rows have room for the age, so that a copy of one is a reading.
        self._table = np.zeros((len(times) + 1, statistic.width(counts.shape[1])), np.float32)
        gaps = (self._last[:-1] - times).astype(np.float64)
        before = carried and carried.get(self.keys)
        for index, hours in enumerate(statistic.half_life_hours):
            half_life, amounts = max(round(hours * MS_PER_HOUR), 1), by_action.astype(np.float64)
            if before:
                amounts[:, starts] += before[1][:, index].T * np.exp2((before[0] - times[starts]) / half_life)
            exponent = gaps / half_life
            _accumulate(amounts, np.exp2(exponent.clip(-_FORGOTTEN, 0)) * ((exponent > -_FORGOTTEN) & ~self._is_first))
            for column, sums in enumerate(amounts, index * len(amounts)):
                self._table[1:, column] = sums

    def _counters(self, keys: np.ndarray, positions: np.ndarray) -> Counters:
        positions = np.concatenate([[0], positions])
        sums = np.ascontiguousarray(take_rows(self._table, positions)[:, :-1])
        return Counters(keys, self._last[positions], sums.reshape(-1, *self._shape))

    def _readings(self, keys: np.ndarray, positions: np.ndarray, times: np.ndarray) -> np.ndarray:
        last, readings = self._last[positions], take_rows(self._table, positions)
        if self._carried:
            untouched = positions == 0
            last[untouched], sums = self._carried.get(keys[untouched])
            readings[untouched, :-1] = sums.reshape(-1, readings.shape[-1] - 1)
        readings[..., -1] = np.where(last == NO_TIME, NEVER, (times - last) / 1000)
        return readings

    def _search(self, keys: np.ndarray, times: np.ndarray | int) -> np.ndarray:
        place, found = find(self.keys, keys)
        after = self._bounds[place]
        positions = last_before(self._last, after, self._bounds[place + found], times)
        return positions * (positions > after)

    def read(self, keys: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Readings from events strictly before `times`, which broadcasts against `keys`."""
        return self._readings(keys, self._search(keys, times), times)

    def read_own(self, times: np.ndarray) -> np.ndarray:
        """A reading of each fact's own key, at a time no later than the fact. Both are arranged by `order`."""
        # Most often the answer is the entry before the fact's own.
        entries = np.cumsum(self._begins_entry) - 1
        positions = entries * ~self._is_first[entries]
        if len(further := np.flatnonzero(self._last[positions] >= times)):
            after = self._bounds[np.searchsorted(self._bounds, entries[further], "right") - 1]
            found = last_before(self._last, after, positions[further], times[further])
            positions[further] = found * (found > after)
        return self._readings(self._key_of[entries], positions, times)

    def before(self, keys: np.ndarray, time: int) -> Counters:
        """The state before a time, of those of these ascending keys that had one."""
        positions = self._search(keys, time)
        counters = self._counters(keys[positions > 0], positions[positions > 0])
        return Counters.at(keys, self._carried).updated(counters) if self._carried else counters

    def close(self) -> Counters:
        """The state after the last fact, of the keys that have facts here."""
        return self._counters(self.keys, self._bounds[1:])

    def outdated(self, time: int) -> Counters:
        """The state before a time, of the keys that had one then and have facts from then on."""
        later = self._last[1:] >= time
        positions = np.flatnonzero((later[1:] > later[:-1]) & ~self._is_first[1:]) + 1
        counters = self._counters(self._key_of[positions], positions)
        if not self._carried:
            return counters
        keys = self._key_of[later & self._is_first]
        return Counters.at(keys, self._carried).updated(counters)
