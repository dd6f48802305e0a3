"""Whether every head stays calibrated when negatives are down-sampled.

python benchmarks/calibration.py --data DATA
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from common import changed, print_table, trained

from tfrec.data.shop import simulate_shop

SEEDS = 3


def ratios(config_file: Path, keep: float, seed: int, truth: dict[str, str]) -> pl.DataFrame:
    """For each task, its mean prediction on the test split over the mean of its `truth` column."""
    config = changed(config_file, stages=["ranker"], seed=seed, sampling={"keep_negatives": keep})
    with trained(config) as run:
        predicted = run.predict("test")
    means = {}
    for name, task in config.tasks.items():
        counted = predicted.filter(pl.col(config.tasks[task.given].column) == 1) if task.given else predicted
        means[name] = counted[f"p_{name}"].mean() / counted[truth.get(name, task.column)].mean()
    return pl.DataFrame(means)


def rows(data: Path, shop_requests: list[int]) -> Iterator[list]:
    with tempfile.TemporaryDirectory() as folder:
        cases = [("KuaiRand, over observed", data / "kuairand/config.yaml", keep, {}) for keep in (1.0, 0.2)]
        truth = {task: f"true_{task}" for task in ("click", "collect", "buy")}
        for requests in shop_requests:
            shop = simulate_shop(requests // 6, requests // 4, requests).write(Path(folder, str(requests)))
            cases.append((f"Shop of {requests:,} requests, over true", shop, 0.05, truth))
        for title, config_file, keep, columns in cases:
            runs = pl.concat([ratios(config_file, keep, seed, columns) for seed in range(SEEDS)])
            yield [
                title,
                str(keep),
                ", ".join(f"{task.name} {task.mean():.3f} ({task.min():.3f} to {task.max():.3f})" for task in runs),
            ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--shop-requests", type=int, nargs="+", default=[12_000])
    options = parser.parse_args()
    print_table(["Predicted", "`keep_negatives`", "Mean of 3 seeds (range)"], rows(options.data, options.shop_requests))
