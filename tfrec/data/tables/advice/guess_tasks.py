"""Which columns or event types are labels."""

import re
from dataclasses import replace

import polars as pl

from tfrec.config.tables import Condition, Task
from tfrec.data.tables.advice import names
from tfrec.data.tables.advice.draft import Draft
from tfrec.data.tables.advice.profile import holds_times, try_read
from tfrec.data.tables.labels import read_label
from tfrec.data.tables.raw import RawTable
from tfrec.data.tables.wording import count_of


def _in_funnel_order(candidates: list[str]) -> dict[str, str]:
    """The column or event type for each task."""
    found = {names.action_named(each): each for each in reversed(candidates)}
    return {task: found[task] for task in names.ACTIONS if task in found}


def guess_typed_tasks(log: RawTable, column: str, draft: Draft) -> RawTable | None:
    """Tasks from a column of event types. Returns the impressions, or None if the column is not such a one."""
    counts = dict(log.read(column, "category").drop_nulls().value_counts(sort=True, name="\0count").rows())
    actions = _in_funnel_order(list(counts))
    impression = next(iter(names.named_like(counts, names.IMPRESSIONS)), None)
    if not (impression and actions):
        return None
    draft.add(("events", "type"), column, "one row per event")
    draft.add(("events", "impression"), impression, f"{count_of(counts[impression])}, which the actions are joined to")
    draft.add(("events", "window_hours"), 24, "how long after an impression an action still counts")
    for task, value in actions.items():
        draft.add(("tasks", task), {"column": column, "equals": value}, count_of(counts[value], "event"))
    return log.take(log.passes(column, Condition(equals=impression)))


def guess_list_tasks(log: RawTable, free: list[str], draft: Draft) -> None:
    """Tasks from lists of IDs beside the list of shown ones. Takes their columns out of `free`."""
    for task, column in _in_funnel_order(free).items():
        free.remove(column)
        filled = try_read(log, column, "tags") is not None
        # One flag for a whole search does not say which item it was.
        listed = filled and try_read(log, column, "flag") is None
        draft.add(("tasks", task), {"column": column}, "a list of IDs" if listed else "it lists no IDs", used=listed)


def guess_label_tasks(log: RawTable, free: list[str], timed: bool, draft: Draft) -> dict[str, pl.Series]:
    """Tasks from columns of flags, marks, counts or times, and their labels. Takes their columns out of `free`."""
    columns = _in_funnel_order(free)
    times = {re.sub("_(at|time|timestamp)$", "", names.snake_case(each)): each for each in free if timed}
    by_time = {task: times[name] for task, name in _in_funnel_order(list(times)).items()}
    # Without clicks this is a log of orders, in which `paid_at` is no label.
    if "click" in by_time:
        columns = by_time | columns
    labels: dict[str, pl.Series] = {}
    for task in filter(columns.__contains__, names.ACTIONS):
        if (setting := _as_task(log, columns[task], timed)) is None:
            continue
        free.remove(columns[task])
        label = read_label(replace(log, notes=[]), task, Task.model_validate(setting))
        if label.n_unique() == 1:
            draft.add(("tasks", task), setting, "it has one class", used=False)
            continue
        parents = [name for name, parent in labels.items() if not (label & ~parent).any()]
        if parents and label.sum() >= 10:
            setting["given"] = parents[-1]
        labels[task] = label
        draft.add(("tasks", task), setting, f"positive in {int(label.sum()) / len(label):.2%} of rows")
    return labels


def _as_task(log: RawTable, column: str, timed: bool) -> dict[str, object] | None:
    if try_read(log, column, "flag") is not None:
        return {"column": column}
    if timed and holds_times(log, column) and try_read(log, column, "time") is not None:
        return {"column": column, "known_at": column}
    if (numbers := try_read(log, column, "number")) is not None:
        counts = (numbers == numbers.floor()).all() and not names.mentions(column, names.TIMES)
        return {"column": column, "at_least": 1} if counts else None
    if (marks := try_read(log, column, "category")) is not None and marks.drop_nulls().n_unique() == 1:
        return {"column": column, "equals": marks.drop_nulls()[0]}
    return None


def offer_flags_as_tasks(log: RawTable, free: list[str], draft: Draft) -> None:
    """When no name says which column is the label, the user has to."""
    for column in free:
        flags = try_read(log, column, "flag")
        if flags is not None and flags.drop_nulls().n_unique() == 2:
            reason = "if this is a label, uncomment it, and do not use it as a feature"
            draft.add(("tasks", names.snake_case(column) or "label"), {"column": column}, reason, used=False)
    draft.notes.append("No label was found. Without `tasks`, every row is a positive, as in a log of purchases.")
