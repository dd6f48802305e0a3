"""A warm start on one new day against a full retraining: the time of each, and their quality on the day after.

    python benchmarks/warm_start.py CONFIG --out FOLDER

The log's last day is held out from all three runs, and each run's export answers that day's requests from their
point-in-time state.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import polars as pl
from common import Run, changed, print_table, train_into

from tfrec.config import Config
from tfrec.data.log import TEST
from tfrec.data.requests import sample_requests
from tfrec.data.sampling import trainable
from tfrec.data.tables import read_tables
from tfrec.export.session import LoadedModel
from tfrec.features.statistics import MS_PER_DAY
from tfrec.pipeline import metrics
from tfrec.pipeline.examples import capped
from tfrec.pipeline.keras_data import Data
from tfrec.pipeline.loaded_run import LoadedRun
from tfrec.pipeline.prepare import prepare_into
from tfrec.pipeline.served import Served

REQUESTS, ROWS = 3000, 30_000


def cpu_seconds() -> float:
    """Unlike the clock, this is not moved by other work on the machine."""
    return sum(os.times()[:4])


def run_on(
    config: Config, rows: pl.DataFrame, folder: Path, start_from: Run | None = None
) -> tuple[Run, Path, list[float]]:
    """The run, its export, and the CPU seconds until it was trained and until it was published."""
    folder.mkdir(parents=True)
    rows.write_parquet(folder / "events.parquet")
    config = config.model_copy(deep=True)
    config.events.path, config.events.split = folder / "events.parquet", None
    start = cpu_seconds()
    with Run.open(folder / "run", create=True) as run:
        loaded = LoadedRun(run, bench=train_into(run, config, prepare_into(run, config, start_from)))
        trained = cpu_seconds()
        loaded.evaluate()
        return run, loaded.export(), [trained - start, cpu_seconds() - start]


def quality(version: Path, data: Data) -> list[float]:
    prepared = data.prepared
    requests, rows = sample_requests(prepared.log, TEST, REQUESTS, 0), capped(prepared.log.rows(TEST), ROWS, 0)
    labels = prepared.log.labels()[rows]
    with LoadedModel(version) as model:
        served = Served(model, data.bench.examples, data.bench.funnel.inputs)
        pages, p = served.lists(requests), served.probabilities(rows)
    counted = trainable(labels, prepared.schema.parents) & np.isfinite(p)
    aucs = [metrics.auc(labels[at, task], p[at, task]) for task, at in enumerate(counted.T)]
    return [float(np.mean(aucs)), float(metrics.page_ndcg(pages, requests).mean())]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    config = changed(options.config)
    tables = read_tables(config)
    days_left = (tables.events["time"].max() - tables.events["time"]) // MS_PER_DAY
    yesterday = run_on(config, tables.source.filter(days_left >= 2), options.out / "yesterday")
    runs = {
        "Yesterday's model": yesterday,
        "Full retraining": run_on(config, tables.source.filter(days_left >= 1), options.out / "full"),
        "Warm start": run_on(config, tables.source.filter(days_left >= 1), options.out / "warm", yesterday[0]),
    }
    config.events.split = "split"
    split = pl.Series(["test", "valid", "train"]).gather(days_left.clip(upper_bound=2))
    data = Data(config, events=tables.source.with_columns(split=split))
    header = ["", "Mean AUC", "NDCG@10", "Prepare and train", "With evaluation and export"]
    rows = (
        [name, *quality(version, data), *(f"{each:.0f} s" for each in seconds)]
        for name, (_, version, seconds) in runs.items()
    )
    print_table(header, rows)
