"""The log replayed in time order, a partition at a time, from the nearest stored state."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np

from tfrec.data.counters import Counters, Overlaid, State
from tfrec.data.facts import Facts, collect_facts
from tfrec.data.history import History
from tfrec.data.ledger import Ledger
from tfrec.data.log import Log
from tfrec.data.states import States
from tfrec.data.timeline import FOREVER
from tfrec.features.schema import Schema
from tfrec.features.statistics import Statistic

# Small partitions save memory, but the running state is copied once for each.
_SMALL_PARTITION, _MANY_PARTITIONS = 250_000, 16


def keys_of(log: Log, statistic: Statistic, roles: Mapping[str, np.ndarray]) -> np.ndarray:
    """Each event's key. That of guests, empty queries and missing attributes is 0."""
    parts = {part: log.part(part, roles) for part in statistic.parts}
    return statistic.key(parts) * reduce(np.logical_and, [numbers > 0 for numbers in parts.values()])


class Partition:
    """Answers for times in [start, end)."""

    def __init__(self, log: Log, schema: Schema, facts: Facts, carried: Sequence[State], start: int, end: int) -> None:
        self.start, self.end = start, end
        self._log, self._schema = log, schema
        counts, roles = facts.counts(len(schema.tasks), labelled=schema.labelled), log.roles(facts.row)
        self._ledgers = [
            Ledger(statistic, state, keys_of(log, statistic, roles), facts.time, counts)
            for statistic, state in zip(schema.statistics, carried, strict=True)
        ]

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

    def changes(self) -> list[Counters]:
        return [ledger.close() for ledger in self._ledgers]


@dataclass(frozen=True)
class Replay:
    """The log with or without its test rows. Training and validation rows are always read without them.

    Without test rows, the replay also stops before labels that arrived after the last event. `checkpoints` numbers
    the stored states that hold for this replay, by their times.
    """

    log: Log
    schema: Schema
    partition_rows: int
    with_test: bool
    end_time: int
    history: History
    states: list[States]
    checkpoints: dict[int, int]

    def partitions(self, since: int | None = None) -> Iterator[Partition]:
        """Together they answer for all times from `since` on."""
        since = -FOREVER if since is None else since
        first = max((time for time in self.checkpoints if time <= since), default=-FOREVER)
        changed = [Counters.empty(statistic, len(self.schema.actions)) for statistic in self.schema.statistics]
        stored = [states.view(self.checkpoints[first]) for states in self.states] if first > -FOREVER else None
        facts = collect_facts(self.log, with_test=self.with_test, since=first).between(first, self.end_time)
        size = min(self.partition_rows, max(_SMALL_PARTITION, len(facts) // _MANY_PARTITIONS))
        cuts = np.unique(facts.time[size::size]).tolist()
        for start, end in pairwise([first, *cuts, FOREVER]):
            carried: Sequence[State] = list(map(Overlaid, changed, stored)) if stored else changed
            partition = Partition(self.log, self.schema, facts.between(start, end), carried, start, end)
            if end > since:
                yield partition
            if end != FOREVER:
                changed = list(map(Counters.updated, changed, partition.changes()))

    def final_state(self) -> list[Counters]:
        """With test rows, these are the mapped files themselves."""
        if self.with_test:
            return [states.final for states in self.states]
        return [states.counters(self.checkpoints[self.end_time]) for states in self.states]
