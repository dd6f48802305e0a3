"""The checked tables as row numbers.

Number 0 is "none" everywhere: a guest, an empty query, padding. Whatever occurs only in test rows is numbered last,
so test rows change no other number and an export can cut them off.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tfrec.config import Config
from tfrec.data.tables import Tables
from tfrec.features.fields import QUERY_TEXT, Field, Group, scene_key_field
from tfrec.features.statistics import ITEM_PARTS

SPLITS = ("train", "valid", "test")
# `PAST` rows were trained on before a warm start. They count in histories, statistics and vocabularies only.
TRAIN, VALID, TEST, PAST = range(4)
_MAX_AUDIENCE_VALUES = 12


@dataclass
class Log:
    """`events` has one row per impression; the other frames start with a blank row and end with `in_test_only` rows.

    Columns of `events`: `split`, `item`, `user`, `query`, `scene` (row numbers), `request` (the first of the rows
    judged together), `time`, `as_of` (the start of the row's request), and the `position`, `label/`, `known/`, `scene/`
    and `candidate/` columns of the checked table. `items`, `users` and `queries` have a `part/<name>` column for each
    part of a statistic's key that they determine.
    """

    events: pl.DataFrame
    items: pl.DataFrame
    users: pl.DataFrame
    queries: pl.DataFrame
    scenes: pl.DataFrame

    def column(self, name: str) -> np.ndarray:
        return self.events[name].to_numpy()

    def rows(self, split: int) -> np.ndarray:
        return np.flatnonzero(self.column("split") == split)

    def labels(self) -> np.ndarray:
        return self.events.select(pl.col("^label/.*$")).to_numpy()

    def request_parts(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The parts of statistics' keys that the requests of these event rows give."""
        user, query, scene = (self.column(name)[rows] for name in ("user", "query", "scene"))
        return _parts(self.users, user) | _parts(self.queries, query) | {"scene": scene.astype(np.int64)}

    def item_parts(self, items: np.ndarray) -> dict[str, np.ndarray]:
        return _parts(self.items, items)


def part_columns(table: pl.DataFrame) -> dict[str, np.ndarray]:
    return {name[5:]: table[name].to_numpy() for name in table.columns if name.startswith("part/")}


def _parts(table: pl.DataFrame, rows: np.ndarray) -> dict[str, np.ndarray]:
    return {name: values[rows] for name, values in part_columns(table).items()}


def _numbered(values: pl.Expr) -> pl.Expr:
    """Gives each value the number of the first row that has it, and null 0."""
    first_row = pl.col("number").min().over(values)
    return pl.when(values.is_not_null()).then(first_row).otherwise(0)


def _entities(events: pl.DataFrame, role: str, table: pl.DataFrame | None = None) -> tuple[pl.DataFrame, pl.Series]:
    """A blank row, the table's rows, then the IDs that only the events have; and each event's row in that."""
    seen = events.group_by(id=role).agg(in_test_only=(pl.col("split") == TEST).all()).drop_nulls("id")
    known = seen.select("id", listed=False).clear() if table is None else table
    extra = seen.join(known, on="id", how="anti").sort("in_test_only", "id").select("id", listed=False)
    entities = (
        pl.concat([known.clear(1), known, extra], how="diagonal")
        .join(seen, on="id", how="left", maintain_order="left")
        .with_columns(in_test_only=(pl.col("in_test_only") & ~pl.col("listed")).fill_null(False))
        .with_columns(pl.col("listed").fill_null(False), number=pl.int_range(pl.len(), dtype=pl.Int64))
    )
    numbers = events.select(id=role).join(entities.select("id", "number"), "id", "left", maintain_order="left")
    return entities, numbers["number"].fill_null(0).cast(pl.Int32).alias(role)


def _audience(config: Config, users: pl.DataFrame) -> list[str]:
    """By default, the first two category features with few values: usually gender and age group."""
    if config.users.audience is not None:
        return [f"feature/{name}" for name in config.users.audience]
    known = users.filter(~pl.col("in_test_only"))
    columns = [f"feature/{name}" for name, kind in config.users.features.items() if kind == "category"]
    return [column for column in columns if 1 < known[column].drop_nulls().n_unique() <= _MAX_AUDIENCE_VALUES][:2]


def query_key(query: pl.Expr) -> pl.Expr:
    """Queries that differ only in ASCII case or outer spaces share their statistics. The graph does the same."""
    upper = [chr(code) for code in range(ord("A"), ord("Z") + 1)]
    return query.str.strip_chars(" \t\n\r\v\f").str.replace_many(upper, [letter.lower() for letter in upper])


def _requests(events: pl.DataFrame, config: Config) -> pl.DataFrame:
    as_of = pl.col("time")
    together = pl.col("time").cast(pl.String)
    if config.events.request:
        named = pl.col("request").is_not_null()
        start = as_of.min().over("request", "user")
        start_without_test = as_of.min().over("request", "user", pl.col("split") == TEST)
        as_of = pl.when(~named).then(as_of).when(pl.col("split") == TEST).then(start).otherwise(start_without_test)
        together = pl.when(named).then("r" + pl.col("request")).otherwise(together)
    events = events.with_columns(as_of=as_of, together=together, request=pl.int_range(pl.len(), dtype=pl.Int64))
    return events.with_columns(pl.col("request").min().over("split", "together", "user", "query")).drop("together")


def number_log(tables: Tables, config: Config, fields: dict[Group, list[Field]]) -> Log:
    scene_field = scene_key_field(fields["scene"])
    events = tables.events.with_columns(
        *(pl.lit(None, pl.String).alias(role) for role in ("item", "user", "query") if role not in tables.events),
        *([] if config.events.time else [pl.lit(0, pl.Int64).alias("time")]),
        *([] if config.tasks else [pl.lit(1, pl.Int8).alias("label/taken")]),
        *(pl.col("query").alias(QUERY_TEXT) for field in fields["scene"] if field.column == QUERY_TEXT),
        split=pl.col("split").replace_strict(SPLITS, range(3), return_dtype=pl.Int8),
        scene=scene_field.values() if scene_field else pl.lit(None, pl.String),
    )
    items, item = _entities(events, "item", tables.items)
    users, user = _entities(events, "user", tables.users)
    queries, query = _entities(events, "query")
    scenes, scene = _entities(events, "scene")
    events = _requests(events.with_columns(item, user, query, scene), config)

    if config.items.path is None:
        items = items.with_columns(listed=pl.col("id").is_not_null())
    keyed = [field for field in fields["item"] if field.name in ITEM_PARTS]
    row_number = pl.col("number")
    items = items.with_columns(
        row_number.alias("part/item"), *(_numbered(field.values()).alias(f"part/{field.name}") for field in keyed)
    )
    users = users.with_columns(row_number.alias("part/user"))
    if audience := _audience(config, users):
        group = pl.concat_str(audience, separator="\0")
        users = users.with_columns(_numbered(group).alias("part/audience"))
    queries = queries.with_columns(key=query_key(pl.col("id"))).with_columns(
        _numbered(pl.col("key")).alias("part/query")
    )
    labels = [f"label/{name}" for name in config.tasks or ["taken"]]
    return Log(events.select(pl.exclude(labels), *labels), items, users, queries, scenes)
