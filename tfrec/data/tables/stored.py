"""An earlier run's rows, which fill in what the files of a warm start lack."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from tfrec.data.grouping import stable_order
from tfrec.data.tables.delimited import ROW
from tfrec.data.tables.raw import FILE, RawTable
from tfrec.data.tables.stack import one_under_the_other
from tfrec.data.tables.wording import count_of

# Files that reach back to the first stored row, and have this share of the rows since, are the whole log.
_WHOLE_LOG = 0.9


@dataclass
class StoredRows:
    """Requests that began before `since` have been trained on. `events` and `source` fetch rows by their numbers.

    `kept` are those that `fill` chose.
    """

    since: int
    time: np.ndarray
    forgotten: np.ndarray
    events: Callable[[np.ndarray], pl.DataFrame]
    source: Callable[[np.ndarray], pl.LazyFrame]
    kept: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    def fill(self, shown: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
        """The checked events to put before the files' impressions."""
        self.kept = self._lacking(shown, notes)
        if len(self.kept):
            notes.append(f"Took {count_of(len(self.kept))} that the files lack from the earlier run.")
        return self.events(self.kept)

    def _lacking(self, shown: pl.DataFrame, notes: list[str]) -> np.ndarray:
        """In the span of time that the files repeat, they alone count: a row that is missing there was taken out.
        Elsewhere they only replace the rows that they have too, so a few latecomers do not wipe out their day.
        """
        rows = np.flatnonzero(~self.forgotten)
        shown = shown.filter(pl.col("time") <= self.time.max())
        if shown.is_empty() or not len(rows):
            return rows
        times, stored_times = shown["time"].to_numpy(), self.time[rows]
        if times.min() <= stored_times.min() < times.max() and len(times) >= _WHOLE_LOG * len(rows):
            return rows[stored_times > times.max()]
        near = rows[stored_times >= times.min()]
        near = near[stable_order(self.time[near])]
        identity = [role for role in ("time", "item", "user", "query") if role in shown]
        repeated = np.isin(_identities(self.events(near).select(identity)), _identities(shown.select(identity)))
        # The span is the run of rows in which the repeated ones outnumber the others by the most.
        lead = np.insert(np.cumsum(np.where(repeated, 1, -1)), 0, 0)
        end = int(np.argmax(lead - np.minimum.accumulate(lead)))
        start = end - int(np.argmin(lead[end::-1]))
        if removed := np.count_nonzero(~repeated[start:end]):
            notes.append(f"Dropped {count_of(removed)} of the earlier run that the files no longer have.")
        repeated[start:end] = True
        return np.setdiff1d(rows, near[repeated], assume_unique=True)

    def before(self, table: RawTable, columns: Collection[str]) -> RawTable:
        """These columns of the table, with the kept rows on top."""
        earlier = self.source(self.kept).with_row_index(ROW, 1).with_columns(pl.lit(len(table.files)).alias(FILE))
        frame = one_under_the_other([each.select(*columns, FILE, ROW) for each in (earlier, table.frame.lazy())])
        return replace(table, frame=frame.collect(), files=[*table.files, Path("the earlier run")])

    def whole_source(self, source: pl.DataFrame) -> pl.LazyFrame:
        """Lazy, because the kept rows need only pass from one file to another."""
        return one_under_the_other([self.source(self.kept), source]) if len(self.kept) else source.lazy()


def _identities(rows: pl.DataFrame) -> np.ndarray:
    """Equal rows are told apart by their count, so that each stands for one other only."""
    hashes = pl.DataFrame({"row": rows.hash_rows()})
    return hashes.with_columns(count=pl.int_range(pl.len()).over("row")).hash_rows().to_numpy()
