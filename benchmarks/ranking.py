"""The ranker's test AUC over several seeds, and the MMoE paper's comparison of single-task, shared-bottom and MMoE.

python benchmarks/ranking.py --data DATA kuairand/config.yaml census/config.yaml
python benchmarks/ranking.py --data DATA --compare census/config.yaml census/config-college.yaml
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import changed, print_table, trained

from tfrec.config import Config


def variants(config: Config, compare: bool) -> Iterator[tuple[str, Config]]:
    yield "MMoE", config
    if compare:
        shared = config.model_copy(update={"ranker": config.ranker.model_copy(update={"model": "shared_bottom"})})
        yield "Shared bottom", shared
        name = next(iter(config.tasks))
        yield "Single task", shared.model_copy(update={"tasks": {name: config.tasks[name]}})


def test_aucs(config: Config) -> dict[str, float]:
    with trained(config) as run:
        return {task: measured["auc"] for task, measured in run.evaluate("test")["tasks"].items()}


def rows(data: Path, configs: list[Path], seeds: int, compare: bool) -> Iterator[list]:
    for name in configs:
        # Task heads do not depend on the other stages.
        for model, config in variants(changed(data / name, stages=["ranker"]), compare):
            runs = [test_aucs(config.model_copy(update={"seed": seed})) for seed in range(seeds)]
            aucs = np.array([list(each.values()) for each in runs])
            by_task = zip(runs[0], aucs.mean(0), aucs.std(0), strict=True)
            yield [
                name,
                model,
                ", ".join(f"{task} {mean:.4f} ± {spread:.4f}" for task, mean, spread in by_task),
                aucs.mean(),
            ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--compare", action="store_true")
    parser.add_argument("configs", type=Path, nargs="+", help="relative to --data")
    options = parser.parse_args()
    print_table(
        ["Config", "Model", "AUC ± deviation over seeds", "Mean"],
        rows(options.data, options.configs, options.seeds, options.compare),
    )
