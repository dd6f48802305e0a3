"""A log made ready for training: numbered tables, the schema, and every row's point-in-time statistics."""

import copy
import hashlib
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import polars as pl

from tfrec.config import Config
from tfrec.data.history import History
from tfrec.data.log import LEARNED, PAST, TRAIN, VALID, Log
from tfrec.data.readings import Readings
from tfrec.data.replay import Replay
from tfrec.data.states import States
from tfrec.data.storage import map_array, map_frame, scan_rows
from tfrec.data.summary import Summary
from tfrec.features.schema import Schema
from tfrec.features.statistics import Statistic

LOG_TABLES = [table.name for table in fields(Log)]


def map_log(folder: Path) -> Log:
    return Log(*(map_frame(folder / f"{name}.arrow") for name in LOG_TABLES))


def history_folder(folder: Path, *, with_test: bool) -> Path:
    return folder / "history" / ("with_test" if with_test else "without_test")


def statistic_path(folder: Path, kind: str, statistic: Statistic) -> Path:
    """`kind` is `readings` or `counters`."""
    return folder / kind / "-".join(statistic.parts)


class Prepared:
    """What `tfrec.data.preparation.prepare` wrote. All of it stays on disk and is mapped."""

    def __init__(self, folder: Path, config: Config) -> None:
        self.folder, self._partition_rows = folder, config.features.partition_rows
        self.schema = Schema.read(folder)
        self.summary = Summary.model_validate_json((folder / "summary.json").read_bytes())
        self.log = map_log(folder)
        names = [f"{group}/{field.name}" for group, each in self.schema.fields.items() for field in each]
        self.vocabularies = {
            name: map_frame(folder / "vocabularies" / f"{index}.arrow")["value"] for index, name in enumerate(names)
        }
        moments, actions = self.summary.moments, len(self.schema.actions)
        self.split_by_time = moments.split_by_time
        # The published model has been fitted on every request that began before this time.
        self.fitted_until = moments.fitted_until
        self.fingerprint = _digest(self.schema.model_dump_json() + self.summary.model_dump_json())
        self.states = [
            States.map(statistic_path(folder, "counters", each), each, actions, len(moments.checkpoints))
            for each in self.schema.statistics
        ]
        self.request_statistics, self.candidate_statistics = map(self._readings, (False, True))
        self._histories = {each: History.map(history_folder(folder, with_test=each)) for each in (False, True)}
        self._is_newest = False

    def _readings(self, per_candidate: bool) -> Readings:
        blocks = [self.stored_readings(each) for each in self.schema.statistics_of(per_candidate=per_candidate)]
        slots = self.folder / "readings" / "slots"
        return Readings(blocks, self.log.events.height, map_array(slots, np.int32) if slots.exists() else None)

    def stored_readings(self, statistic: Statistic) -> np.ndarray:
        path = statistic_path(self.folder, "readings", statistic)
        return map_array(path, np.float32, statistic.width(len(self.schema.actions)))

    def replay(self, *, with_test: bool) -> Replay:
        moments, with_test = self.summary.moments, with_test or self._is_newest
        checkpoints = {
            time: number
            for number, (time, has_test) in enumerate(moments.checkpoints)
            if has_test == with_test or time <= moments.same_until
        }
        end_time = moments.end_with_test if with_test else moments.end_without_test
        history = self._histories[with_test]
        return Replay(
            self.log, self.schema, self._partition_rows, with_test, end_time, history, self.states, checkpoints
        )

    def newest(self) -> "Prepared | None":
        """A view in which the held-out rows train, except those whose labels may still arrive, which validate.

        There is none unless the split is the default one by time and some held-out rows are complete.
        """
        until = self.summary.moments.newest_until
        if until is None or self._is_newest:
            return None
        split = np.where(self.log.column("as_of") < until, np.int8(TRAIN), np.int8(VALID))
        split[self.log.within(LEARNED)] = PAST
        tables = {
            name: getattr(self.log, name).with_columns(in_test_only=False)
            for name in ("items", "users", "queries", "scenes")
        }
        view = copy.copy(self)
        view.log = replace(self.log, events=self.log.events.with_columns(split=split), **tables)
        view.fingerprint, view._is_newest = _digest(self.fingerprint), True
        return view

    def source(self, rows: np.ndarray) -> pl.DataFrame:
        """These event rows with the user's own columns."""
        distinct, places = np.unique(rows, return_inverse=True)
        return scan_rows(self.folder / "source.parquet", distinct).collect(engine="streaming")[places]

    def source_column(self, name: str) -> pl.Series | None:
        """One of the user's own columns for every event row, if there is such a column."""
        scan = pl.scan_parquet(self.folder / "source.parquet", glob=False)
        names = scan.collect_schema().names()
        return scan.select(pl.nth(names.index(name))).collect().to_series() if name in names else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
