"""A prepared log as the state's keys and values."""

import uuid
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import polars as pl
from pydantic_core import to_json

from tfrec.config import Config
from tfrec.data.prepared import Prepared
from tfrec.features.schema import HISTORY_KEPT
from tfrec.features.statistics import MS_PER_DAY
from tfrec.online.store.counters import Counts
from tfrec.online.store.header import Header
from tfrec.online.store.keys import HISTORY, PROFILE, hashes, state_keys
from tfrec.online.store.reports import Report
from tfrec.online.store.state import State

Pairs = Iterator[tuple[bytes, bytes]]


class Baseline:
    """The state as of the log's last event, without anything that belongs to the `deleted` users."""

    def __init__(self, folder: Path, config: Config, state: State, deleted: set[str]) -> None:
        prepared = Prepared(folder, config)
        self._state, self._log, self._replay = state, prepared.log, prepared.replay(with_test=True)
        self._features = {f"feature/{column}": column for column in config.users.features}
        self._users = hashes("user", (None if user in deleted else user for user in self._log.users["id"].to_list()))
        self.deleted = deleted
        example = prepared.source(np.array([0]))
        self.header = Header(
            layout=state.layout,
            generation=uuid.uuid4().hex,
            source=folder.name,
            made_at=(folder / "config.yaml").stat().st_mtime_ns // 10**6,
            end_time=self._replay.end_time,
            latest=self._replay.end_time - 1,
            audience=[self._features[column] for column in prepared.summary.audience],
            columns=example.columns,
            time_example=example[config.events.time].cast(pl.String)[0] if config.events.time else None,
        )

    def pairs(self) -> Pairs:
        yield from self.profiles()
        if self._state.counters:
            yield from self._statistics()
        if self._state.schema.has_history:
            yield from self._histories()

    def profiles(self) -> Pairs:
        if not self._features:
            return iter(())
        rows = np.flatnonzero(self._users)
        columns = pl.struct(pl.col(column).alias(name) for column, name in self._features.items())
        profiles = self._log.users[rows].select(columns.struct.json_encode().cast(pl.Binary)).to_series()
        return zip(state_keys(self._users[rows], PROFILE), profiles, strict=True)

    def _hashes_by_number(self, part: str) -> np.ndarray:
        if part == "user":
            return self._users
        values = self._log.part_values(part)
        numbers = values["number"].to_numpy()
        found = np.zeros(numbers.max(initial=0) + 1, np.uint64)
        found[numbers] = hashes(part, values["value"].to_list())
        return found

    def _statistics(self) -> Pairs:
        by_number, counts = cache(self._hashes_by_number), {}
        for statistic, final in zip(self._state.schema.statistics, self._replay.final_state(), strict=True):
            parts = {name: by_number(name)[each] for name, each in statistic.numbers(final.keys).items()}
            counts[statistic.name] = Counts(parts, final.last[1:], final.sums[1:])
        for counters in self._state.counters:
            yield from counters.pages(counters.entries(counts))

    def _histories(self) -> Pairs:
        history, users = self._replay.history, np.flatnonzero(self._users)
        lasts, counts = history.span(users, np.full(len(users), self._replay.end_time))
        items, queries = (table["id"].fill_null("").to_numpy() for table in (self._log.items, self._log.queries))
        for key, last, count in zip(
            state_keys(self._users[users], HISTORY), lasts.tolist(), counts.tolist(), strict=True
        ):
            if count:
                at = slice(last, last - min(count, HISTORY_KEPT), -1)
                columns = history.times[at], items[history.items[at]], history.tasks[at], queries[history.queries[at]]
                yield key, to_json(list(zip(*(column.tolist() for column in columns), strict=True)))

    def logged(self, event: Report) -> Report | None:
        """As much of a recorded event as the log is taken to hold: all that happened before its end."""
        end = self.header.end_time
        if event.time >= end:
            return None
        # A click that came after the log's last row may be in it too, under its impression's time.
        identity = event.user, event.item, event.time // 1000
        held = {
            task: time for task, time in event.known.items() if time < end or (*identity, task) in self._last_labels
        }
        return event._replace(known=held)

    @cached_property
    def _last_labels(self) -> set[tuple[str | None, str, int, str]]:
        log, found = self._log, set()
        rows = np.flatnonzero(log.column("time") >= self.header.end_time - MS_PER_DAY)
        for task, labels in zip(self._state.schema.tasks, log.labels()[rows].T, strict=True):
            positive = rows[labels == 1]
            users, items = log.users["id"][log.column("user")[positive]], log.items["id"][log.column("item")[positive]]
            seconds = (log.column("time")[positive] // 1000).tolist()
            found |= {(*each, task.name) for each in zip(users, items, seconds, strict=True)}
        return found
