"""Taking deleted users out of a log that is already numbered."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from tfrec.data.fitting import FORGOTTEN, field_values
from tfrec.data.log import Log
from tfrec.data.numbering import ROW_NUMBER
from tfrec.data.prepared import Prepared


def is_deleted(users: pl.DataFrame, deleted: Collection[str]) -> pl.Series:
    return users["id"].is_in(list(deleted)).fill_null(False)


def vocabularies_without(prepared: Prepared, deleted: Collection[str]) -> dict[str, pl.Series]:
    """A value that only these users had gives way to a mark, so that all others keep their codes."""
    users, vocabularies = prepared.log.users, dict(prepared.vocabularies)
    if not (gone := is_deleted(users, deleted)).any():
        return vocabularies
    for field in prepared.schema.discrete("user"):
        theirs, others = (field_values(field, users.filter(each))["value"].implode() for each in (gone, ~gone))
        value, name = pl.col("value"), f"user/{field.name}"
        marked = pl.when(value.is_in(theirs) & ~value.is_in(others)).then(FORGOTTEN + ROW_NUMBER.cast(pl.String))
        vocabularies[name] = vocabularies[name].to_frame().select(value=marked.otherwise(value))["value"]
    return vocabularies


def asked_by_others(log: Log, gone: np.ndarray) -> np.ndarray:
    """Which queries stay when these rows of the users table go. The empty one always does."""
    asked = np.bincount(log.column("query")[~gone[log.column("user")]], minlength=log.queries.height) > 0
    asked[0] = True
    return asked


def without_users(log: Log, deleted: Collection[str]) -> tuple[Log, np.ndarray]:
    """The log without their rows, their profiles and the queries that only they asked; and which rows are left.

    Its tables need `with_parts` again.
    """
    stays = ~is_deleted(log.users, deleted).to_numpy()
    kept, asked = stays[log.column("user")], asked_by_others(log, ~stays)
    events = log.events.filter(kept)
    for column, left in (("user", stays), ("query", asked), ("request", kept)):
        numbers = (np.cumsum(left) - 1)[events[column].to_numpy()]
        events = events.with_columns(pl.Series(column, numbers, events[column].dtype))
    return replace(log, events=events, users=log.users.filter(stays), queries=log.queries.filter(asked)), kept
