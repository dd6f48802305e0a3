"""A split as requests, each with the items that its user went for."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tfrec.data.log import LEARNED, TRAIN, Log, Splits
from tfrec.data.timeline import find

_MOST_WANTED = 100


@dataclass(frozen=True)
class Requests:
    """`rows` has one event row of each request; `wanted` [R, M] has the first task's positive items, padded with 0."""

    rows: np.ndarray
    wanted: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def totals(self) -> np.ndarray:
        return np.count_nonzero(self.wanted, axis=1)


def positive_rows(log: Log, split: Splits) -> np.ndarray:
    """The first task's positives, without items that the catalogue lacks. `LEARNED` gives the `PAST` ones too."""
    rows = np.flatnonzero(log.within(split) & (log.labels()[:, 0] == 1))
    return rows[log.items["listed"].to_numpy()[log.column("item")[rows]]]


def sample_requests(log: Log, split: Splits, most: int, seed: int) -> Requests:
    """A seeded sample of the requests that have a positive, in the log's order."""
    rows = positive_rows(log, split)
    request = pl.Series(log.column("request")[rows])
    distinct = request.unique(maintain_order=True).to_numpy()
    chosen = np.sort(distinct[np.random.default_rng(seed).permutation(len(distinct))[:most]])
    grouped = (
        log.events.select("request", "item")[rows[find(chosen, request.to_numpy())[1]]]
        .group_by("request", maintain_order=True)
        .agg(pl.col("item").unique(maintain_order=True).head(_MOST_WANTED))
    )
    totals = grouped["item"].list.len().to_numpy()
    wanted = np.zeros((grouped.height, totals.max(initial=1)), np.int32)
    wanted[np.arange(wanted.shape[1]) < totals[:, None]] = grouped["item"].explode().drop_nulls().to_numpy()
    return Requests(grouped["request"].to_numpy(), wanted)


def popularity(log: Log, split: int) -> np.ndarray:
    """Positives by item row. Those of `TRAIN` include the `PAST` ones."""
    rows = positive_rows(log, LEARNED if split == TRAIN else split)
    return np.bincount(log.column("item")[rows], minlength=log.items.height)
