"""Each task's label, from a column of the impression's own row."""

import polars as pl

from tfrec.config.tables import Condition, Task
from tfrec.data.tables.raw import RawTable
from tfrec.data.tables.values import to_flag
from tfrec.data.tables.wording import count_of, examples_of
from tfrec.errors import UserError


def read_label(table: RawTable, name: str, task: Task) -> pl.Series:
    if task.equals is not None or task.at_least is not None:
        return table.passes(task.column, Condition(equals=task.equals, at_least=task.at_least))
    if task.column == task.known_at:
        return table.read(task.column, "time").is_not_null()
    advice = f" Say which values are positive with tasks.{name}.equals or tasks.{name}.at_least."
    flags = table.convert(task.column, lambda cells: to_flag(cells, advice))
    if flags.has_nulls():
        table.notes.append(f"Column {task.column!r} is blank in {count_of(flags.null_count())}: negatives for {name}.")
    return flags.fill_null(False)


def read_known(table: RawTable, name: str, column: str, label: pl.Series, time: pl.Series) -> pl.Series:
    """When each positive became known, which is never before its impression."""
    known = table.read(column, "time")
    if early := (label & (known < time)).sum():
        table.notes.append(
            f"Column {column!r} is before the event's time in {count_of(early)}: {name} is known at once."
        )
    return pl.select(pl.when(label & (known >= time)).then(known)).to_series()


def check_labels(events: pl.DataFrame, tasks: dict[str, Task], table: RawTable) -> None:
    train = events["split"].is_in(["train", "past"])
    for name, task in tasks.items():
        label = events[f"label/{name}"]
        if len(classes := label.filter(train).unique()) == 1:
            kind, advice = (
                ("positive", "For a log of positives only, such as purchases, leave `tasks` out.")
                if classes[0]
                else ("negative", f"Check tasks.{name}, or remove it.")
            )
            raise UserError(
                f"{table.name}, column {task.column!r}: task {name!r} has one class, as every training row is {kind} "
                f"(the impressions hold {examples_of(table.frame[task.column])}). {advice}"
            )
        if task.given and (orphans := (label > events[f"label/{task.given}"]).sum()):
            table.notes.append(f"Task {name} is positive without {task.given}, its `given`, in {count_of(orphans)}.")
