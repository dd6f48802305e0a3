"""A summary of checked tables, and what in them would spoil a model."""

from collections.abc import Iterator
from datetime import UTC, datetime

import polars as pl

from tfrec.config import Config
from tfrec.config.tables import SPLITS
from tfrec.data.tables.advice.draft import as_yaml
from tfrec.data.tables.advice.leaks import find_leak
from tfrec.data.tables.read import Tables
from tfrec.data.tables.wording import count_of, quoted
from tfrec.features.statistics import MS_PER_DAY

FEW_POSITIVES = 100
_YEAR_1990_MS = 631_152_000_000


def split_summary(tables: Tables, config: Config) -> pl.DataFrame:
    """One row per measure and one column per split, as text."""
    events = tables.events
    measures = {"rows": pl.len()}
    for role, plural in {"item": "items", "user": "users", "query": "queries", "request": "requests"}.items():
        if role in events.columns:
            measures[plural] = pl.col(role).drop_nulls().n_unique()
    if "time" in events.columns:
        local = pl.col("time").cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(config.features.time_zone)
        measures["from"], measures["to"] = (end.dt.to_string("%Y-%m-%d %H:%M") for end in (local.min(), local.max()))
    for task in config.tasks:
        measures[f"{task} rate"] = pl.col(f"label/{task}").mean()
    for role, table in {"item": tables.items, "user": tables.users}.items():
        if table is not None and getattr(config, f"{role}s").path:
            measures[f"{role} in its table"] = pl.col(role).is_in(table["id"].implode()).mean()
    for role in ("item", "user", "query"):
        if role in events.columns:
            trained = events.filter(split="train")[role].unique()
            measures[f"{role} seen in train"] = pl.col(role).is_in(trained.implode()).mean()

    summary = {"": list(measures)}
    for split in SPLITS:
        summary[split] = [_as_text(value) for value in events.filter(split=split).select(**measures).row(0)]
    return pl.DataFrame(summary)


def column_summary(tables: Tables) -> pl.DataFrame:
    """How full and how varied each model input is, as text."""
    rows = [
        (name, _as_text(column.count() / len(column)), _as_text(column.drop_nulls().n_unique()), _example(column))
        for name, column in _inputs(tables).items()
    ]
    return pl.DataFrame(
        rows, schema=dict.fromkeys(["column", "filled", "distinct", "example"], pl.String), orient="row"
    )


def find_warnings(tables: Tables, config: Config) -> list[str]:
    return [
        *_about_labels(tables.events, config),
        *_about_leaks(tables, config),
        *_about_times(tables.events),
        *_about_rows(tables, config),
        *_about_joins(tables, config),
        *_about_columns(tables),
    ]


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2%}"
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _example(column: pl.Series) -> str:
    value = column.drop_nulls().first()
    if isinstance(value, int) and column.dtype == pl.Int64:
        return f"{column.drop_nulls().head(1).cast(pl.Datetime('ms')).dt.to_string('%Y-%m-%d %H:%M')[0]} UTC"
    return quoted(value)


def _inputs(tables: Tables) -> dict[str, pl.Series]:
    return {
        f"{section}.{column.name.split('/', 1)[-1]}": column
        for section, table in {"events": tables.events, "items": tables.items, "users": tables.users}.items()
        for column in ([] if table is None or table.is_empty() else table)
        if column.name not in ("id", "listed", "split") and not column.name.startswith(("label/", "known/"))
    }


def _about_labels(events: pl.DataFrame, config: Config) -> Iterator[str]:
    for index, task in enumerate(config.tasks):
        label = events[f"label/{task}"]
        train, *held_out = (label.filter(events["split"] == split) for split in SPLITS)
        if train.sum() < FEW_POSITIVES:
            yield f"Task {task} has only {count_of(train.sum(), 'positive')} to train on."
        for split, rows in zip(SPLITS[1:], held_out, strict=True):
            if rows.n_unique() == 1:
                yield f"Task {task} has one class in {split}, so it cannot be measured there."
            elif len(rows) and not 0.5 < (ratio := rows.sum() / len(rows) / (train.sum() / len(train))) < 2:  # type: ignore[operator]
                yield f"Task {task} is {ratio:.2g} times as frequent in {split} as in train: calibration will be off."
        for earlier in list(config.tasks)[:index]:
            if label.equals(events[f"label/{earlier}"]):
                yield f"Tasks {earlier} and {task} have the same label in every row."


