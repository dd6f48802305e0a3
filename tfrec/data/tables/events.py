"""The log, whatever its shape, as one row per impression."""

from collections.abc import Collection

import polars as pl

from tfrec.config import Config
from tfrec.data.tables.actions import join_actions, rows_of_type
from tfrec.data.tables.labels import check_labels, read_known, read_label
from tfrec.data.tables.lists import unfold_lists
from tfrec.data.tables.raw import RawTable
from tfrec.data.tables.split import to_split, with_split
from tfrec.data.tables.stored import StoredRows
from tfrec.errors import UserError

ROLES = {"item": "id", "user": "id", "query": "text", "request": "id", "time": "time", "position": "position"}


def event_columns(config: Config) -> dict[str, str]:
    """Each column that the log must have, with the setting that names it."""
    events = config.events
    columns = {getattr(events, role): f"events.{role}" for role in (*ROLES, "time_of_day", "split", "type")}
    columns |= dict.fromkeys(events.features, "events.features")
    columns |= dict.fromkeys(events.candidate_features, "events.candidate_features")
    for name, task in config.tasks.items():
        if task.known_at and not events.time:
            raise UserError(f"tasks.{name}.known_at needs events.time.")
        columns |= {task.known_at: f"tasks.{name}.known_at", task.column: f"tasks.{name}.column"}
    return {column: setting for column, setting in columns.items() if column is not None}


def _read_roles(table: RawTable, config: Config, deleted: Collection[str]) -> tuple[pl.DataFrame, RawTable]:
    settings = config.events
    table = table.filtered()
    if settings.user and deleted:
        table = table.drop(table.read(settings.user, "id").is_in(list(deleted)).fill_null(False), "from deleted users")
    if settings.item and (settings.lists or table.frame[settings.item].dtype in (pl.List, pl.Array)):
        table = unfold_lists(table, settings.item, config)

    columns: dict[str, pl.Series] = {}
    for role, kind in ROLES.items():
        if (column := getattr(settings, role)) is None:
            continue
        columns[role] = table.read(column, kind)
        if role in ("item", "time") and columns[role].has_nulls():
            blank = columns[role].is_null()
            table = table.drop(blank, f"with no {role} in column {column!r}")
            columns = {name: each.filter(~blank) for name, each in columns.items()}
        if role == "item" and columns[role].str.contains(r"^\[.*,.*\]$").any():
            raise UserError(f"{table.name}, column {column!r} holds lists of IDs. Set `lists: true` under events.")
    return pl.DataFrame(columns), table


def read_events(
    table: RawTable, config: Config, deleted: Collection[str] = (), stored: StoredRows | None = None
) -> tuple[pl.DataFrame, RawTable]:
    """The checked events, and the user's rows that they came from.

    `stored` rows that the table lacks come first among the events, and are not in the table.
    """
    settings = config.events
    roles, table = _read_roles(table, config, deleted)
    shown = filled = None
    if settings.type:
        shown = rows_of_type(table, settings.type, settings.impression, "events.impression", required=stored is None)
    if stored:
        filled = stored.fill(roles if shown is None else roles.filter(shown), table.notes)

    action_times: dict[str, pl.Series] = {}
    if shown is not None:
        action_times = join_actions(table, roles, shown, settings, config.tasks, filled)
        table, roles = table.take(shown), roles.filter(shown)
        if filled is not None:
            filled = _with_late_actions(filled, action_times)
            action_times = {name: times[filled.height :] for name, times in action_times.items()}

    columns = roles.to_dict()
    for name, task in config.tasks.items():
        known = action_times.get(name)
        label = read_label(table, name, task) if known is None else known.is_not_null()
        columns[f"label/{name}"] = label.cast(pl.Int8)
        if known is None and task.known_at:
            known = read_known(table, name, task.known_at, label, columns["time"])
        if known is not None:
            columns[f"known/{name}"] = known
    columns |= table.read_features(settings.features, "scene")
    columns |= table.read_features(settings.candidate_features, "candidate")
    if settings.split:
        columns["split"] = table.convert(settings.split, to_split)

    events = pl.DataFrame(columns)
    if stored and filled is not None:
        events = pl.concat([filled.select(events.columns), events])
        if events.height <= len(stored.time) and (events["time"] <= stored.time.max()).all():
            raise UserError(f"{table.files[0]} has no new rows: a warm start needs events after the earlier run's.")
    events = with_split(events, config.seed, table.name, table.notes, stored.since if stored else None)
    check_labels(events, config.tasks, table)
    return events, table


def _with_late_actions(stored: pl.DataFrame, action_times: dict[str, pl.Series]) -> pl.DataFrame:
    """Today's actions may belong to yesterday's impressions."""
    for name, times in action_times.items():
        known = pl.min_horizontal(f"known/{name}", times.head(stored.height))
        stored = stored.with_columns(
            known.alias(f"known/{name}"), known.is_not_null().cast(pl.Int8).alias(f"label/{name}")
        )
    return stored
