"""The log, whatever its shape, as one row per impression."""

import polars as pl

from tfrec.config import Config
from tfrec.data.tables.actions import join_actions
from tfrec.data.tables.labels import check_labels, read_known, read_label
from tfrec.data.tables.lists import unfold_lists
from tfrec.data.tables.raw import RawTable
from tfrec.data.tables.split import to_split, with_split
from tfrec.errors import UserError

ROLES = {"item": "id", "user": "id", "query": "text", "request": "id", "time": "time", "position": "position"}


def event_columns(config: Config) -> dict[str, str]:
    """Each column that the log must have, with the setting that names it."""
    events = config.events
    columns = {getattr(events, role): f"events.{role}" for role in (*ROLES, "split", "type")}
    columns |= dict.fromkeys(events.features, "events.features")
    columns |= dict.fromkeys(events.candidate_features, "events.candidate_features")
    for name, task in config.tasks.items():
        if task.known_at and not events.time:
            raise UserError(f"tasks.{name}.known_at needs events.time.")
        if task.column in events.features or task.column in events.candidate_features:
            raise UserError(f"Column {task.column!r} is both the label of tasks.{name} and a feature of the events.")
        columns |= {task.known_at: f"tasks.{name}.known_at", task.column: f"tasks.{name}.column"}
    return {column: setting for column, setting in columns.items() if column is not None}


def read_events(table: RawTable, config: Config) -> tuple[pl.DataFrame, RawTable]:
    """The checked events, and the user's rows that they came from."""
    settings = config.events
    table = table.filtered()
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

    action_times: dict[str, pl.Series] = {}
    if settings.type:
        shown, action_times = join_actions(table, pl.DataFrame(columns), settings, config.tasks)
        table, columns = table.take(shown), {name: each.filter(shown) for name, each in columns.items()}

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

    events = with_split(pl.DataFrame(columns), config.seed, table.name, table.notes)
    check_labels(events, config.tasks, table)
    return events, table
