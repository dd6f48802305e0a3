"""Whether a large catalogue exports, and what the export weighs. The data is random, so quality means nothing here.

python benchmarks/large_catalogue.py [--items 5000000] [--dim 64]
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from common import print_table, trained

from tfrec.config import Config
from tfrec.export.session import LoadedModel

EVENTS, USERS, CALLS = 20_000, 2_000, 200


def write_log(folder: Path, items: int, dim: int) -> Config:
    rng = np.random.default_rng(0)
    attributes = {"category": rng.integers(300, size=items), "brand": rng.integers(1000, size=items)}
    catalogue = pl.DataFrame({"id": np.arange(items), "price": rng.lognormal(3, 1, items)} | attributes)
    catalogue.write_parquet(folder / "items.parquet")
    events = {
        "item": rng.integers(items, size=EVENTS),
        "user": rng.integers(USERS, size=EVENTS),
        "time": 1_750_000_000 + 60 * np.arange(EVENTS),
        "split": np.where(np.arange(EVENTS) < EVENTS - 100, "train", "valid"),
    }
    pl.DataFrame(events).write_parquet(folder / "events.parquet")
    return Config.model_validate(
        {
            "stages": ["retrieval"],
            "events": {"path": folder / "events.parquet"} | {role: role for role in events},
            "items": {"path": folder / "items.parquet"} | {role: role for role in catalogue.columns},
            "retrieval": {"epochs": 0.5, "dim": dim},
        }
    )


def row(items: int, dim: int) -> list:
    with tempfile.TemporaryDirectory() as folder, trained(write_log(Path(folder), items, dim)) as run:
        version = run.export()
        sizes = {path: path.stat().st_size for path in version.rglob("*") if path.is_file()}
        with LoadedModel(version) as model:
            seconds = []
            for user in range(CALLS):
                start = time.perf_counter()
                model.run("retrieve", {"user_id": [str(user)]})
                seconds.append(time.perf_counter() - start)
        return [
            f"{items:,} x {dim}",
            f"{run.index.kind}, recall {run.index.recall:.3f}",
            f"{sum(sizes.values()) / 1e9:.2f} GB",
            f"{sizes[version / 'saved_model.pb'] / 1e6:.1f} MB",
            f"{1000 * np.median(seconds):.1f} ms",
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB",
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=5_000_000)
    parser.add_argument("--dim", type=int, default=64)
    options = parser.parse_args()
    print_table(["Items", "Index", "Export", "Graph", "`retrieve`", "Peak memory"], [row(options.items, options.dim)])
