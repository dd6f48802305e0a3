"""The checked tables as row numbers.

Number 0 is "none" everywhere: a guest, an empty query, padding. Whatever occurs only in test rows is numbered last,
so test rows change no other number and an export can cut them off.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tfrec.features.statistics import ITEM_PARTS

SPLITS = ("train", "valid", "test")
# `PAST` rows were trained on before a warm start. They count in histories, statistics and vocabularies only.
TRAIN, VALID, TEST, PAST = range(4)
# All that a model has learned from or is about to. Wherever a split is asked for, this will do too.
LEARNED = (TRAIN, PAST)
ROLES = ("item", "user", "query", "scene")
Splits = int | Collection[int]


@dataclass
class Log:
    """`events` has one row per impression; the next four start with a blank row and end with `in_test_only` rows.

    Columns of `events`: `split`, `item`, `user`, `query`, `scene` (row numbers), `request` (the first of the rows
    judged together), `time`, `as_of` (the start of the row's request), and the `position`, `label/`, `known/`, `scene/`
    and `candidate/` columns of the checked table. `items`, `users` and `queries` have a `part/<name>` column for each
    part of a statistic's key that they determine: the number of one row that has the same value. `attributes` lists
    the `part`, `value` and `number` of those that are shops, audiences and the like.
    """

    events: pl.DataFrame
    items: pl.DataFrame
    users: pl.DataFrame
    queries: pl.DataFrame
    scenes: pl.DataFrame
    attributes: pl.DataFrame

    def column(self, name: str) -> np.ndarray:
        return self.events[name].to_numpy()

    def within(self, splits: Splits) -> np.ndarray:
        """Whether each row is in the split, or in one of them."""
        return np.logical_or.reduce([self.column("split") == split for split in np.ravel(splits).tolist()])  # type: ignore[arg-type]

    def rows(self, splits: Splits) -> np.ndarray:
        return np.flatnonzero(self.within(splits))

    @cached_property
    def _labels(self) -> np.ndarray:
        labels = self.events.select(pl.col("^label/.*$")).to_numpy()
        labels.flags.writeable = False
        return labels

    def labels(self) -> np.ndarray:
        return self._labels

    def part(self, name: str, roles: Mapping[str, np.ndarray]) -> np.ndarray:
        """One part of statistics' keys, for events with these `roles`."""
        role, table = self.described_by(name)
        if name in ("user", "item", "scene"):
            return roles[role].astype(np.int64)
        return table[f"part/{name}"].to_numpy().take(roles[role])

    def roles(self, rows: np.ndarray, names: Collection[str] = ROLES) -> dict[str, np.ndarray]:
        return {role: self.column(role).take(rows) for role in names}

    def described_by(self, part: str) -> tuple[str, pl.DataFrame]:
        """The events' column and the table that determine a part."""
        role = "item" if part in ITEM_PARTS else "user" if part == "audience" else part
        return role, {"item": self.items, "user": self.users, "query": self.queries, "scene": self.scenes}[role]

    def part_values(self, name: str) -> pl.DataFrame:
        """The `value` that each `number` of a part stands for."""
        if name == "query":
            return self.queries.filter(pl.col("part/query") == pl.col("number")).select("number", value="key")[1:]
        if name in ("user", "item", "scene"):
            return self.described_by(name)[1].select("number", value="id")[1:]
        return self.attributes.filter(part=name).select("number", "value")

    def request_parts(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The parts of statistics' keys that the requests of these event rows give."""
        roles = self.roles(rows)
        return {name: self.part(name, roles) for name in (*part_columns(self.users), "query", "scene")}

    def item_parts(self, items: np.ndarray) -> dict[str, np.ndarray]:
        return {name: values[items] for name, values in part_columns(self.items).items()}


def part_columns(table: pl.DataFrame) -> dict[str, np.ndarray]:
    return {name[5:]: table[name].to_numpy() for name in table.columns if name.startswith("part/")}


def new_numbers(old: Log, new: Log, part: str) -> np.ndarray:
    """A part's numbers in the new log, by those in the old. What is gone gets 0, and unused numbers stay."""
    before = old.part_values(part)
    both = before.join(new.part_values(part), on="value", suffix="_new")
    numbers = np.arange(before["number"].to_numpy().max(initial=0) + 1)
    numbers[before["number"].to_numpy()] = 0
    numbers[both["number"].to_numpy()] = both["number_new"].to_numpy()
    return numbers


def moves(numbers: np.ndarray) -> bool:
    return bool((numbers != np.arange(len(numbers))).any())


def query_key(query: pl.Expr) -> pl.Expr:
    """Queries that differ only in ASCII case or outer spaces share their statistics. The graph does the same."""
    upper = [chr(code) for code in range(ord("A"), ord("Z") + 1)]
    return query.str.strip_chars(" \t\n\r\v\f").str.replace_many(upper, [letter.lower() for letter in upper])
