"""Rows that do not mean what the others do: guests who share an ID, and purchases that were undone."""

from tfrec.config.tables import Condition
from tfrec.data.tables.advice import names
from tfrec.data.tables.advice.draft import Draft
from tfrec.data.tables.advice.profile import try_read
from tfrec.data.tables.raw import RawTable

_MOST_STATUSES = 20


def guess_guests(log: RawTable, user: str, draft: Draft) -> RawTable:
    """Returns the log with their ID blank."""
    users = try_read(log, user, "id")
    if users is None or users.drop_nulls().n_unique() < 2:
        return log
    (busiest, rows), (_, next_rows) = users.drop_nulls().value_counts(sort=True, name="\0count").head(2).rows()
    if busiest.lower() not in names.GUESTS or rows < 3 * next_rows:
        return log
    draft.add(("events", "missing", user), busiest, f"taken to mean a guest: it is in {rows / len(users):.0%} of rows")
    return log.with_settings({"missing": {user: [busiest]}})


def guess_undone(log: RawTable, free: list[str], draft: Draft) -> None:
    """For a log in which every row is a positive. Takes the columns that it filters on out of `free`."""
    for column in list(free):
        if (condition := _keeping_sales(log, column)) is None:
            continue
        kept = log.passes(column, Condition.model_validate(condition))
        if kept.any() and not kept.all():
            free.remove(column)
            reason = (
                f"the other {1 - int(kept.sum()) / len(kept):.1%} of rows look like returns, cancellations or refusals"
            )
            draft.add(("events", "where", column), condition, reason)


def _keeping_sales(log: RawTable, column: str) -> dict[str, object] | None:
    if names.named_like([column], names.QUANTITY):
        quantities = try_read(log, column, "number")
        return None if quantities is None or quantities.has_nulls() else {"at_least": 0}
    statuses = try_read(log, column, "category") if names.mentions(column, names.STATUS) else None
    if statuses is None or statuses.n_unique() > _MOST_STATUSES:
        return None
    undone = [each for each in statuses.drop_nulls().unique().sort() if names.mentions(each, names.UNDONE)]
    # An order's status on its first line alone would leave the other lines in.
    return {"not_equals": undone} if undone and not statuses.has_nulls() else None
