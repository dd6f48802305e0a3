"""Every row's point-in-time statistics, and the counters at the checkpoints.

A statistic is worked through in ranges of its keys, each over the whole span of time. Ranges share nothing, so they
run on several threads, and the work grows with the rows however large the state becomes.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl

from tfrec.data.counters import NO_TIME, Counters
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
_RANGE_FACTS = 100_000
_MOST_THREADS = 4


def reading_slots(log: Log) -> np.ndarray:
    """Where each row's readings are kept, and -1 for `PAST` rows, which have none."""
    later = log.column("split") != PAST
    return np.where(later, np.cumsum(later, dtype=np.int32) - 1, -1)


@dataclass(frozen=True)
class _Range:
    """The facts whose keys' first part is in [low, high)."""

    low: int
    high: int
    facts: Facts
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
        self._arranged: dict[tuple[str, int], list[_Range]] = {}

    def run(
        self,
        statistic: Statistic,
        keep: Callable[[States], None],
        carried: Counters | None = None,
        since: int = -FOREVER,
    ) -> np.ndarray:
        """The readings by slot. `keep` gets the states range by range, and `carried` is the state at `since`."""
        arrangement = statistic.parts[0], since
        if arrangement not in self._arranged:
            self._arranged.clear()
            self._arranged[arrangement] = list(self._ranges(*arrangement))
        # The extra row receives what belongs to no slot.
        readings = np.zeros((self._slots.max() + 2, statistic.width(len(self._schema.actions))), np.float32)
        readings[:, -1] = NEVER
        threads, ranges = min(pl.thread_pool_size(), _MOST_THREADS), self._arranged[arrangement]
        with ThreadPoolExecutor(threads) as pool:
            # A few at a time, so that results do not pile up behind a slow disk.
            for start in range(0, len(ranges), 8 * threads):
                count = partial(self._count, statistic, carried, readings)
                for states in pool.map(count, ranges[start : start + 8 * threads]):
                    keep(states)
        return readings[:-1]

    def _ranges(self, part: str, since: int) -> Iterator[_Range]:
        facts = self._facts.between(since, FOREVER)
        owners = self._log.part(part, facts.row)
        order, ends = stable_order(owners), np.cumsum(np.bincount(owners, minlength=1))
        cuts = np.unique(np.searchsorted(ends, np.arange(ends[0], ends[-1], self._range_facts)[1:], "right"))
        for low, high in pairwise([1, *cuts[cuts > 1].tolist(), OWNER_STRIDE]):
            own = facts[order[ends[low - 1] : ends[min(high, len(ends)) - 1]]]
            as_of, split = (self._log.column(name)[own.row] for name in ("as_of", "split"))
            yield _Range(low, high, own, as_of, split == TEST, np.where(own.shown, self._slots[own.row], -1))

    def _count(self, statistic: Statistic, carried: Counters | None, readings: np.ndarray, part: _Range) -> States:
        if carried:
            scale = OWNER_STRIDE if len(statistic.parts) > 1 else 1
            carried = carried.take(np.arange(*np.searchsorted(carried.keys, [part.low * scale, part.high * scale])))
        named, keys = keys_of(self._log, statistic, part.facts.row)
        counts = part.facts.counts(len(self._schema.tasks), labelled=self._schema.labelled)

        def ledger_of(places: np.ndarray, keys: np.ndarray) -> Ledger:
            ledger = Ledger(statistic, carried, keys, part.facts.time[places], take_rows(counts, places))
            places = places[ledger.order]
            put_rows(readings, part.slots[places], ledger.read_own(part.as_of[places]))
            return ledger

        ledger = ledger_of(named, keys)
        # Other rows must not see test rows. Only keys with an early test fact need counting again without them.
        early = (part.in_test & (part.facts.time < self._end_without_test))[named]
        exposed, without_test = np.unique(keys[early]), None
        if len(exposed):
            again = np.flatnonzero(find(exposed, keys)[1] & ~part.in_test[named])
            without_test = ledger_of(named[again], keys[again])
        return self._states(ledger, carried, np.searchsorted(ledger.keys, exposed), without_test)

    def _states(self, ledger: Ledger, carried: Counters | None, exposed: np.ndarray, other: Ledger | None) -> States:
        closed = ledger.close()
        unchanged, earlier = np.zeros(len(closed.keys), np.uint8), []
        for bit, (time, with_test) in enumerate(self._checkpoints):
            same = closed.last[1:] < time
            if not with_test:
                same[exposed] = False
            unchanged |= same.view(np.uint8) << bit
            changed = np.flatnonzero(~same)
            last, sums = ledger.own_before(changed, time)
            if other and not with_test:
                at = np.searchsorted(changed, exposed)
                last[at], sums[at] = other.before(closed.keys[exposed], time)
            begun = np.flatnonzero(last != NO_TIME)
            earlier.append(Counters.of(closed.keys[changed[begun]], last[begun], take_rows(sums, begun)))
        if not carried:
            return States(closed, unchanged, earlier)
        final = carried.updated(closed)
        of_all = np.full(len(final.keys), 255, np.uint8)
        of_all[np.searchsorted(final.keys, closed.keys)] = unchanged
        return States(final, of_all, earlier)
