"""Profiles: those of the loaded run, under the changes made since."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import from_json

from tfrec.config import Config
from tfrec.errors import UserError
from tfrec.online.store.cells import Batch, Rows, read_column

# In the `people` table. Any other value there maps a column to its value and the time at which it was set.
DELETED = b"deleted"
Profile = dict[str, Any]


def profile_of(loaded: bytes | None, changes: bytes | None) -> Profile:
    profile = from_json(loaded) if loaded else {}
    return profile | {column: value for column, (value, _) in from_json(changes).items()} if changes else profile


def audience_of(profile: Mapping[str, Any], columns: Sequence[str]) -> str | None:
    values = [profile.get(column) for column in columns]
    return None if None in values else "\0".join(map(str, values))


def read_profiles(rows: Rows, config: Config) -> list[tuple[str, Profile]]:
    """Each row's user, and the columns that it names."""
    settings = config.users
    if not (config.events.user and settings.features):
        raise UserError("This run has no profiles: its config lists no users.features.")
    id_column = settings.id or config.events.user
    batch = Batch(rows, settings, "users", config.features.time_zone, [id_column, *settings.features])
    users = read_column(batch.table, id_column, "id", required=True)
    profiles: list[Profile] = [{} for _ in users]
    for column, kind in settings.features.items():
        for profile, named, value in zip(
            profiles, batch.names(column), read_column(batch.table, column, kind), strict=True
        ):
            if named:
                profile[column] = value
    return list(zip(users, profiles, strict=True))
