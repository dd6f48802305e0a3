"""Every row's point-in-time statistics, and the counters at the checkpoints.

A statistic is worked through in ranges of its keys, each over the whole span of time. Ranges share nothing, so they
run on several threads, and the work grows with the rows however large the state becomes.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from tfrec.data.counters import Counters
from tfrec.data.facts import Facts
from tfrec.data.grouping import put_rows, stable_order, take_rows
from tfrec.data.ledger import Ledger
from tfrec.data.log import PAST, TEST, Log
from tfrec.data.replay import keys_of
from tfrec.data.states import Checkpoint, States
from tfrec.data.timeline import FOREVER, find
from tfrec.features.schema import Schema
from tfrec.features.statistics import NEVER, OWNER_STRIDE, Statistic

# A range of about this many facts stays in the processor's cache.
_RANGE_FACTS = 32_000
_MOST_THREADS = 4


def reading_slots(log: Log) -> np.ndarray:
    """Where each row's readings are kept, and -1 for `PAST` rows, which have none."""
    later = log.column("split") != PAST
    return np.where(later, np.cumsum(later, dtype=np.int32) - 1, -1)


def _blank(readings: np.ndarray) -> None:
    readings.fill(0)
    readings[:, -1] = NEVER


@dataclass(frozen=True)
class _Range:
    """The facts whose keys' first part is in [low, high)."""

    low: int
    high: int
    roles: dict[str, np.ndarray]
    time: np.ndarray
    counts: np.ndarray
    as_of: np.ndarray
    in_test: np.ndarray
    # Late labels and `PAST` rows have the slot -1.
    slots: np.ndarray


class Tally:
    """`facts` include the test rows'. `end_without_test` is the latest time that is read without them."""

    def __init__(
        self, log: Log, schema: Schema, facts: Facts, checkpoints: list[Checkpoint], end_without_test: int, most: int
    ) -> None:
        self._log, self._schema, self._facts = log, schema, facts
        self._checkpoints, self._end_without_test = checkpoints, end_without_test
        self._range_facts = min(most, _RANGE_FACTS)
        self._slots = reading_slots(log)
        # The extra row receives what belongs to no slot. One buffer serves all, as fresh memory is slow to touch.
        self._height = int(self._slots.max()) + 2
        widest = max((statistic.width(len(schema.actions)) for statistic in schema.statistics), default=0)
        self._buffer = np.empty(self._height * widest, np.float32)
        self._arranged: dict[tuple[str, int], list[_Range]] = {}

    def run(
        self,
        statistic: Statistic,
        keep: Callable[[States], None],
        carried: Counters | None = None,
        since: int = -FOREVER,
    ) -> np.ndarray:
        """The readings by slot, which the next run overwrites.

        `keep` gets the states range by range, and `carried` is the state at `since`.
        """
        threads = min(pl.thread_pool_size(), _MOST_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            if (arrangement := (statistic.parts[0], since)) not in self._arranged:
                self._arranged.clear()
                self._arranged[arrangement] = self._ranges(*arrangement, pool)
            ranges = self._arranged[arrangement]
            width = statistic.width(len(self._schema.actions))
            readings = self._buffer[: self._height * width].reshape(-1, width)
            list(pool.map(_blank, np.array_split(readings, self._height // _RANGE_FACTS + 1)))
            count = partial(self._count, statistic, carried, readings)
            # A few at a time, so that results do not pile up behind a slow disk.
            for start in range(0, len(ranges), 16 * threads):
                for states in pool.map(count, ranges[start : start + 16 * threads]):
                    keep(states)
        return readings[:-1]

    def _ranges(self, part: str, since: int, pool: ThreadPoolExecutor) -> list[_Range]:
        log, facts, role = self._log, self._facts.between(since, FOREVER), self._log.described_by(part)[0]
        owners = log.part(part, {role: log.column(role)[facts.row]})
        ends = np.cumsum(np.bincount(owners, minlength=1))
        cuts = np.unique(np.searchsorted(ends, np.arange(ends[0], ends[-1], self._range_facts)[1:], "right"))
        bounds = [1, *cuts[cuts > 1].tolist(), OWNER_STRIDE]
        # Within a range the facts stay in time order, so that gathering them moves through the log one way.
        order = stable_order(np.searchsorted(bounds, np.arange(len(ends)), "right").astype(np.int32)[owners])
        del owners
        keyed = [statistic.parts for statistic in self._schema.statistics if statistic.parts[0] == part]
        roles = {log.described_by(each)[0] for parts in keyed for each in parts}

        def gather(low: int, high: int) -> _Range:
            own = facts[order[ends[low - 1] : ends[min(high, len(ends)) - 1]]]
            rows, counts = own.row.astype(np.intp), own.counts(len(self._schema.tasks), labelled=self._schema.labelled)
            as_of, split = (log.column(name)[rows] for name in ("as_of", "split"))
            slots = np.where(own.shown, self._slots[rows], -1)
            return _Range(low, high, log.roles(rows, roles), own.time, counts, as_of, split == TEST, slots)

        return list(pool.map(gather, bounds[:-1], bounds[1:]))

    def _count(self, statistic: Statistic, carried: Counters | None, readings: np.ndarray, part: _Range) -> States:
        if carried:
            scale = OWNER_STRIDE if len(statistic.parts) > 1 else 1
            carried = carried.take(np.arange(*np.searchsorted(carried.keys, [part.low * scale, part.high * scale])))
        named, keys = keys_of(self._log, statistic, part.roles)

        def ledger_of(places: np.ndarray, keys: np.ndarray) -> Ledger:
            ledger = Ledger(statistic, carried, keys, part.time[places], take_rows(part.counts, places))
            places = places[ledger.order]
            put_rows(readings, part.slots[places], ledger.read_own(part.as_of[places]))
            return ledger

        ledger = ledger_of(named, keys)
        # Other rows must not see test rows. Only keys with an early test fact need counting again without them.
        early = (part.in_test & (part.time < self._end_without_test))[named]
        exposed, without_test = np.unique(keys[early]), None
        if len(exposed):
            again = np.flatnonzero(find(exposed, keys)[1] & ~part.in_test[named])
            without_test = ledger_of(named[again], keys[again])
        return self._states(ledger, carried, exposed, without_test)

    def _states(self, ledger: Ledger, carried: Counters | None, exposed: np.ndarray, other: Ledger | None) -> States:
        closed = ledger.close()
        unchanged, earlier = np.zeros(len(closed.keys), np.uint8), []
        for bit, (time, with_test) in enumerate(self._checkpoints):
            same, counters = closed.last[1:] < time, ledger.outdated(time)
            if other and not with_test:
                same[np.searchsorted(closed.keys, exposed)] = False
                counters = counters.take(np.flatnonzero(~find(exposed, counters.keys)[1]))
                counters = counters.updated(other.before(exposed, time))
            unchanged |= same.view(np.uint8) << bit
            earlier.append(counters)
        if not carried:
            return States(closed, unchanged, earlier)
        final = carried.updated(closed)
        of_all = np.full(len(final.keys), 255, np.uint8)
        of_all[np.searchsorted(final.keys, closed.keys)] = unchanged
        return States(final, of_all, earlier)
