"""Fits the schema and the vocabularies on the rows that train, now or before a warm start."""

import numpy as np
import polars as pl

from tfrec.config import Config
from tfrec.data.log import LEARNED, Log, part_columns
from tfrec.errors import UserError
from tfrec.features.fields import MAX_MIN_COUNT, Field, Group, scene_key_field
from tfrec.features.schema import IMPLICIT_TASK, Schema, TaskSchema
from tfrec.features.statistics import declare_statistics

_MAX_TAGS, _TEXT_WORDS = 8, 16
# People are taken not to come back to an item when fewer of their later positives than this do, out of enough.
_RARE_RETURN, _ENOUGH_CHANCES = 0.002, 500
# Begins the vocabulary entries that stand in for deleted users' values.
FORGOTTEN = "\0deleted "

# A schema, and each discrete field's values in code order under the key `<group>/<field>`.
Fitted = tuple[Schema, dict[str, pl.Series]]


def field_values(field: Field, table: pl.DataFrame, *others: str) -> pl.DataFrame:
    """The field's values that are not missing, each tag on a row of its own, beside the other columns."""
    values = table.select(*others, value=field.values()).drop_nulls("value")
    return values.with_columns(pl.col("value").str.split(",")).explode("value") if field.type == "tags" else values


def _counts_reached(field: Field, vocabulary: pl.Series) -> pl.DataFrame:
    rows = np.searchsorted(-np.array(field.at_least), -np.arange(len(vocabulary)))
    return pl.DataFrame({"value": vocabulary, "rows": rows}).filter(~pl.col("value").str.starts_with(FORGOTTEN))


def _fit_field(field: Field, table: pl.DataFrame, earlier: tuple[Field, pl.Series] | None) -> pl.Series:
    """Completes the field from a table with a `rows` column, and returns its vocabulary."""
    present = table.select("rows", value=field.values()).drop_nulls()
    field.coverage = float(present["rows"].sum()) / float(table["rows"].sum())
    if field.type == "tags":
        most = present["value"].str.count_matches(",", literal=True).to_numpy().max(initial=0) + 1
        field.slots = earlier[0].slots if earlier else min(int(most), _MAX_TAGS)
    if field.type == "text":
        field.slots = _TEXT_WORDS
    elif field.discrete:
        counts = field_values(field, table, "rows").group_by("value").agg(pl.col("rows").sum())
        if earlier:
            counts = pl.concat([counts, _counts_reached(*earlier)]).group_by("value").agg(pl.col("rows").max())
        counts = counts.sort(["rows", "value"], descending=[True, False])
        field.at_least = np.searchsorted(-counts["rows"].to_numpy(), -np.arange(1, MAX_MIN_COUNT + 1), "right").tolist()
        return counts["value"]
    return pl.Series("value", [], pl.String)


def _entity_counts(log: Log, train: pl.DataFrame, role: str) -> pl.DataFrame:
    table = log.described_by(role)[1]
    rows = np.bincount(train[role].to_numpy(), minlength=table.height)
    return table.with_columns(rows=rows).filter(pl.col("rows") > 0)


def _value_counts(log: Log, column: str) -> pl.DataFrame:
    learned = log.events.lazy().filter(pl.col("split").is_in(LEARNED))
    return learned.group_by(column).agg(rows=pl.len().cast(pl.Int64)).collect(engine="streaming")


def _returns(train: pl.DataFrame, label: str, first_label: str) -> bool:
    """Whether users come back to an item after doing this to it."""
    train = train.filter(pl.col("user") > 0, (pl.col(label) == 1) | (pl.col(first_label) == 1))
    done_at = pl.col("time").filter(pl.col(label) == 1).min()
    later = train.with_columns(
        chance=pl.col("time") > done_at.over("user"), returned=pl.col("time") > done_at.over("user", "item")
    ).filter(pl.col(first_label) == 1, "chance")
    return later.height < _ENOUGH_CHANCES or later["returned"].sum() >= _RARE_RETURN * later.height


def _fit_tasks(config: Config, train: pl.DataFrame) -> list[TaskSchema]:
    if not config.tasks:
        return [TaskSchema(name=IMPLICIT_TASK, repeated=_returns(train, "label/taken", "label/taken"))]
    names = list(config.tasks)
    liked = [name for name in names if config.fusion.weights.get(name, 0) >= 0]
    tasks = []
    for name, task in config.tasks.items():
        label = train[f"label/{name}"].to_numpy()
        trained = label[train[f"label/{task.given}"].to_numpy() == 1] if task.given else label
        if len(np.unique(trained)) < 2:
            raise UserError(f"Task {name!r} needs both positive and negative training rows.")
        tasks.append(
            TaskSchema(
                name=name,
                parent=names.index(task.given) if task.given else None,
                weight=task.weight,
                rate=label.mean(),
                prior=trained.mean(),
                in_history=name in (config.features.history_tasks or liked),
                repeated=_returns(train, f"label/{name}", f"label/{names[0]}"),
            )
        )
    return tasks


def _key_parts(log: Log, config: Config, fields: dict[Group, list[Field]]) -> set[str]:
    parts = {"scene"} if scene_key_field(fields["scene"]) else set()
    for role, table in (("item", log.items), ("user", log.users), ("query", log.queries)):
        if getattr(config.events, role):
            parts |= set(part_columns(table))
    return parts


def _text_columns(config: Config, log: Log) -> list[str]:
    features = config.items.features
    if unknown := [name for name in config.relevance.attributes if features.get(name) not in ("category", "tags")]:
        raise UserError(
            f"relevance.attributes names {unknown[0]!r}, which is not a category or tags in items.features."
        )
    roles = [role for role in ("title", "brand", "category", "top_category") if role in log.items]
    described = [name for name, kind in features.items() if kind == "text" or name in config.relevance.attributes]
    return roles + [f"feature/{name}" for name in described]


def fit_schema(log: Log, config: Config, fields: dict[Group, list[Field]], earlier: Fitted | None = None) -> Fitted:
    """With `earlier`, the model keeps its shape, and no value falls below a count that it had reached."""
    if not any(fields.values()):
        raise UserError("There is nothing to learn from. Name events.item, or list columns under events.features.")
    learned = log.within(LEARNED)
    train = log.events.select("user", "item", "time", pl.col("^label/.*$")).filter(learned)
    vocabularies = {}
    for group in fields:
        entities = _entity_counts(log, train, group) if group in ("user", "item") else None
        for index, field in enumerate(fields[group]):
            name = f"{group}/{field.name}"
            table = _value_counts(log, field.column) if entities is None else entities
            vocabularies[name] = _fit_field(
                field, table, earlier and (earlier[0].fields[group][index], earlier[1][name])
            )
            if group == "scene":
                field.commonest = table.sort(["rows", field.column], descending=[True, False])[field.column][0]
    counted = config.events.time and config.events.item and config.features.statistics
    schema = Schema(
        fields=fields,
        tasks=_fit_tasks(config, train),
        labelled=bool(config.tasks),
        statistics=declare_statistics(_key_parts(log, config, fields), config.features.half_life_hours)
        if counted
        else [],
        has_time=bool(config.events.time),
        has_query=bool(config.events.query and config.events.item),
        has_position=bool(config.events.position),
        text_columns=_text_columns(config, log),
    )
    return schema, vocabularies
