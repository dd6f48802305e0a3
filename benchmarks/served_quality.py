"""Runs a config as a user would, then measures its `--before test` export on test requests, through signatures.

The lists are scored here from the raw tables, with none of the package's own evaluation.

    python benchmarks/served_quality.py --data DATA --out RUNS beauty/config.yaml homedepot/config.yaml
"""

import argparse
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table

from tfrec.config import load_config
from tfrec.export.session import LoadedModel

TFREC = str(Path(sys.executable).with_name("tfrec"))
BATCH, MOST_REQUESTS = 64, 6000


def timed_run(config_file: Path, run: Path) -> tuple[str, str]:
    start = time.monotonic()
    process = subprocess.Popen([TFREC, "run", config_file, "--out", run], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{config_file} failed")
    return f"{time.monotonic() - start:.0f} s", f"{usage.ru_maxrss / 2**20:.1f} GB"


def test_requests(config_file: Path) -> pl.DataFrame:
    """One row for each user and query of the test split, with the first task's positive `items`."""
    config = load_config(config_file)
    roles = config.events
    events = pl.read_parquet(roles.path).filter(pl.col(roles.split) == "test")
    if config.tasks:
        events = events.filter(pl.col(next(iter(config.tasks.values())).column) == 1)
    columns = {"user_id": roles.user, "query": roles.query, "items": roles.item}
    named = {
        name: pl.col(column).cast(pl.String).fill_null("") if column else pl.lit("") for name, column in columns.items()
    }
    requests = events.select(**named).group_by("user_id", "query", maintain_order=True).agg("items")
    return requests.sample(min(requests.height, MOST_REQUESTS), seed=0)


def measure(model: LoadedModel, signature: str, requests: pl.DataFrame) -> np.ndarray:
    """Mean NDCG@10, Recall@10 and Recall@100."""
    values = []
    for batch in requests.iter_slices(BATCH):
        lists = model.run(signature, {name: batch[name].to_list() for name in ("user_id", "query")})["item_id"]
        for found, items in zip(lists, batch["items"], strict=True):
            wanted = {item.encode() for item in items}
            hit = [item in wanted for item in found[:100]]
            ideal = sum(1 / math.log2(place + 2) for place in range(min(len(wanted), 10)))
            gain = sum(1 / math.log2(place + 2) for place in range(10) if hit[place])
            values.append((gain / ideal, sum(hit[:10]) / len(wanted), sum(hit) / len(wanted)))
    return np.mean(values, axis=0)


def rows(data: Path, out: Path, configs: list[Path]) -> Iterator[list]:
    for name in configs:
        run = out / "-".join(name.with_suffix("").parts)
        row = [name, *timed_run(data / name, run)]
        if "retrieval" in load_config(data / name).stages:
            version = subprocess.check_output(
                [TFREC, "export", run, "--before", "test", "--to", run / "before-test"], text=True
            ).strip()
            requests = test_requests(data / name)
            with LoadedModel(Path(version)) as model:
                row += [
                    requests.height,
                    *measure(model, "retrieve", requests),
                    *measure(model, "serving_default", requests)[:2],
                ]
        yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True, help="where the runs are kept")
    parser.add_argument("configs", type=Path, nargs="+", help="relative to --data")
    options = parser.parse_args()
    header = [
        "Config",
        "`run`",
        "Memory",
        "Requests",
        "`retrieve` NDCG@10",
        "Recall@10",
        "Recall@100",
        "Funnel NDCG@10",
        "Recall@10",
    ]
    print_table(header, rows(options.data, options.out, options.configs))
