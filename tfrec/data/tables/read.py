"""All three tables of a config."""

from dataclasses import dataclass

import polars as pl

from tfrec.config import Config
from tfrec.config.tables import Items, Users
from tfrec.data.tables.entities import detail_columns, read_entities
from tfrec.data.tables.events import event_columns, read_events
from tfrec.data.tables.stack import open_table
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
        source: The user's own event columns, row for row with `events`.
        notes: What the user should know, a sentence each.
    """

    events: pl.DataFrame
    items: pl.DataFrame | None
    users: pl.DataFrame | None
    source: pl.DataFrame
    notes: list[str]


def read_tables(config: Config) -> Tables:
    """Raises `UserError`, with the file, the column and an example, for data that cannot be used as it is."""
    if config.events.path is None:
        raise UserError("events.path is not set: name the log's file, folder or glob.")
    wanted = event_columns(config)
    described: dict[str, Items | Users] = {"item": config.items, "user": config.users}
    for role, settings in described.items():
        details = detail_columns(settings, f"{role}s")
        if (settings.path or details) and getattr(config.events, role) is None:
            raise UserError(f"The `{role}s` section needs events.{role}, the log's column of {role} IDs.")
        if settings.path is None:
            wanted = details | wanted

    notes: list[str] = []
    events, log = read_events(open_table(config.events, "events", wanted, config.features.time_zone, notes), config)
    items = read_entities(config.items, "item", events, log) if config.events.item else None
    users = read_entities(config.users, "user", events, log) if config.users.path or config.users.features else None
    return Tables(events, items, users, log.source, notes)
