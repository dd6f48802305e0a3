"""Logs with one row per event: carts and purchases become labels of the impression that led to them."""

import polars as pl

from tfrec.config.tables import Condition, Events, Task
from tfrec.data.tables.raw import RawTable
from tfrec.data.tables.wording import count_of, examples_of
from tfrec.errors import UserError
from tfrec.features.statistics import MS_PER_HOUR


def rows_of_type(
    table: RawTable, column: str, wanted: str | list[str] | None, setting: str, *, required: bool
) -> pl.Series:
    """A type is not `required` in a warm start: one day may well pass without a purchase."""
    if wanted is None:
        raise UserError(f"{setting} must say which type of event in column {column!r} is meant.")
    if not (rows := table.passes(column, Condition(equals=wanted))).any() and required:
        raise UserError(
            f"{table.name}, column {column!r}: no row is {wanted!r}, as {setting} says. "
            f"It holds {examples_of(table.read(column, 'category'))}."
        )
    return rows


def join_actions(
    table: RawTable,
    keys: pl.DataFrame,
    shown: pl.Series,
    events: Events,
    tasks: dict[str, Task],
    stored: pl.DataFrame | None,
) -> dict[str, pl.Series]:
    """For each task of the type column, the time of each impression's first action.

    `keys` has the table's item, time, and user or request. The `stored` impressions of a warm start come first.
    """
    type_column = str(events.type)
    types = table.read(type_column, "category")

    earlier = [] if stored is None else [stored.select(keys.columns)]
    impressions = pl.concat([*earlier, keys.filter(shown)]).with_row_index("impression")
    keys = keys.with_row_index("row")
    used, times = shown, {}
    for name, task in tasks.items():
        if task.column != type_column:
            continue
        is_action = rows_of_type(table, type_column, task.equals, f"tasks.{name}.equals", required=stored is None)
        used = used | is_action
        hours = task.window_hours or events.window_hours
        matched = _match(keys.filter(is_action), impressions, round(hours * MS_PER_HOUR))
        if matched.is_empty() and stored is None:
            raise UserError(
                f"{table.name}, column {type_column!r}: no {task.equals!r} row follows a {events.impression!r} row of "
                f"its item and its user or request within {hours:g} hours. Check events.impression, events.user and "
                f"events.window_hours, or remove tasks.{name}."
            )
        if lost := int(is_action.sum()) - matched.height:
            table.notes.append(
                f"Dropped {lost:,} of {count_of(is_action.sum(), f'{name} event')} with no impression of the item for "
                f"that user or request in the {hours:g} hours before (events.window_hours)."
            )
        first = matched.group_by("impression").agg(pl.col("time").min())
        times[name] = impressions.select("impression").join(first, on="impression", how="left", maintain_order="left")[
            "time"
        ]
    # The caller keeps only the impressions; this reports the rows that had no use at all.
    table.drop(~used, f"whose type is neither an impression nor a task, such as {examples_of(types.filter(~used))}")
    return times


def _match(actions: pl.DataFrame, impressions: pl.DataFrame, window_ms: int) -> pl.DataFrame:
    """Each action's latest earlier impression of the item: in its own request if there is one, else for its user."""
    matches = []
    for key in ("request", "user"):
        if key in actions.columns:
            earlier = impressions.select(key, "item", "time", "impression").drop_nulls().sort("time", "impression")
            found = (
                actions.drop_nulls(key)
                .sort("time")
                .join_asof(earlier, on="time", by=[key, "item"], tolerance=window_ms, check_sortedness=False)
                .drop_nulls("impression")
            )
            matches.append(found.select("impression", "time"))
            actions = actions.join(found, on="row", how="anti")
    return pl.concat(matches)
