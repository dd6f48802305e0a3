"""A split as requests, each with the items that its user went for."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tfrec.data.log import Log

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


def positive_rows(log: Log, split: int) -> np.ndarray:
    """The first task's positives, without items that the catalogue lacks."""
    listed = log.items["listed"].to_numpy()[log.column("item")]
    return np.flatnonzero((log.column("split") == split) & (log.labels()[:, 0] == 1) & listed)


def sample_requests(log: Log, split: int, most: int, seed: int) -> Requests:
    """A seeded sample of the requests that have a positive, in the log's order."""
    grouped = (
        log.events.select("request", "item")[positive_rows(log, split)]
        .group_by("request", maintain_order=True)
        .agg(pl.col("item").unique(maintain_order=True).head(_MOST_WANTED))
    )
    grouped = grouped[np.sort(np.random.default_rng(seed).permutation(grouped.height)[:most])]
    totals = grouped["item"].list.len().to_numpy()
    wanted = np.zeros((grouped.height, totals.max(initial=1)), np.int32)
    wanted[np.arange(wanted.shape[1]) < totals[:, None]] = grouped["item"].explode().drop_nulls().to_numpy()
    return Requests(grouped["request"].to_numpy(), wanted)


def popularity(log: Log, split: int) -> np.ndarray:
    """Positives by item row."""
    return np.bincount(log.column("item")[positive_rows(log, split)], minlength=log.items.height)
