"""The log replayed in time order, a partition at a time, so that memory holds one partition and the running state."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from tfrec.data.facts import Facts, collect_facts
from tfrec.data.history import History
from tfrec.data.ledger import Counters, Ledger
from tfrec.data.log import TEST, Log
from tfrec.features.schema import Schema

_FOREVER = 2**62


class Partition:
    """Answers for times in [start, end)."""

    def __init__(self, log: Log, schema: Schema, facts: Facts, carried: list[Counters], start: int, end: int) -> None:
        self.start, self.end = start, end
        self._log, self._schema = log, schema
        self._ledgers = []
        if schema.statistics:
            counts = facts.counts(len(schema.tasks), labelled=schema.labelled)
            parts = log.request_parts(facts.row) | log.item_parts(log.column("item")[facts.row])
        for statistic, counters in zip(schema.statistics, carried, strict=True):
            # Guests, empty queries and missing attributes share nothing.
            named = np.logical_and.reduce([parts[part] > 0 for part in statistic.parts])
            keys = statistic.key(parts)[named]
            self._ledgers.append(Ledger(statistic, counters, keys, facts.time[named], counts[named]))

    def holds(self, times: np.ndarray) -> np.ndarray:
        return np.flatnonzero((times >= self.start) & (times < self.end))

    def read(self, rows: np.ndarray, times: np.ndarray, items: np.ndarray | None = None) -> np.ndarray:
        """The statistics of the requests of these event rows [B, width], or of their candidates [B, N, width]."""
        parts, shape = self._log.request_parts(rows), rows.shape
        if items is not None:
            parts = {name: values[:, None] for name, values in parts.items()} | self._log.item_parts(items)
            times, shape = times[:, None], items.shape
        readings = [
            ledger.read(statistic.key(parts), times)
            for statistic, ledger in zip(self._schema.statistics, self._ledgers, strict=True)
            if statistic.per_candidate == (items is not None)
        ]
        return np.concatenate([np.zeros((*shape, 0), np.float32), *readings], axis=-1)

    def close(self) -> list[Counters]:
        return [ledger.close() for ledger in self._ledgers]


class Replay:
    """The log with or without its test rows. Training and validation rows are always read without them."""

    def __init__(self, log: Log, schema: Schema, partition_rows: int, *, with_test: bool) -> None:
        self._log, self._schema, self._partition_rows = log, schema, partition_rows
        self._facts = collect_facts(log, with_test=with_test)
        # Without test rows, the replay also stops before labels that arrived after the last event.
        last = self._facts.time[-1] if with_test else log.column("time")[log.column("split") != TEST].max()
        self.end_time = int(last) + 1
        self._facts = self._facts.between(-_FOREVER, self.end_time)

    @cached_property
    def history(self) -> History:
        return History(self._log, self._facts, self._schema.task_bits() if self._schema.has_history else 0)

    def partitions(self) -> Iterator[Partition]:
        cuts = np.unique(self._facts.time[self._partition_rows :: self._partition_rows]).tolist()
        state = [Counters.empty(statistic, len(self._schema.actions)) for statistic in self._schema.statistics]
        for start, end in pairwise([-_FOREVER, *cuts, _FOREVER]):
            partition = Partition(self._log, self._schema, self._facts.between(start, end), state, start, end)
            yield partition
            if end != _FOREVER:
                state = partition.close()

    def final_state(self) -> list[Counters]:
        for partition in self.partitions():
            last = partition
        return last.close()
