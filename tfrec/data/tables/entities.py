"""Items and users: from a table of their own, or from the event rows."""

from collections.abc import Collection
from typing import Any

import polars as pl

from tfrec.config.tables import Items, Table, Users, as_list
from tfrec.data.tables.raw import RawTable
from tfrec.data.tables.stack import open_table
from tfrec.data.tables.values import to_text
from tfrec.data.tables.wording import count_of
from tfrec.errors import UserError

ITEM_ROLES = {
    **dict.fromkeys(["category", "top_category", "brand", "shop", "form"], "category"),
    "price": "number",
    "published": "time",
    "available": "flag",
}


def detail_columns(settings: Items | Users, section: str) -> dict[str, str]:
    """Each column that describes an item or a user, with the setting that names it."""
    columns = dict.fromkeys(settings.features, f"{section}.features")
    if isinstance(settings, Items):
        for role in ("title", *ITEM_ROLES):
            columns |= dict.fromkeys(as_list(getattr(settings, role)), f"items.{role}")
    return columns


def read_entities(
    settings: Items | Users,
    role: str,
    events: pl.DataFrame,
    log: RawTable,
    given: Any = None,
    deleted: Collection[str] = (),
) -> pl.DataFrame:
    """`role` is `item` or `user`, `log` is aligned with `events`, and a `given` frame replaces the table's files."""
    if settings.path is None and given is None:
        return _described(settings, *_from_events(settings, role, events, log))
    entities, table = read_own_table(settings, role, getattr(log.settings, role), log.zone, log.notes, given)
    if (gone := entities["id"].is_in(list(deleted))).any():
        log.notes.append(f"Dropped the profiles of {count_of(gone.sum(), 'deleted user')}.")
        entities = entities.filter(~gone)
    if entities.height:
        _count_misses(events[role], entities["id"], role, table, log)
    return entities


def _described(settings: Items | Users, table: RawTable, ids: pl.Series, listed: pl.Series) -> pl.DataFrame:
    columns = {"id": ids}
    if isinstance(settings, Items):
        columns |= _item_roles(settings, table)
    return pl.DataFrame(columns | table.read_features(settings.features, "feature") | {"listed": listed})


def _item_roles(settings: Items, table: RawTable) -> dict[str, pl.Series]:
    columns = {}
    if parts := [table.read(column, "text").rename(f"{index}") for index, column in enumerate(as_list(settings.title))]:
        columns["title"] = to_text(pl.select(pl.concat_str(parts, separator=" ", ignore_nulls=True)).to_series(), [""])
    for role, kind in ITEM_ROLES.items():
        if (column := getattr(settings, role)) is not None:
            columns[role] = table.read(column, kind)
    if "available" in columns:
        columns["available"] = columns["available"].fill_null(True)
    return columns


def read_own_table(
    settings: Items | Users, role: str, log_column: str, zone: str, notes: list[str], given: Any
) -> tuple[pl.DataFrame, RawTable]:
    section = f"{role}s"
    id_column = settings.id or log_column
    wanted = {id_column: f"{section}.id"} | detail_columns(settings, section)
    table = open_table(settings, section, wanted, zone, notes, given).filtered()
    table = table.drop(table.read(id_column, "id").is_null(), f"with no ID in column {id_column!r}")
    ids = table.read(id_column, "id")
    if (repeated := ~ids.is_first_distinct()).any():
        row = repeated.arg_true()[0]
        raise UserError(
            f"{table.place(row)}, column {id_column!r}: duplicate {role} ID {ids[row]!r}, first seen in "
            f"{table.place((ids == ids[row]).arg_true()[0])} ({count_of(repeated.sum(), 'duplicate')} in all). "
            f"Keep one row per {role}, in the file or with {section}.where."
        )
    return _described(settings, table, ids, pl.repeat(True, len(ids), eager=True)), table


def _from_events(
    settings: Table, role: str, events: pl.DataFrame, log: RawTable
) -> tuple[RawTable, pl.Series, pl.Series]:
    """Each one's latest row. Test rows only count for those that have no other, so they cannot affect training."""
    if settings.where:
        raise UserError(f"{role}s.where needs {role}s.path. To filter the log, use events.where.")
    rows = events.select(
        id=role, test=pl.col("split") == "test", time="time" if "time" in events.columns else pl.lit(0)
    )
    rows = rows.with_row_index("row").drop_nulls("id")
    latest = (
        rows.group_by("id", "test")
        .agg(first=pl.col("row").min(), row=pl.col("row").filter(pl.col("time") == pl.col("time").max()).max())
        .sort("test", "first")
        .unique("id", keep="first", maintain_order=True)
    )
    # How these columns are written can be said beside them, as well as under `events`.
    spelling = {
        name: value
        for name in ("missing", "decimal", "time_format", "tag_separator")
        if (value := getattr(settings, name))
    }
    table = log.take(latest["row"]).with_settings(spelling)
    return table, latest["id"], ~latest["test"]


def _count_misses(wanted: pl.Series, ids: pl.Series, role: str, table: RawTable, log: RawTable) -> None:
    missed = wanted.filter(~wanted.is_in(ids.implode()))
    if missed.is_empty():
        return
    if len(missed) == wanted.count():
        raise UserError(
            f"No {role} of {log.name} is in {table.name}: column {getattr(log.settings, role)!r} has IDs like "
            f"{missed[0]!r}, and the {role}s are like {ids[0]!r}. Check events.{role} and {role}s.id."
        )
    note = (
        f"The {role}s table lacks {count_of(missed.n_unique(), role)}, such as {missed[0]!r}, "
        f"which occur in {count_of(len(missed), 'event')} ({len(missed) / len(wanted):.1%})"
    )
    if (
        missed.unique()
        .str.strip_chars_start("0")
        .str.to_lowercase()
        .is_in(ids.str.strip_chars_start("0").str.to_lowercase().implode())
        .any()
    ):
        note += "; some differ from a listed ID only in leading zeros or case"
    table.notes.append(note + ".")
