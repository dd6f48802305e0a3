"""Beauty's training rows as padded arrays of numbers, for the plain Keras MGDSPR. Number 0 is padding."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

MINUTE, DAY = 60, 86_400
# Each window's end, in seconds before the request, and its padded length.
WINDOWS = {"realtime": (30 * MINUTE, 50), "short_term": (10 * DAY, 100), "long_term": (30 * DAY, 100)}
PAST_QUERIES = 4
TITLE_WORDS = 32


@dataclass(frozen=True)
class Beauty:
    examples: dict[str, np.ndarray]  # `item`, `query`, `past_queries` and one entry per window
    items: dict[str, np.ndarray]  # by item number: `title`, `category`, `department`, `brand`
    queries: dict[str, np.ndarray]  # by query number: `words`, `characters`, `pairs`


def _numbered(sequences: Iterable[Iterable[object]], numbers: dict[object, int]) -> np.ndarray:
    """Row i + 1 holds sequence i. Adds new tokens to `numbers`."""
    rows = [[numbers.setdefault(token, len(numbers) + 1) for token in tokens] for tokens in sequences]
    padded = np.zeros((len(rows) + 1, max(map(len, rows))), np.int32)
    for target, row in zip(padded[1:], rows, strict=True):
        target[: len(row)] = row
    return padded


def _words(text: str | None) -> Sequence[str]:
    return re.findall(r"\w+", (text or "").lower())


def _examples(events: pl.DataFrame, rows: int) -> dict[str, np.ndarray]:
    events = events.sort("user_id", "time")
    item, query = events["item"].to_numpy(), events["query"].to_numpy()
    user, seconds = events["user_id"].rle_id().to_numpy(), events["time"].dt.epoch("s").to_numpy()
    chosen = np.random.default_rng(0).permutation(len(events))[:rows]
    examples = {name: np.zeros((len(chosen), length), np.int32) for name, (_, length) in WINDOWS.items()}
    examples["past_queries"] = np.zeros((len(chosen), PAST_QUERIES), np.int32)
    for example, (row, first) in enumerate(zip(chosen, np.searchsorted(user, user[chosen]), strict=True)):
        ages, start = seconds[row] - seconds[first:row], 0
        queries = query[first:row][ages > 0][-PAST_QUERIES:]
        examples["past_queries"][example, : len(queries)] = queries
        for name, (end, length) in WINDOWS.items():
            inside = item[first:row][(ages > start) & (ages <= end)][-length:]
            examples[name][example, : len(inside)] = inside
            start = end
    return examples | {"item": item[chosen], "query": query[chosen]}


def read_beauty(folder: Path, rows: int) -> Beauty:
    """A seeded sample of `rows` training rows, each with its whole history."""
    items = pl.read_parquet(folder / "items.parquet").with_row_index("item", offset=1)
    events = pl.read_parquet(folder / "events.parquet").filter(split="train").join(items["asin", "item"], on="asin")
    queries = [" ".join(_words(text)) for text in events["query"].unique().sort()]
    events = events.with_columns(pl.col("item").cast(pl.Int32), pl.col("query").rank("dense").cast(pl.Int32))
    words: dict[object, int] = {}
    attributes = {
        name: np.append(0, items[name].rank("dense").fill_null(0)).astype(np.int32)
        for name in ("category", "department", "brand")
    }
    return Beauty(
        _examples(events, rows),
        attributes | {"title": _numbered((_words(title)[:TITLE_WORDS] for title in items["title"]), words)},
        {
            "words": _numbered(map(_words, queries), words),
            "characters": _numbered(queries, {}),
            "pairs": _numbered(map(pairwise, queries), {}),
        },
    )
