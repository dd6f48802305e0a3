"""All three tables of a config."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from tfrec.config import Config
from tfrec.config.tables import Items, Users
from tfrec.data.tables.entities import detail_columns, read_entities, read_own_table
from tfrec.data.tables.events import event_columns, read_events
from tfrec.data.tables.frames import Frames, checked_frames
from tfrec.data.tables.stack import open_table
from tfrec.data.tables.stored import StoredRows
from tfrec.errors import UserError


@dataclass
class Tables:
    """Checked data. A column exists only if its role is configured; times are Int64 milliseconds since 1970 UTC.

    Attributes:
        events: One row per impression, in file order: `item`, `user`, `query`, `request`, `time`, `position`,
            `label/<task>`, `known/<task>` (null: at once), `scene/<column>`, `candidate/<column>` and `split`.
        items: `id`, a column for each role, `feature/<column>` and `listed`, which is false for an item that is known
            from test rows alone. With an items file, events may name items that are not here.
        users: `id`, `feature/<column>` and `listed`.
        source: The user's own event columns, row for row with `events` after the rows kept from an earlier run.
        notes: What the user should know, a sentence each.
        has_catalogue: Whether the items have a table of their own.
    """

    events: pl.DataFrame
    items: pl.DataFrame | None
    users: pl.DataFrame | None
    source: pl.DataFrame
    notes: list[str]
    has_catalogue: bool


def read_tables(
    config: Config, frames: Frames | None = None, *, deleted: Collection[str] = (), stored: StoredRows | None = None
) -> Tables:
    """Raises `UserError`, with the file, the column and an example, for data that cannot be used as it is.

    `frames` stand in for files. The `deleted` users are left out, and `stored` rows make this a warm start.
    """
    frames = checked_frames(frames)
    if config.events.path is None and frames.get("events") is None:
        raise UserError("events.path is not set: name the log's file, folder or glob.")
    wanted, own = event_columns(config), {}
    in_events: dict[str, str] = {}
    described: dict[str, Items | Users] = {"item": config.items, "user": config.users}
    for role, settings in described.items():
        details = detail_columns(settings, f"{role}s")
        own[role] = settings.path is not None or frames.get(f"{role}s") is not None
        if (own[role] or details) and getattr(config.events, role) is None:
            raise UserError(f"The `{role}s` section needs events.{role}, the log's column of {role} IDs.")
        if not own[role]:
            wanted, in_events = details | wanted, in_events | details
    _refuse_labels_as_features(config, in_events)

    notes: list[str] = []
    zone = config.features.time_zone
    events, log = read_events(
        open_table(config.events, "events", wanted, zone, notes, frames.get("events")), config, deleted, stored
    )
    source, items, users = log.source, None, None
    if stored and len(stored.kept) and not all(own.values()):
        log = stored.before(log, in_events)
    if config.events.item:
        items = read_entities(config.items, "item", events, log, frames.get("items"))
    if own["user"] or config.users.features:
        users = read_entities(config.users, "user", events, log, frames.get("users"), deleted)
    return Tables(events, items, users, source, notes, own["item"])


def _refuse_labels_as_features(config: Config, details: dict[str, str]) -> None:
    """`details` are the log's columns that describe an item or a user."""
    features = config.events.features | config.events.candidate_features | details
    for name, task in config.tasks.items():
        if task.column in features:
            raise UserError(f"Column {task.column!r} is both the label of tasks.{name} and a feature.")


def read_catalogue(config: Config, frames: Frames | None, notes: list[str]) -> pl.DataFrame:
    """`Tables.items`, without reading the log."""
    given = checked_frames(frames).get("items")
    if config.events.item is None or (config.items.path is None and given is None):
        raise UserError("There is no items file to refresh the catalogue from. Name one in items.path.")
    return read_own_table(config.items, "item", config.events.item, config.features.time_zone, notes, given)[0]
