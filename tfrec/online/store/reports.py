"""Rows of the events table as reports: what one row says about an impression."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from tfrec.config import Config
from tfrec.config.tables import LIST_POSITION, LIST_ROW, Condition, as_list
from tfrec.data.tables.entities import detail_columns
from tfrec.data.tables.events import event_columns
from tfrec.data.tables.labels import read_label
from tfrec.data.tables.lists import unfold_lists
from tfrec.data.tables.raw import RawTable
from tfrec.errors import UserError
from tfrec.features.fields import scene_key_field
from tfrec.features.schema import Schema
from tfrec.features.statistics import MS_PER_DAY
from tfrec.online.store.cells import Batch, Rows, read_column
from tfrec.online.store.header import Header
from tfrec.online.store.time_spelling import utc

EVENT_ID, REQUEST_ID = "event_id", "request_id"


class Report(NamedTuple):
    """`known` has the time of each positive task. `log_end` is where the loaded log ended when this was recorded."""

    id: str | None
    request: str | None
    user: str | None
    item: str
    query: str | None
    scene: str | None
    time: int
    shown: bool
    known: dict[str, int]
    log_end: int


def request_column(config: Config) -> str:
    """A log without requests of its own may still tie a click to the response that it came from."""
    return REQUEST_ID if config.events.request in (None, LIST_ROW) else str(config.events.request)


def log_columns(config: Config) -> list[str]:
    """What training reads from an event's row."""
    columns = [*event_columns(config), *config.events.where]
    for section, settings in (("items", config.items), ("users", config.users)):
        columns += [] if settings.path else detail_columns(settings, section)
    return [name for name in dict.fromkeys([*columns, request_column(config)]) if name not in (LIST_ROW, LIST_POSITION)]


def shown_rows(
    config: Config, request: str, user: str, query: str, scene: Mapping[str, Any], time: int | None, items: list[str]
) -> list[dict[Any, Any]]:
    """A response as rows of the events table."""
    events = config.events
    shared: dict[Any, Any] = {**scene, events.type: next(iter(as_list(events.impression)), None)}
    shared |= {request_column(config): request, events.user: user, events.query: query, events.time: time and utc(time)}
    rows = (shared | {events.item: item, events.position: place} for place, item in enumerate(items, start=1))
    return [{column: value for column, value in row.items() if column is not None} for row in rows]


class ReportReader:
    def __init__(self, config: Config, schema: Schema) -> None:
        self._config, self._schema, self._events = config, schema, config.events
        self._columns = list(dict.fromkeys([*log_columns(config), EVENT_ID]))
        scene = scene_key_field(schema.fields["scene"])
        self._scene = scene.input_name if scene else None

    def read(self, rows: Rows, event_id: str | None, header: Header, now: int) -> tuple[list[Report], RawTable]:
        """The reports, and the rows that they came from. Rows that training would leave out are left out."""
        table = self._table(rows, event_id, header)
        if table.frame.is_empty():
            return [], table
        events, present = self._events, max(now, header.end_time)

        def times(column: str | None) -> list[int | None]:
            # One wrong clock must not make all that follows it look ancient.
            read = read_column(table, column, "time")
            return [present if time and time > present + MS_PER_DAY else time for time in read]

        time = [present if each is None else each for each in times(events.time)]
        shown = self._impressions(table)
        known: list[dict[str, int]] = [{} for _ in time]
        for name, task in self._config.tasks.items():
            if table.frame[task.column].null_count() < len(time):
                positive = read_label(table, name, task)
                later = times(task.known_at)
                for row in (positive if task.column == events.type else positive & shown).arg_true():
                    known[row][name] = later[row] or time[row]
        if not self._schema.labelled:
            known = [{self._schema.tasks[0].name: each} for each in time]
        reports = map(
            Report,
            read_column(table, EVENT_ID, "id"),
            read_column(table, request_column(self._config), "id"),
            read_column(table, events.user, "id"),
            read_column(table, events.item, "id", required=True),
            read_column(table, events.query, "text"),
            read_column(table, self._scene, "category"),
            time,
            shown.to_list(),
            known,
            [header.end_time] * len(time),
        )
        return list(reports), table

    def _table(self, rows: Rows, event_id: str | None, header: Header) -> RawTable:
        events = self._events
        batch = Batch(rows, events, "events", self._config.features.time_zone, self._columns, header.columns)
        table = batch.table
        if event_id is not None:
            if batch.size != 1:
                raise UserError(f"The `event_id` argument is for one event. Give each of several an {EVENT_ID!r} key.")
            table = replace(table, frame=table.frame.with_columns(pl.lit(str(event_id)).alias(EVENT_ID)))
        tests = [
            table.passes(name, test) | ~pl.Series(batch.names(name), dtype=pl.Boolean)
            for name, test in events.where.items()
        ]
        if events.type:
            read_column(table, events.type, "category", required=True)
            actions = [task.equals for task in self._config.tasks.values() if task.column == events.type]
            meant = [table.passes(events.type, Condition(equals=each)) for each in (events.impression, *actions)]
            tests.append(pl.select(pl.any_horizontal(meant)).to_series())
        if tests:
            table = table.take(pl.select(pl.all_horizontal(tests)).to_series())
        listed = events.lists or table.frame[str(events.item)].dtype in (pl.List, pl.Array)
        if listed and table.frame.height:
            table = unfold_lists(table, str(events.item), self._config)
            # A row's ID stands for all of its items.
            each = pl.concat_str(pl.col(EVENT_ID, str(events.item)).cast(pl.String), separator="/")
            table = replace(table, frame=table.frame.with_columns(each.alias(EVENT_ID)))
        return table

    def _impressions(self, table: RawTable) -> pl.Series:
        if self._events.type:
            return table.passes(self._events.type, Condition(equals=self._events.impression))
        return pl.repeat(True, table.frame.height, eager=True)
