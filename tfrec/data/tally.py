"""Every row's point-in-time statistics, and the counters at the checkpoints.

A statistic is worked through in ranges of its keys, each over the whole span of time. Ranges share nothing, so they
run on several threads, and the work grows with the rows however large the state becomes.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise

import numpy as np
import polars as pl

from tfrec.data.arranging import Columns, arrange, blocks
from tfrec.data.counters import Counters
from tfrec.data.facts import Facts
from tfrec.data.grouping import put_rows
from tfrec.data.ledger import Ledger
from tfrec.data.log import PAST, TEST, Log
from tfrec.data.replay import keys_of
from tfrec.data.states import Checkpoint, States
from tfrec.data.timeline import FOREVER, find
from tfrec.features.schema import Schema
from tfrec.features.statistics import NEVER, OWNER_STRIDE, Statistic

# Larger ranges fall out of the processor's cache. With smaller ones, threads wait for each other more often.
_RANGE_FACTS = 64_000
_RANGES_AT_ONCE, _MOST_THREADS = 16, 4


def reading_slots(log: Log) -> np.ndarray:
    """Where each row's readings are kept, and -1 for `PAST` rows, which have none."""
    later = log.column("split") != PAST
    return np.where(later, np.cumsum(later, dtype=np.int32) - 1, -1)


def _blank(readings: np.ndarray, slots: np.ndarray | slice) -> None:
    readings[slots] = 0
    readings[slots, -1] = NEVER


def _even_bounds(rows_by_owner: np.ndarray, rows: int) -> list[int]:
    """Cuts the owners from 1 on into ranges of about this many rows."""
    ends = np.cumsum(rows_by_owner)
    cuts = np.unique(np.searchsorted(ends, np.arange(ends[0], ends[-1], rows)[1:], "right"))
    return [1, *cuts[cuts > 1].tolist(), OWNER_STRIDE]


@dataclass(frozen=True)
class _Range:
    """The facts whose keys' first part is in [low, high), in time order."""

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
        keep: Callable[[list[States]], None],
        carried: Counters | None = None,
        since: int = -FOREVER,
    ) -> np.ndarray:
        """The readings by slot, which the next run overwrites.

        `keep` gets the states of a few ranges at a time, in order, and `carried` is the state at `since`.
        """
        threads = min(pl.thread_pool_size(), _MOST_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            if (arrangement := (statistic.parts[0], since)) not in self._arranged:
                self._arranged.clear()
                self._arranged[arrangement] = self._ranges(*arrangement, pool)
            ranges = self._arranged[arrangement]
            width = statistic.width(len(self._schema.actions))
            readings = self._buffer[: self._height * width].reshape(-1, width)
            list(pool.map(partial(_blank, readings), blocks(self._height)))
            count = partial(self._count, statistic, carried, readings)
            # `pairwise` starts one batch before the last is kept, and no more can pile up behind a slow disk.
            starts = range(0, len(ranges), _RANGES_AT_ONCE)
            batches = (pool.map(count, ranges[start : start + _RANGES_AT_ONCE]) for start in starts)
            for counted, _ in pairwise(chain(batches, [()])):
                keep(list(counted))
        return readings[:-1]

    def _ranges(self, part: str, since: int, pool: ThreadPoolExecutor) -> list[_Range]:
        log, schema, facts = self._log, self._schema, self._facts.between(since, FOREVER)
        keyed = [statistic.parts for statistic in schema.statistics if statistic.parts[0] == part]
        roles = {log.described_by(each)[0] for parts in keyed for each in parts}
        role, table = log.described_by(part)
        owners = log.part(part, {role: np.arange(table.height)})
        rows_by_owner = np.bincount(owners, np.bincount(log.column(role), minlength=table.height))
        bounds = _even_bounds(rows_by_owner, self._range_facts)
        # Facts without an owner make up group 0.
        group = np.searchsorted(bounds, owners, "right").astype(np.int32)

        def groups_of(some: slice) -> np.ndarray:
            return group.take(log.column(role).take(facts.row[some]))

        def columns_of(some: slice) -> Columns:
            own = facts[some]
            rows = own.row.astype(np.intp)
            return log.roles(rows, roles) | {
                "time": own.time,
                "counts": own.counts(len(schema.tasks), labelled=schema.labelled),
                # Nobody wants a late label's reading, and that of its own time takes no search.
                "as_of": np.where(own.shown, log.column("as_of").take(rows), own.time),
                "in_test": log.column("split").take(rows) == TEST,
                "slots": np.where(own.shown, self._slots.take(rows), -1),
            }

        groups = arrange(len(facts), len(bounds), groups_of, columns_of, pool)[1:]
        return [
            _Range(low, high, {role: columns.pop(role) for role in roles}, **columns)
            for (low, high), columns in zip(pairwise(bounds), groups, strict=True)
        ]

    def _count(self, statistic: Statistic, carried: Counters | None, readings: np.ndarray, part: _Range) -> States:
        if carried:
            scale = OWNER_STRIDE if len(statistic.parts) > 1 else 1
            carried = carried.take(np.arange(*np.searchsorted(carried.keys, [part.low * scale, part.high * scale])))

        def ledger_of(keys: np.ndarray) -> Ledger:
            ledger = Ledger(statistic, carried, keys, part.time, part.counts)
            facts, found = ledger.read_own(part.as_of)
            put_rows(readings, part.slots.take(facts), found)
            return ledger

        keys = keys_of(self._log, statistic, part.roles)
        ledger = ledger_of(keys)
        # Other rows must not see test rows. Only keys with an early test fact need counting again without them.
        early = slice(np.searchsorted(part.time, self._end_without_test))
        exposed, without_test = np.setdiff1d(keys[early][part.in_test[early]], 0), None
        if len(exposed):
            again = find(exposed, keys)[1] & ~part.in_test
            _blank(readings, part.slots[again])
            without_test = ledger_of(keys * again)
        return self._states(ledger, carried, exposed, without_test)

    def _states(self, ledger: Ledger, carried: Counters | None, exposed: np.ndarray, other: Ledger | None) -> States:
        closed, times = ledger.close(), np.array([each.time for each in self._checkpoints])
        unchanged, earlier = np.zeros(len(closed.keys), np.uint8), ledger.outdated(times)
        for bit, (time, with_test) in enumerate(self._checkpoints):
            same = closed.last[1:] < time
            if other and not with_test:
                same[np.searchsorted(closed.keys, exposed)] = False
                unexposed = earlier[bit].take(np.flatnonzero(~find(exposed, earlier[bit].keys)[1]))
                earlier[bit] = unexposed.updated(other.before(exposed, time))
            unchanged |= same.view(np.uint8) * (1 << bit)
        if not carried:
            return States(closed, unchanged, earlier)
        final = carried.updated(closed)
        of_all = np.full(len(final.keys), 255, np.uint8)
        of_all[np.searchsorted(final.keys, closed.keys)] = unchanged
        return States(final, of_all, earlier)
