"""One statistic over some of the log's facts, readable as of any time.

This is the inner loop of a preparation. `take` is faster than indexing, and each call has a price beyond its work,
because threads hand each other the interpreter's lock at every one.
"""

import numpy as np
from scipy.sparse import csr_array

from tfrec.data.counters import NO_TIME, Counters, State
from tfrec.data.grouping import as_records, put_rows, run_starts, stable_order, take_rows
from tfrec.data.timeline import find, last_before
from tfrec.features.statistics import NEVER, Statistic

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

    Each key's facts must be given in time order, and those with the key 0 do not count. Facts with the same key and
    time make one entry. Position 0 is blank, and position p + 1 is entry p. `keys` are the distinct ones.
    """

    def __init__(
        self, statistic: Statistic, carried: State | None, keys: np.ndarray, times: np.ndarray, counts: np.ndarray
    ) -> None:
        self._carried, self._shape = carried, (len(statistic.half_life_hours), counts.shape[1])
        counted = np.flatnonzero(keys != 0)
        self._order = order = counted.take(stable_order(keys.take(counted)))
        keys, times = keys.take(order), times.take(order)
        self._begins_entry = run_starts(keys, times)
        entries = np.flatnonzero(np.append(self._begins_entry, True))
        self._key_of = keys.take(entries[:-1])
        self._last = np.append(NO_TIME, times.take(entries[:-1]))
        self._is_first = run_starts(self._key_of)
        self._bounds = np.flatnonzero(np.append(self._is_first, True))
        self.keys = self._key_of.take(self._bounds[:-1])
        # A sparse product gathers each entry's facts and adds them up in one pass. Its first row is the blank one.
        members = csr_array((np.ones(len(order), np.int32), order, np.append(0, entries)), (len(entries), len(counts)))
        self._sums = self._running_sums(statistic, members @ counts)

    def _running_sums(self, statistic: Statistic, counts: np.ndarray) -> np.ndarray:
        """[positions, half-lives * actions], from the counts at each position."""
        # Most keys of a cross have one entry, whose sums are its counts.
        sums = np.tile(counts.astype(np.float32), self._shape[0])
        alone = self._is_first & np.append(self._is_first[1:], True) & (self._carried is None)
        linked = np.flatnonzero(~alone)
        is_first, times = self._is_first.take(linked), self._last[1:].take(linked)
        by_action, gaps = take_rows(counts[1:], linked).T, self._last.take(linked) - times
        before = self._carried and self._carried.get(self.keys)
        by_entry = np.empty((len(linked), sums.shape[1]), np.float32)
        for index, half_life in enumerate(statistic.half_lives_ms):
            amounts, exponent = by_action.astype(np.float64, order="C"), gaps / half_life
            if before:
                amounts[:, is_first] += before[1][:, index].T * np.exp2((before[0] - times[is_first]) / half_life)
            _accumulate(amounts, np.exp2(exponent.clip(-_FORGOTTEN, 0)) * ((exponent > -_FORGOTTEN) & ~is_first))
            for column, running in enumerate(amounts, index * len(amounts)):
                by_entry[:, column] = running
        put_rows(sums[1:], linked, by_entry)
        return sums

    def _counters(self, keys: np.ndarray, positions: np.ndarray) -> Counters:
        positions = np.append(0, positions)
        return Counters(keys, self._last.take(positions), take_rows(self._sums, positions).reshape(-1, *self._shape))

    def _readings(self, keys: np.ndarray, positions: np.ndarray, times: np.ndarray) -> np.ndarray:
        last, sums = self._last.take(positions), take_rows(self._sums, positions)
        if self._carried:
            untouched = positions == 0
            last[untouched], carried = self._carried.get(keys[untouched])
            sums[untouched] = carried.reshape(-1, sums.shape[-1])
        readings = np.empty((*positions.shape, sums.shape[-1] + 1), np.float32)
        as_records(readings[..., :-1])[...] = as_records(sums)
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

    def read_own(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Reads each fact's own key at a time no later than the fact. Returns facts' numbers and their readings.

        Facts that have nothing before them may be left out.
        """
        # Most often the answer is the entry before the fact's own.
        facts, entries = self._order, np.cumsum(self._begins_entry) - 1
        is_later = ~self._is_first.take(entries)
        if self._carried:
            positions = entries * is_later
        else:
            later = np.flatnonzero(is_later)
            facts, entries = facts.take(later), entries.take(later)
            positions = entries
        keys, times = self._key_of.take(entries), times.take(facts)
        if len(further := np.flatnonzero(self._last.take(positions) >= times)):
            positions[further] = self._search(keys[further], times[further])
        return facts, self._readings(keys, positions, times)

    def before(self, keys: np.ndarray, time: int) -> Counters:
        """The state before a time, of those of these ascending keys that had one."""
        positions = self._search(keys, time)
        counters = self._counters(keys[positions > 0], positions[positions > 0])
        return Counters.at(keys, self._carried).updated(counters) if self._carried else counters

    def close(self) -> Counters:
        """The state after the last fact, of the keys that have facts here."""
        return self._counters(self.keys, self._bounds[1:])

    def outdated(self, times: np.ndarray) -> list[Counters]:
        """The state before each time, of the keys that had one then and have facts from then on."""
        # An entry's number is the position of the one before it.
        entries = np.flatnonzero((self._last[1:] >= times.min()) & ~self._is_first)
        spans = (self._last.take(entries) < times[:, None]) & (self._last[1:].take(entries) >= times[:, None])
        states = [self._counters(self._key_of.take(each), each) for each in map(entries.compress, spans)]
        if not self._carried:
            return states
        begun = self._last[1:].take(self._bounds[:-1])
        return [
            Counters.at(self.keys[begun >= time], self._carried).updated(state)
            for time, state in zip(times, states, strict=True)
        ]
