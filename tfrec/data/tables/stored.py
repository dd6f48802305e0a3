"""An earlier run's rows, which fill in what the files of a warm start lack."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from tfrec.data.grouping import stable_order
from tfrec.data.tables.delimited import ROW
from tfrec.data.tables.raw import FILE, RawTable
from tfrec.data.tables.stack import concat_frames
from tfrec.data.tables.wording import count_of

# Files that reach back to the first stored row, and have this share of the rows since, are the whole log.
_WHOLE_LOG = 0.9


@dataclass(frozen=True)
class StoredRows:
    """Requests that began before `since` have been trained on. `events` and `source` fetch rows by their numbers."""

    since: int
    time: np.ndarray
    forgotten: np.ndarray
    events: Callable[[np.ndarray], pl.DataFrame]
    source: Callable[[np.ndarray], pl.DataFrame]

    def lacking(self, shown: pl.DataFrame, notes: list[str]) -> np.ndarray:
        """The stored rows to keep beside the files' impressions.

        In the span of time that the files repeat, they alone count: a row that is missing there was taken out.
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

    def before(self, table: RawTable, rows: np.ndarray) -> RawTable:
        """The table with these rows of the source on top."""
        source = self.source(rows).with_row_index(ROW, 1).with_columns(pl.lit(len(table.files)).alias(FILE))
        frame = concat_frames([source, table.frame])
        return replace(table, frame=frame, files=[*table.files, Path("the earlier run")])


def _identities(rows: pl.DataFrame) -> np.ndarray:
    """Equal rows are told apart by their count, so that each stands for one other only."""
    hashes = pl.DataFrame({"row": rows.hash_rows()})
    return hashes.with_columns(count=pl.int_range(pl.len()).over("row")).hash_rows().to_numpy()
