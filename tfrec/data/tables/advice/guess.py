"""A first config from the files' column names and values."""

import os
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from tfrec.config.tables import Table
from tfrec.data.tables.advice import names
from tfrec.data.tables.advice.draft import Draft
from tfrec.data.tables.advice.guess_rows import guess_guests, guess_undone
from tfrec.data.tables.advice.guess_tasks import (
    guess_label_tasks,
    guess_list_tasks,
    guess_typed_tasks,
    offer_flags_as_tasks,
)
from tfrec.data.tables.advice.leaks import find_leak
from tfrec.data.tables.advice.profile import (
    candidates,
    feature_type,
    fits,
    follows,
    holds_id_lists,
    holds_times,
    holds_times_of_day,
    holds_unread_times,
    try_read,
)
from tfrec.data.tables.entities import ITEM_ROLES
from tfrec.data.tables.events import ROLES
from tfrec.data.tables.raw import RawTable
from tfrec.data.tables.split import to_split
from tfrec.data.tables.stack import open_table
from tfrec.data.tables.wording import examples_of
from tfrec.errors import UserError
from tfrec.features.statistics import MS_PER_DAY

_SAMPLE_ROWS, _BLOCK_ROWS = 200_000, 1000


def guess_config(events: Path, items: Path | None, users: Path | None, folder: Path) -> Draft:
    """`folder` is where the config will be: its paths are relative to that."""
    draft = Draft()
    log = _sample(_open("events", events, folder, draft))
    given = {"item": items, "user": users}
    described = {role: _open(f"{role}s", path, folder, draft) for role, path in given.items() if path}

    # The columns that have no use yet. Each guess takes its own out.
    free = log.source.columns
    roles = {role: _guess_join(log, free, table, role, draft) for role, table in described.items()}
    _guess_event_roles(log, free, roles, draft)
    if "user" in roles:
        log = guess_guests(log, roles["user"], draft)
    has_items = "item" in roles
    log, labels = _guess_tasks(log, free, roles, draft)
    if "position" in roles and (leak := find_leak(log.frame[roles["position"]], labels)):
        draft.withdraw(("events", "position"), f"left out: it gives the label away, as {leak}")
    if not has_items:
        _rank_without_items(log, labels, draft)
    elif "item" in roles and items is None:
        _guess_item_roles(log, free, draft)
    if not draft.has("tasks"):
        offer_flags_as_tasks(log, free, draft)
    positives_only = has_items and not draft.has("tasks")
    if positives_only:
        guess_undone(log, free, draft)
    for column in free:
        owner = _owner(log, column, roles, described)
        _guess_feature(log, column, owner, labels, draft, positives_only)
    return draft


def _open(section: str, path: Path, folder: Path, draft: Draft) -> RawTable:
    table = open_table(Table(path=path.absolute()), section, {}, "UTC", draft.notes)
    header = pl.Series(table.source.columns)
    if header.str.contains(r"^[\d\s.,:/-]+$").sum() >= len(header) / 2:
        raise UserError(
            f"{table.name} seems to have no header: its first row is {examples_of(header)}. "
            f"Add a line of column names, or write the config yourself, with {section}.columns."
        )
    draft.add((section, "path"), os.path.relpath(path.resolve(), folder.resolve()))
    return table


