"""Sorting and grouping of long columns, in less time and memory than general joins and windows need."""

from typing import Any

import numpy as np
import polars as pl


def stable_order(*columns: np.ndarray) -> np.ndarray:
    """Sorts by integer columns, the first being the most significant.

    NumPy sorts values many times faster than it sorts indices, so the index rides in each value's low bits.
    """
    count = len(columns[0])
    index_bits = count.bit_length()
    room, order = 63 - index_bits, None
    for column in reversed(columns if count else ()):
        least = int(column.min())
        for shift in range(0, (int(column.max()) - least).bit_length(), room):
            packed = np.subtract(column if order is None else column[order], least, dtype=np.int64)
            packed >>= shift
            packed &= (1 << room) - 1
            packed <<= index_bits
            packed |= np.arange(count)
            packed.sort()
            packed &= (1 << index_bits) - 1
            order = packed if order is None else order[packed]
    return np.arange(count) if order is None else order


def run_starts(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Whether each row differs from the one before, in any of the columns."""
    starts = np.ones(len(first), bool)
    np.not_equal(first[1:], first[:-1], out=starts[1:])
    for column in others:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def group_minimum(values: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """For each row, the least value among the rows with the same keys."""
    # The rows of a request are usually next to each other, so only one of each run is sorted.
    runs = np.flatnonzero(run_starts(*keys))
    values, sizes = np.minimum.reduceat(values, runs), np.diff(runs, append=len(values))
    order = stable_order(*(key[runs] for key in keys))
    runs = runs[order]
    starts = np.flatnonzero(run_starts(*(key[runs] for key in keys)))
    values[order] = np.repeat(np.minimum.reduceat(values[order], starts), np.diff(starts, append=len(order)))
    return np.repeat(values, sizes)


def encode(column: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Codes from 1 in order of appearance, with 0 for null; and the values of codes 1, 2 and so on."""
    starts = pl.concat([pl.Series([True]), column[1:].ne_missing(column[:-1])]).rechunk()
    encoded: Any = column.filter(starts).to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode()
    codes = encoded.indices.fill_null(-1).to_numpy() + 1
    return codes[np.cumsum(starts.to_numpy(), dtype=np.int32) - 1], pl.Series(column.name, encoded.dictionary)


def take_rows(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`table[rows]`, which is slower for short rows."""
    return table.take(rows, axis=0)


def as_records(table: np.ndarray) -> np.ndarray:
    """A view in which each row is one value, which NumPy copies far faster than a short row."""
    return table.view(np.dtype((np.void, table.shape[-1] * table.itemsize)))


def put_rows(table: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """`table[rows] = values` for contiguous vectors or matrices of one type."""
    if table.ndim == 1:
        table[rows] = values
    else:
        as_records(table).put(rows, as_records(values))


def in_batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
