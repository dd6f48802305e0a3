"""From checked tables to a `Log`."""

import numpy as np
import polars as pl

from tfrec.config import Config
from tfrec.data.grouping import encode, group_minimum
from tfrec.data.log import TEST, Log, query_key
from tfrec.data.tables import Tables
from tfrec.data.tables.split import request_starts
from tfrec.features.fields import QUERY_TEXT, Field, Group, scene_key_field
from tfrec.features.statistics import ITEM_PARTS

_MAX_AUDIENCE_VALUES = 12
ROW_NUMBER = pl.int_range(pl.len(), dtype=pl.Int64)


def _first_row_with(values: pl.Expr) -> pl.Expr:
    return pl.when(values.is_not_null()).then(pl.col("number").min().over(values)).otherwise(0)


def _entities(ids: pl.Series, in_test: np.ndarray, table: pl.DataFrame | None) -> tuple[pl.DataFrame, np.ndarray]:
    """A blank row, the table's rows, then the IDs that only the events have; and each event's row in that."""
    codes, values = encode(ids)
    in_test_only = np.ones(len(values) + 1, bool)
    in_test_only[codes[~in_test]] = False
    seen = pl.DataFrame({"id": values, "in_test_only": in_test_only[1:]}).with_row_index("code", 1)
    known = seen.select("id", listed=False).clear() if table is None else table
    extra = seen.join(known.select("id"), on="id", how="anti").sort("in_test_only", "id").with_columns(listed=False)
    known = known.join(seen, on="id", how="left", maintain_order="left")
    entities = pl.concat([known.clear(1), known, extra], how="diagonal", rechunk=True).with_columns(
        pl.col("listed").fill_null(False),
        in_test_only=(pl.col("in_test_only") & ~pl.col("listed")).fill_null(False),
        number=ROW_NUMBER,
    )
    numbers = np.zeros(len(values) + 1, np.int32)
    numbers[entities["code"].drop_nulls().to_numpy()] = entities["code"].is_not_null().arg_true().to_numpy()
    return entities.drop("code"), numbers[codes]


def _choose_audience(config: Config, users: pl.DataFrame) -> list[str]:
    """By default, the first two category features with few values: usually gender and age group."""
    if config.users.audience is not None:
        return [f"feature/{name}" for name in config.users.audience]
    known = users.filter(~pl.col("in_test_only"))
    columns = [f"feature/{name}" for name, kind in config.users.features.items() if kind == "category"]
    return [column for column in columns if 1 < known[column].drop_nulls().n_unique() <= _MAX_AUDIENCE_VALUES][:2]


def with_parts(log: Log, item_fields: list[Field], audience: list[str], earlier: Log | None = None) -> Log:
    """Numbers the tables' rows, and the parts of statistics' keys that they determine.

    An attribute has the number of the first row with its value. With `earlier`, the row that stood for it there goes
    on doing so if it can, which spares renumbering the counters.
    """
    values = {field.name: field.values() for field in item_fields if field.name in ITEM_PARTS}
    values |= {"audience": pl.concat_str(audience, separator="\0")} if audience else {}
    queries = log.queries.with_columns(key=query_key(pl.col("id")), number=ROW_NUMBER)
    tables = {"query": queries.with_columns(_first_row_with(pl.col("key")).alias("part/query"))}
    for role, table in (("item", log.items), ("user", log.users)):
        tables[role] = table.with_columns(ROW_NUMBER.alias(f"part/{role}"), number=ROW_NUMBER)
    attributes = [pl.DataFrame(schema={"number": pl.Int64, "part": pl.String, "value": pl.String})]
    for name, value in values.items():
        role, column, number = log.described_by(name)[0], f"part/{name}", _first_row_with(value)
        if earlier:
            standing = earlier.described_by(name)[1].filter(pl.col(column) == pl.col("number"))
            stood = pl.struct("id", value=value).is_in(
                standing.select(pl.struct("id", value=value)).to_series().implode()
            )
            number = pl.when(stood).then("number").min().over(value).fill_null(number)
        tables[role] = tables[role].with_columns(number.alias(column))
        standing = tables[role].filter(pl.col(column) == pl.col("number"))[1:]
        attributes.append(standing.select("number", part=pl.lit(name), value=value))
    return Log(log.events, tables["item"], tables["user"], tables["query"], log.scenes, pl.concat(attributes))


def _with_requests(events: pl.DataFrame) -> pl.DataFrame:
    split, time, user, query = (events[name].to_numpy() for name in ("split", "time", "user", "query"))
    request = encode(events["request"])[0] if "request" in events else np.zeros(len(time), np.int32)
    as_of = request_starts(time, request, user)
    if len(others := np.flatnonzero(np.isin(request, request[(split == TEST) & (request > 0)]) & (split != TEST))):
        # A test row must not move the start of the other rows of its request.
        as_of[others] = request_starts(time[others], request[others], user[others])
    # Rows without a request are judged together if they share a time.
    first = group_minimum(np.arange(len(time)), request, np.where(request > 0, time[0], time), split, user, query)
    return events.with_columns(as_of=as_of, request=first)


def number_log(
    tables: Tables, config: Config, fields: dict[Group, list[Field]], audience: list[str] | None
) -> tuple[Log, list[str]]:
    """Also returns the users' columns that make up the audience, which are chosen here unless they are given.

    Empties `tables.events`, so that each column of text is freed as soon as it has been numbered.
    """
    scene_field = scene_key_field(fields["scene"])
    events, tables.events = tables.events, tables.events.clear()
    events = events.with_columns(
        *(pl.lit(None, pl.String).alias(role) for role in ("item", "user", "query") if role not in events),
        *([] if config.events.time else [pl.lit(0, pl.Int64).alias("time")]),
        *([] if config.tasks else [pl.lit(1, pl.Int8).alias("label/taken")]),
        *(pl.col("query").alias(QUERY_TEXT) for field in fields["scene"] if field.column == QUERY_TEXT),
        split=pl.col("split").to_physical().cast(pl.Int8),
        scene=scene_field.values() if scene_field else pl.lit(None, pl.String),
    )
    in_test, entities = events["split"].to_numpy() == TEST, []
    for role, table in (("item", tables.items), ("user", tables.users), ("query", None), ("scene", None)):
        numbered, numbers = _entities(events[role], in_test, table)
        events = events.with_columns(pl.Series(role, numbers))
        entities.append(numbered)
    items, users, queries, scenes = entities
    events = _with_requests(events)

    if not tables.has_catalogue:
        items = items.with_columns(listed=pl.col("id").is_not_null())
    audience = _choose_audience(config, users) if audience is None else audience
    labels = [f"label/{name}" for name in config.tasks or ["taken"]]
    events = events.select(pl.exclude(labels), *labels)
    return with_parts(Log(events, items, users, queries, scenes, pl.DataFrame()), fields["item"], audience), audience
