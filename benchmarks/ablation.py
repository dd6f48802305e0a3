"""MGDSPR with one part changed at a time, on validation requests, with the vector channel alone.

Relevance is the share of the top 10 that has the category of an item that the user went for. Without categories it is
the share judged relevant.

    python benchmarks/ablation.py --data DATA --epochs 2 beauty/config.yaml homedepot/config.yaml
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import changed, print_table, trained

from tfrec.config.stages import Retrieval
from tfrec.data.log import VALID
from tfrec.data.requests import sample_requests
from tfrec.pipeline import metrics
from tfrec.pipeline.evaluate_funnel import FunnelEvaluation

DEFAULT = Retrieval()
REQUESTS = 4000


def without(setting: str, *dropped: str) -> dict[str, list[str]]:
    return {setting: [each for each in getattr(DEFAULT, setting) if each not in dropped]}


ON_ANY_LOG = {
    "Default": {},
    "Words only, of the granularities": {"granularities": ["words"]},
    "No simple paths": {"simple_paths": False},
    "Temperature 0.2": {"temperature": 0.2},
    "No mixing": {"hard_negatives": 0},
    "Mixing 128 negatives": {"hard_negatives": 128},
    "No log-Q": {"log_q": False},
}
WITHOUT_HISTORY = {
    "No characters or pairs": without("granularities", "characters", "pairs"),
    "No Transformer": without("granularities", "sequence"),
    "No made-up queries": {"pseudo_queries": 0},
    "`preset: paper`": {"preset": "paper"},
}
WITH_HISTORY = {
    "No query history": without("granularities", "history"),
    **{f"No {branch} branch": without("branches", branch) for branch in DEFAULT.branches},
    "No zero vector": {"zero_vector": False},
    **{
        f"Long-term form {form}": {"long_term_form": form}
        for form in {"per_action", "per_attribute"} - {DEFAULT.long_term_form}
    },
}


def measure(config_file: Path, retrieval: dict) -> list[float]:
    config = changed(config_file, stages=["retrieval"], retrieval=retrieval, relevance={"filter": False})
    with trained(config) as run:
        log = run.prepared.log
        requests = sample_requests(log, VALID, REQUESTS, 1)
        evaluation = FunnelEvaluation(run.funnel, run.examples, requests)
        lists = evaluation.lists("Measuring", run.examples.times(requests.rows), baselines=False)["retrieval"]
    found = metrics.hits(lists, requests.wanted)
    kinds = log.items["part/category" if "part/category" in log.items else "part/item"].to_numpy()
    relevant = metrics.hits(kinds[lists[:, :10]], kinds[requests.wanted])
    return [
        float(np.mean(each))
        for each in (metrics.recall(found, requests.totals, 100), metrics.ndcg(found, requests.totals), relevant)
    ]


def rows(config_file: Path, epochs: float) -> Iterator[list]:
    events = changed(config_file).events
    for name, settings in (ON_ANY_LOG | (WITH_HISTORY if events.user and events.time else WITHOUT_HISTORY)).items():
        yield [name, *measure(config_file, settings | {"epochs": epochs, "word_weight": 0})]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--epochs", type=float, default=2)
    parser.add_argument("configs", type=Path, nargs="+", help="relative to --data")
    options = parser.parse_args()
    for name in options.configs:
        print_table([str(name), "Recall@100", "NDCG@10", "Relevance"], rows(options.data / name, options.epochs))