def _about_leaks(tables: Tables, config: Config) -> Iterator[str]:
    train = tables.events.filter(split="train")
    labels = {task: train[f"label/{task}"] for task in config.tasks}
    for column in train:
        if column.name.startswith(("scene/", "candidate/", "position")) and (reason := find_leak(column, labels)):
            yield (
                f"Feature {column.name.split('/', 1)[-1]!r} may give the label away: {reason}. "
                "Remove it unless it is known before the item is shown."
            )
    if not config.tasks and config.events.candidate_features:
        yield "Without `tasks` the rankers learn from retrieved items, which have no events.candidate_features."


def _about_times(events: pl.DataFrame) -> Iterator[str]:
    if "time" not in events.columns:
        if "user" in events.columns:
            yield "Without events.time, users have no history and nothing has statistics."
        return
    time = events["time"]
    if time.n_unique() == 1:
        yield "Every event has the same time, so no event has a history."
    if early := (time < _YEAR_1990_MS).sum():
        yield f"The time is before 1990 in {count_of(early)}: check events.time_format. Windows assume real times."
    if future := (time > datetime.now(UTC).timestamp() * 1000 + MS_PER_DAY).sum():
        yield f"The time is in the future in {count_of(future)}, and the latest event sets the export's clock."
    last_trained = time.filter(events["split"] == "train").max()
    overlap = (time.filter(events["split"] == "test") < last_trained).mean()
    if isinstance(overlap, float) and overlap > 0.05:
        yield f"{overlap:.0%} of test rows are older than the last training row, which flatters the model."


def _about_rows(tables: Tables, config: Config) -> Iterator[str]:
    events = tables.events
    if {"time", "item"} <= set(events.columns) and (repeats := events.height - tables.source.hash_rows().n_unique()):
        yield f"The log repeats {count_of(repeats)} exactly. They are kept, and count twice."
    if (
        "item" in events.columns
        and not tables.has_catalogue
        and events["item"].n_unique() > max(100, 0.95 * len(events))
    ):
        yield (
            f"Nearly every row has an item of its own, such as {quoted(events['item'][0])}. "
            "Check events.item, and if it lists several items, set events.lists."
        )
    if "user" in events.columns and events["user"].n_unique() > 20:
        user, rows = events["user"].drop_nulls().value_counts(sort=True).row(0)
        if rows > 0.2 * events.height:
            share = rows / events.height
            yield (
                f"User {user!r} has {share:.0%} of all rows. "
                f"If it stands for guests, set `missing: {as_yaml({config.events.user: user})}` under events."
            )
    if "request" not in events.columns:
        return
    # Every row of a request is scored with one user, one query and one scene.
    shared = [name for name in events.columns if name in ("user", "query", "split") or name.startswith("scene/")]
    varying = events.drop_nulls("request").group_by("request").agg(pl.col(shared).n_unique() > 1)
    for name in shared:
        if requests := varying[name].sum():
            advice = "Move it to events.candidate_features" if "/" in name else "Check events.request"
            yield f"Column {name.split('/', 1)[-1]!r} varies within {count_of(requests, 'request')}. {advice}."


def _about_joins(tables: Tables, config: Config) -> Iterator[str]:
    for role, table in {"item": tables.items, "user": tables.users}.items():
        if table is not None and getattr(config, f"{role}s").path:
            ids = tables.events[role].drop_nulls()
            if len(missing := ids.filter(~ids.is_in(table["id"].implode()))) > len(ids) / 2:
                yield (
                    f"The {role}s table lacks the {role} of {len(missing) / len(ids):.0%} of events, such as "
                    f"{quoted(missing[0])}. Check that events.{role} and {role}s.id hold the same IDs."
                )


def _about_columns(tables: Tables) -> Iterator[str]:
    for name, column in _inputs(tables).items():
        distinct = column.n_unique()
        if column.count() == 0:
            yield f"{name} is blank in every row."
        elif distinct == 1 and len(column) > 1 and column.name != "available":
            yield f"{name} is {_example(column)} in every row, so it teaches nothing."
    if tables.items is not None and "available" in tables.items.columns and not tables.items["available"].any():
        yield "No item is available, so nothing can be recommended."