def _sample(log: RawTable) -> RawTable:
    """Blocks keep requests whole, and are spread out because a log may be sorted by label or by type."""
    block = pl.int_range(log.frame.height, eager=True) // _BLOCK_ROWS
    return log.take(block % (log.frame.height // _SAMPLE_ROWS + 1) == 0)


def _guess_join(log: RawTable, free: list[str], table: RawTable, role: str, draft: Draft) -> str:
    """Finds the pair of columns that joins the log to `table`, and describes that table. Returns the log's column."""
    patterns = names.EVENT_ROLES[role]
    columns = table.source.columns
    id_columns = names.named_like(columns, [*patterns, "id"]) or columns[:1]
    named = candidates(log, free, patterns)
    if not free:
        raise UserError(f"{log.name} has no column left to name the {role}.")
    overlaps = {(ours, theirs): _overlap(log, ours, table, theirs) for ours in named or free for theirs in id_columns}
    column, id_column = max(overlaps, key=overlaps.__getitem__)
    if not named and not overlaps[column, id_column]:
        raise UserError(f"No column of {log.name} holds the IDs in column {id_column!r} of {table.name}.")
    free.remove(column)
    draft.add(("events", role), column, f"joins {table.section}.id")
    draft.add((table.section, "id"), id_column, _examples(table, id_column))
    columns.remove(id_column)
    if (has_id := table.frame[id_column].is_not_null()).any():
        table = table.take(has_id)
    if role == "item":
        _guess_item_roles(table, columns, draft)
    for each in columns:
        _guess_feature(table, each, (table.section, "features"), {}, draft)
    return column


def _overlap(log: RawTable, column: str, table: RawTable, id_column: str) -> int:
    """How many of the log's distinct IDs the table has."""
    ours, theirs = try_read(log, column, "id"), try_read(table, id_column, "id")
    if holds_id_lists(log.frame[column]) and (lists := try_read(log, column, "tags")) is not None:
        ours = lists.str.split(",").explode()
    return 0 if ours is None or theirs is None else int(ours.unique().is_in(theirs.implode()).sum())


def _guess_event_roles(log: RawTable, free: list[str], roles: dict[str, str], draft: Draft) -> None:
    def plays(column: str, role: str) -> bool:
        if role == "split":
            try:
                return bool(len(log.convert(column, to_split)))
            except UserError:
                return False
        if role == "request" and fits(log, column, "id"):
            # A session with several searches is not one request.
            return "query" not in roles or follows(log, roles["query"], column) is not False
        # IDs that cannot be read still play their role, and the check that follows says what is wrong with them.
        return role in ("item", "user") or fits(log, column, ROLES[role])

    def assign(role: str, columns: Iterable[str]) -> None:
        if column := next(iter(columns), None):
            roles[role] = column
            free.remove(column)
            draft.add(("events", role), column, _examples(log, column))

    for role in (*ROLES, "split"):
        if role not in roles:
            assign(role, (each for each in candidates(log, free, names.EVENT_ROLES[role]) if plays(each, role)))
    if "time" not in roles:
        # An outcome's time is blank where there was no outcome.
        full = [each for each in free if log.frame[each].count() > 0.95 * log.frame.height]
        # A time that cannot be read yet is better than none: the check that follows asks for its format.
        named = names.named_like(full, names.EVENT_ROLES["time"])
        unread = [each for each in named if holds_unread_times(log.frame[each])]
        assign("time", [each for each in full if holds_times(log, each)] or unread)
    if "time" in roles:
        assign("time_of_day", (each for each in free if _completes(log, roles["time"], each)))


def _completes(log: RawTable, day: str, clock: str) -> bool:
    if not holds_times_of_day(log.frame[clock]) or names.mentions(clock, names.OUTCOMES):
        return False
    days = try_read(log.with_settings({"time_format": "day_first"}), day, "time")
    days = try_read(log, day, "time") if days is None else days
    return days is not None and (days % MS_PER_DAY == 0).all()


def _guess_tasks(
    log: RawTable, free: list[str], roles: dict[str, str], draft: Draft
) -> tuple[RawTable, dict[str, pl.Series]]:
    """By the log's shape. Returns its impressions, and their labels if they are in their own rows."""
    if "item" in roles and holds_id_lists(log.frame[roles["item"]]):
        draft.add(("events", "lists"), True, "one row per search, which lists the items shown")
        guess_list_tasks(log, free, draft)
        del roles["item"]  # No column of such a row describes one item.
        return log, {}
    if {"item", "time"} <= roles.keys() and {"user", "request"} & roles.keys():
        # Events of a page or a session name no item, and label none.
        items = try_read(log, roles["item"], "id")
        about_items = log if items is None else log.take(items.is_not_null())
        for column in names.named_like(free, names.EVENT_ROLES["type"]):
            if fits(about_items, column, "category") and (shown := guess_typed_tasks(about_items, column, draft)):
                free.remove(column)
                return shown, {}
    return log, guess_label_tasks(log, free, "time" in roles, draft)


def _rank_without_items(log: RawTable, labels: dict[str, pl.Series], draft: Draft) -> None:
    draft.add(("events", "item"), "item_id", "no column is named like an item ID", used=False)
    if labels:
        draft.add(("stages",), ["ranker"], "all that can be trained without items")
    draft.notes.append(f"No item column was found among {examples_of(pl.Series(log.source.columns), limit=40)}.")


def _guess_item_roles(table: RawTable, free: list[str], draft: Draft) -> None:
    def plays(column: str, role: str, kind: str) -> bool:
        # In a log, `created_at` is the event's time and not the item's.
        if role == "published":
            return table.section == "items" and holds_times(table, column)
        return fits(table, column, kind)

    for role, kind in ({"title": "text"} | ITEM_ROLES).items():
        named = candidates(table, free, names.ITEM_ROLES[role])
        if column := next((each for each in named if plays(each, role, kind)), None):
            free.remove(column)
            draft.add(("items", role), column, _examples(table, column))


def _owner(log: RawTable, column: str, roles: dict[str, str], described: dict[str, RawTable]) -> tuple[str, str]:
    """Where a column of the log belongs, by what it varies with."""
    keys = {role: key for role, key in roles.items() if role in ("item", "user", "request") and fits(log, key, "id")}
    for role in ("item", "user"):
        if role in keys and role not in described and follows(log, column, keys[role]):
            return f"{role}s", "features"
    per_item = "item" in keys and (follows(log, column, keys["item"]) or names.mentions(column, "price|discount|item"))
    per_candidate = per_item or ("request" in keys and follows(log, column, keys["request"]) is False)
    return "events", "candidate_features" if per_candidate else "features"


def _guess_feature(
    table: RawTable,
    column: str,
    owner: tuple[str, str],
    labels: dict[str, pl.Series],
    draft: Draft,
    positives_only: bool = False,
) -> None:
    kind, objection = feature_type(table, column)
    values = try_read(table, column, kind)
    outcomes = names.USER_TOTALS if table.section == "users" else names.OUTCOMES
    logged_before = table.section == "events" and names.mentions(column, names.PAST)
    if values is not None and (leak := find_leak(values, labels)):
        objection = f"it gives the label away, as {leak}"
    elif names.mentions(column, outcomes) and not logged_before:
        objection = objection or "its name suggests an outcome, which would give the label away"
    elif table.section == "events" and kind == "time":
        objection = objection or "a second time in a log is often an outcome's"
    elif positives_only and owner[0] == "events" and not names.mentions(column, names.SCENE):
        objection = objection or "it may not be known until the item is chosen"
    draft.add(
        (*owner, column), kind, f"left out: {objection}" if objection else _examples(table, column), not objection
    )


def _examples(table: RawTable, column: str) -> str:
    """A config gets shared and committed, so it quotes no personal data."""
    if names.mentions(column, names.PERSONAL):
        return "personal data, which the run and its export will hold"
    return examples_of(table.frame[column].drop_nulls(), limit=3)
