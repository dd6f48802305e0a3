"""Long columns moved into groups: a counting sort that carries the columns along."""

from collections.abc import Callable
from concurrent.futures import Executor
from itertools import pairwise

import numpy as np

from tfrec.data.grouping import put_rows

Columns = dict[str, np.ndarray]
_ROWS_AT_ONCE = 65_536


def blocks(rows: int) -> list[slice]:
    """At least one, and each small enough for the processor's cache."""
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, max(rows, 1), _ROWS_AT_ONCE)]


def arrange(
    rows: int,
    groups: int,
    groups_of: Callable[[slice], np.ndarray],
    columns_of: Callable[[slice], Columns],
    pool: Executor,
) -> list[Columns]:
    """Each group's columns, with the rows in their order. The two functions are asked for a block at a time.

    Reading in order and writing to each group's end is five times as fast as gathering each group's rows.
    """
    # NumPy sorts small integers by radix.
    labels = list(pool.map(lambda block: groups_of(block).astype(np.min_scalar_type(groups)), blocks(rows)))
    sizes = np.array(list(pool.map(lambda each: np.bincount(each, minlength=groups), labels)))
    # Where each block's rows of each group end: among all rows, and in the block once that is sorted.
    ends, ends_in_block = np.cumsum(sizes.T).reshape(groups, -1).T, np.cumsum(sizes, axis=1)
    arranged = {name: np.empty((rows, *each.shape[1:]), each.dtype) for name, each in columns_of(slice(0)).items()}

    def move(block: slice, labels: np.ndarray, shifts: np.ndarray) -> None:
        places = np.empty(len(labels), np.intp)
        places[np.argsort(labels, kind="stable")] = np.arange(len(labels))
        places += shifts.take(labels)
        for name, column in columns_of(block).items():
            put_rows(arranged[name], places, column)

    list(pool.map(move, blocks(rows), labels, ends - ends_in_block))
    return [{name: each[start:end] for name, each in arranged.items()} for start, end in pairwise([0, *ends[-1]])]
