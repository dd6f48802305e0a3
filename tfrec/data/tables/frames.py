"""Tables that are given as data frames in place of files."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from tfrec.errors import UserError

# A Polars or pandas DataFrame under any of the names `events`, `items` and `users`.
Frames = Mapping[str, Any]


def checked_frames(frames: Frames | None) -> Frames:
    if unknown := sorted(set(frames or ()) - {"events", "items", "users"}):
        raise UserError(f"There is no table {unknown[0]!r}. Frames can be given for events, items and users.")
    return frames or {}


def to_polars(frame: Any, section: str) -> pl.DataFrame:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, pl.DataFrame):
        if not hasattr(frame, "iloc") or frame.ndim != 2:
            raise UserError(f"The {section} must be a Polars or pandas DataFrame, not {type(frame).__name__}.")
        frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
        if len(repeated := frame.columns[frame.columns.duplicated()]):
            raise UserError(
                f"The {section} frame has more than one column named {repeated[0]!r}. Rename or remove one."
            )
        frame = pl.DataFrame({str(name): _from_pandas(column) for name, column in frame.items()})
    objects = [
        pl.Series(column.name, [None if cell is None else str(cell) for cell in column], pl.String)
        for column in frame.select(pl.selectors.object())
    ]
    return frame.with_columns(objects).cast({pl.selectors.categorical() | pl.selectors.enum(): pl.String})


def _from_pandas(column: Any) -> pl.Series:
    try:
        return pl.Series(pl.from_pandas(column))
    except (TypeError, ValueError, OverflowError, NotImplementedError, pl.exceptions.PolarsError):
        # Cells of several types meet as text, as they would in a CSV file.
        return pl.Series([None if blank else str(cell) for cell, blank in zip(column, column.isna(), strict=True)])
