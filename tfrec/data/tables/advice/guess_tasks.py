"""Which columns or event types are labels."""

import polars as pl

from tfrec.config.tables import Condition
from tfrec.data.tables.advice import names
from tfrec.data.tables.advice.draft import Draft
from tfrec.data.tables.advice.profile import try_read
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


def guess_label_tasks(log: RawTable, free: list[str], draft: Draft) -> dict[str, pl.Series]:
    """Tasks from columns of flags or counts, and their labels. Takes their columns out of `free`."""
    labels: dict[str, pl.Series] = {}
    for task, column in _in_funnel_order(free).items():
        setting: dict[str, object] = {"column": column}
        if (flags := try_read(log, column, "flag")) is not None:
            label = flags.fill_null(False)
        elif try_read(log, column, "position") is not None:
            setting["at_least"] = 1
            label = log.passes(column, Condition(at_least=1))
        else:
            continue
        free.remove(column)
        if label.n_unique() == 1:
            draft.add(("tasks", task), setting, "it has one class", used=False)
            continue
        parents = [name for name, parent in labels.items() if not (label & ~parent).any()]
        if parents and label.sum() >= 10:
            setting["given"] = parents[-1]
        labels[task] = label
        draft.add(("tasks", task), setting, f"positive in {int(label.sum()) / len(label):.2%} of rows")
    return labels


def offer_flags_as_tasks(log: RawTable, free: list[str], draft: Draft) -> None:
    """When no name says which column is the label, the user has to."""
    for column in free:
        flags = try_read(log, column, "flag")
        if flags is not None and flags.drop_nulls().n_unique() == 2:
            reason = "if this is a label, uncomment it, and do not use it as a feature"
            draft.add(("tasks", names.snake_case(column) or "label"), {"column": column}, reason, used=False)
    draft.notes.append("No label was found. Without `tasks`, every row is a positive, as in a log of purchases.")
