"""A first config from the files' column names and values."""

import os
from pathlib import Path

import polars as pl

from tfrec.config.tables import Table
from tfrec.data.tables.advice import names
from tfrec.data.tables.advice.draft import Draft
from tfrec.data.tables.advice.guess_tasks import (
    guess_label_tasks,
    guess_list_tasks,
    guess_typed_tasks,
    offer_flags_as_tasks,
)
from tfrec.data.tables.advice.leaks import find_leak
from tfrec.data.tables.advice.profile import feature_type, fits, follows, holds_lists, try_read
from tfrec.data.tables.entities import ITEM_ROLES
from tfrec.data.tables.events import ROLES
from tfrec.data.tables.raw import RawTable
from tfrec.data.tables.split import to_split
from tfrec.data.tables.stack import open_table
from tfrec.data.tables.wording import examples_of
from tfrec.errors import UserError

_SAMPLE_ROWS, _BLOCK_ROWS = 200_000, 1000


def guess_config(events: Path, items: Path | None, users: Path | None, folder: Path) -> Draft:
    """`folder` is where the config will be: its paths are relative to that."""
    draft = Draft()

    def opened(section: str, path: Path) -> RawTable:
        table = open_table(Table(path=path.absolute()), section, {}, "UTC", draft.notes)
        draft.add((section, "path"), os.path.relpath(path.resolve(), folder.resolve()))
        return table

    log = opened("events", events)
    # Blocks keep requests whole, and are spread out because a log may be sorted by label or by type.
    block = pl.int_range(log.frame.height, eager=True) // _BLOCK_ROWS
    log = log.take(block % (log.frame.height // _SAMPLE_ROWS + 1) == 0)
    described = {role: opened(f"{role}s", path) for role, path in {"item": items, "user": users}.items() if path}

    free = log.source.columns
    roles = {role: _guess_join(log, free, table, role, draft) for role, table in described.items()}
    _guess_event_roles(log, free, roles, draft)
    labels: dict[str, pl.Series] = {}
    if "item" in roles and holds_lists(log.frame[roles["item"]]):
        draft.add(("events", "lists"), True, "one row per search, which lists the items shown")
        guess_list_tasks(log, free, draft)
        del roles["item"]
    else:
        can_join = {"item", "time"} <= roles.keys() and bool({"user", "request"} & roles.keys())
        for column in names.named_like(free, names.EVENT_ROLES["type"]):
            if fits(log, column, "category") and (impressions := guess_typed_tasks(log, column, can_join, draft)):
                log = impressions
                free.remove(column)
                break
        else:
            labels = guess_label_tasks(log, free, draft)
        if "item" not in roles:
            _rank_without_items(log, labels, draft)
        elif items is None:
            _guess_item_roles(log, free, draft)
    if not any(guess.used and guess.keys[0] == "tasks" for guess in draft.guesses):
        offer_flags_as_tasks(log, free, draft)
    for column in free:
        _guess_feature(log, column, _owner(log, column, roles, described), labels, draft)
    return draft


def _guess_join(log: RawTable, free: list[str], table: RawTable, role: str, draft: Draft) -> str:
    """Finds the pair of columns that joins the log to `table`, and describes that table. Returns the log's column."""
    patterns = names.EVENT_ROLES[role]
    columns = table.source.columns
    id_columns = names.named_like(columns, [*patterns, "id"]) or columns[:1]
    named = names.named_like(free, patterns)

    def overlap(pair: tuple[str, str]) -> float:
        ours, theirs = try_read(log, pair[0], "id"), try_read(table, pair[1], "id")
        return 0 if ours is None or theirs is None else ours.unique().is_in(theirs.implode()).sum()  # type: ignore[return-value]

    if not free:
        raise UserError(f"{log.name} has no column left to name the {role}.")
    column, id_column = max(((ours, theirs) for ours in named or free for theirs in id_columns), key=overlap)
    if not named and not overlap((column, id_column)):
        raise UserError(f"No column of {log.name} holds the IDs in column {id_column!r} of {table.name}.")
    free.remove(column)
    draft.add(("events", role), column, f"joins {table.section}.id")
    draft.add((table.section, "id"), id_column, examples_of(table.frame[id_column], limit=3))
    columns.remove(id_column)
    if role == "item":
        _guess_item_roles(table, columns, draft)
    for each in columns:
        _guess_feature(table, each, (table.section, "features"), {}, draft)
    return column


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

    for role in (*ROLES, "split"):
        candidates = [] if role in roles else names.named_like(free, names.EVENT_ROLES[role])
        if role == "time":
            candidates += [each for each in free if log.frame[each].dtype in (pl.Date, pl.Datetime)]
        if column := next((each for each in candidates if plays(each, role)), None):
            roles[role] = column
            free.remove(column)
            draft.add(("events", role), column, examples_of(log.frame[column], limit=2))


def _rank_without_items(log: RawTable, labels: dict[str, pl.Series], draft: Draft) -> None:
    draft.add(("events", "item"), "item_id", "no column is named like an item ID", used=False)
    if labels:
        draft.add(("stages",), ["ranker"], "all that can be trained without items")
    draft.notes.append(f"No item column was found among {examples_of(pl.Series(log.source.columns), limit=40)}.")


def _guess_item_roles(table: RawTable, free: list[str], draft: Draft) -> None:
    for role, kind in ({"title": "text"} | ITEM_ROLES).items():
        for column in names.named_like(free, names.ITEM_ROLES[role]):
            # In a log, `created_at` is the event's time and not the item's.
            if fits(table, column, kind) and (role != "published" or table.section == "items"):
                free.remove(column)
                draft.add(("items", role), column, examples_of(table.frame[column], limit=2))
                break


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
    table: RawTable, column: str, owner: tuple[str, str], labels: dict[str, pl.Series], draft: Draft
) -> None:
    kind, objection = feature_type(table, column)
    values = try_read(table, column, kind)
    logged_before = table.section == "events" and names.mentions(column, names.PAST)
    if values is not None and (leak := find_leak(values, labels)):
        objection = f"it gives the label away, as {leak}"
    elif table.section != "users" and names.mentions(column, names.OUTCOMES) and not logged_before:
        objection = objection or "its name suggests an outcome, which would give the label away"
    elif table.section == "events" and kind == "time":
        objection = objection or "a second time in a log is often an outcome's"
    reason = f"left out: {objection}" if objection else examples_of(table.frame[column].drop_nulls(), limit=3)
    draft.add((*owner, column), kind, reason, used=not objection)
