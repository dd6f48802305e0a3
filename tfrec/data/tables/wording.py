"""Pieces of notes and error messages."""

from typing import Any

import polars as pl


def count_of(count: Any, noun: str = "row") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def examples_of(column: pl.Series, limit: int = 8) -> str:
    """The first few distinct values."""
    distinct = column.unique(maintain_order=True)
    return ", ".join(map(quoted, distinct.head(limit).to_list())) + (", ..." if len(distinct) > limit else "")


def quoted(value: Any) -> str:
    text = "a blank" if value is None else repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= 60 else text[:57] + "..."
