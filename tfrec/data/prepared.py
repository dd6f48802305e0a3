"""A log made ready for training: numbered tables, the schema, and every row's point-in-time statistics."""

from dataclasses import fields
from pathlib import Path

import numpy as np
import polars as pl

from tfrec.config import Config
from tfrec.data.fitting import fit_schema
from tfrec.data.log import TEST, Log, number_log
from tfrec.data.replay import Replay
from tfrec.data.tables import Tables
from tfrec.features.fields import declare_fields
from tfrec.features.schema import Schema


def _write_statistics(log: Log, schema: Schema, partition_rows: int, folder: Path) -> None:
    request, candidate = (
        np.lib.format.open_memmap(
            folder / f"{name}.npy", "w+", np.float32, (log.events.height, schema.statistics_width(per_candidate=per))
        )
        for name, per in (("request_statistics", False), ("candidate_statistics", True))
    )
    for with_test in (False, True):
        rows = np.flatnonzero((log.column("split") == TEST) == with_test)
        if not schema.statistics or not len(rows):
            continue
        times = log.column("as_of")[rows]
        for partition in Replay(log, schema, partition_rows, with_test=with_test).partitions():
            held = partition.holds(times)
            here = rows[held]
            request[here] = partition.read(here, times[held])
            candidate[here] = partition.read(here, times[held], log.column("item")[here, None])[:, 0]
    request.flush()
    candidate.flush()


def prepare(tables: Tables, config: Config, folder: Path) -> None:
    declared = declare_fields(config)
    log = number_log(tables, config, declared)
    schema, vocabularies = fit_schema(log, config, declared)
    for table in fields(Log):
        getattr(log, table.name).write_parquet(folder / f"{table.name}.parquet")
    tables.source.write_parquet(folder / "source.parquet")
    lists = pl.Series(list(vocabularies.values()), dtype=pl.List(pl.String))
    pl.DataFrame({"field": list(vocabularies), "values": lists}).write_parquet(folder / "vocabularies.parquet")
    _write_statistics(log, schema, config.features.partition_rows, folder)
    (folder / "schema.json").write_text(schema.model_dump_json(), encoding="utf-8")


class Prepared:
    """What `prepare` wrote. The statistics stay on disk and are mapped."""

    def __init__(self, folder: Path, config: Config) -> None:
        self._folder, self._partition_rows = folder, config.features.partition_rows
        self.schema = Schema.model_validate_json((folder / "schema.json").read_bytes())
        self.log = Log(*(pl.read_parquet(folder / f"{table.name}.parquet").rechunk() for table in fields(Log)))
        vocabularies = pl.read_parquet(folder / "vocabularies.parquet")
        self.vocabularies: dict[str, pl.Series] = dict(zip(vocabularies["field"], vocabularies["values"], strict=True))
        self.request_statistics = np.load(folder / "request_statistics.npy", mmap_mode="r")
        self.candidate_statistics = np.load(folder / "candidate_statistics.npy", mmap_mode="r")
        self._replays: dict[bool, Replay] = {}

    def replay(self, *, with_test: bool) -> Replay:
        if with_test not in self._replays:
            self._replays[with_test] = Replay(self.log, self.schema, self._partition_rows, with_test=with_test)
        return self._replays[with_test]

    def source(self, rows: np.ndarray) -> pl.DataFrame:
        """These event rows with the user's own columns."""
        return pl.read_parquet(self._folder / "source.parquet")[rows]
