"""Which events train, which validate and which test."""

import numpy as np
import polars as pl

from tfrec.config.tables import SPLITS
from tfrec.data.grouping import encode, group_minimum, run_starts, stable_order
from tfrec.data.tables.values import per_distinct, reject, to_text
from tfrec.data.tables.wording import count_of, examples_of
from tfrec.errors import UserError

HELD_OUT_SHARE = 0.1
# In the order of the codes in `tfrec.data.log`.
SPLIT_TYPE = pl.Enum([*SPLITS, "past"])
_SPELLINGS = {name: name for name in SPLITS} | {
    "training": "train",
    "val": "valid",
    "validation": "valid",
    "dev": "valid",
    "testing": "test",
}


def named_splits(codes: np.ndarray) -> pl.Series:
    return pl.Series(SPLIT_TYPE.categories, dtype=SPLIT_TYPE).gather(codes)


def to_split(column: pl.Series) -> pl.Series:
    names = per_distinct(
        to_text(column),
        lambda text: text.str.to_lowercase().replace_strict(_SPELLINGS, default=None, return_dtype=SPLIT_TYPE),
    )
    reject(names.is_null(), "is not train, valid or test.")
    return names


def request_starts(time: np.ndarray, request: np.ndarray, user: np.ndarray) -> np.ndarray:
    """When each row's request began, from numbered columns. A row whose request is 0 stands alone."""
    return np.where(request > 0, group_minimum(time, request, user), time) if request.any() else time.copy()


def _starts(events: pl.DataFrame) -> np.ndarray:
    time = events["time"].to_numpy()
    if "request" not in events.columns:
        return time
    user = encode(events["user"])[0] if "user" in events.columns else np.zeros(len(time), np.int8)
    return request_starts(time, encode(events["request"])[0], user)


def with_split(events: pl.DataFrame, seed: int, name: str, notes: list[str], since: int | None = None) -> pl.DataFrame:
    """Adds `split`, or completes a given one that has no validation rows. `name` is the file's, for errors.

    Requests that began before `since` are `past`, and only the others are split.
    """
    if since is not None:
        later = np.flatnonzero(_starts(events) >= since)
        if not len(later):
            raise UserError(f"{name} has no new rows: a warm start needs events after the earlier run's.")
        split = with_split(events[later], seed, f"{name}, after what the earlier run trained on,", notes)["split"]
        codes = np.full(events.height, len(SPLITS), np.uint8)
        codes[later] = split.to_physical().to_numpy()
        return events.with_columns(split=named_splits(codes))
    if "split" not in events.columns:
        split, rule = _cut(events, seed, with_test=True)
        notes.append(f"No events.split is set, so the events were split about 80/10/10 {rule}.")
        return events.with_columns(split=split)
    train = events["split"] == "train"
    if not train.any():
        raise UserError(f"{name} has no training rows: its split column holds only {examples_of(events['split'])}.")
    if (events["split"] == "valid").any():
        return events
    split, rule = _cut(events.filter(train), seed, with_test=False)
    notes.append(f"The split has no valid rows, so {count_of((split == 'valid').sum())} were taken from train, {rule}.")
    codes = events["split"].to_physical().to_numpy(writable=True)
    codes[train.to_numpy()] = split.to_physical().to_numpy()
    return events.with_columns(split=named_splits(codes))


def _cut(events: pl.DataFrame, seed: int, with_test: bool) -> tuple[pl.Series, str]:
    """Lines up groups of rows that must stay together, and cuts the line where the shares are met."""
    for rule in ("time", "query", "request", "row"):
        if rule == "row" or rule in events.columns:
            group = _groups(events, rule, seed)
            sizes = np.bincount(group)
            if len(sizes) > 1:
                break
    else:
        raise UserError("One event is too few: training needs some to learn from and some to validate on.")
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    test_start = len(sizes)
    if with_test and len(sizes) > 2:
        test_start = int(np.clip(np.searchsorted(middles, 1 - HELD_OUT_SHARE), 2, len(sizes) - 1))
    train_share = 1 - 2 * HELD_OUT_SHARE if with_test else 1 - HELD_OUT_SHARE / (1 - HELD_OUT_SHARE)
    valid_start = np.clip(np.searchsorted(middles, train_share), 1, test_start - 1)
    split = named_splits((group >= valid_start).astype(np.uint8) + (group >= test_start))
    return split, "at random" if rule == "row" else f"by {rule}"


def _groups(events: pl.DataFrame, rule: str, seed: int) -> np.ndarray:
    """Each row's group, numbered from 0 in the order in which groups fill train, valid and test."""
    row = pl.col("row")
    if rule == "time":
        starts = _starts(events)
        order = stable_order(starts)
        group = np.empty(len(order), np.int32)
        group[order] = np.cumsum(run_starts(starts[order]), dtype=np.int32) - 1
        return group
    # Rows with no query stay with their request, and rows with neither stand alone.
    keys = {"query": ["query", "request"], "request": ["request"], "row": []}[rule]
    firsts = [
        pl.when(pl.col(key).is_not_null()).then(
            row.min().over(pl.col(key).str.to_lowercase() if key == "query" else key)
        )
        for key in keys
        if key in events.columns
    ]
    group = events.with_row_index("row").select(pl.coalesce(*firsts, row).rank("dense") - 1).to_series().to_numpy()
    return np.random.default_rng(seed).permutation(int(group.max()) + 1)[group]
