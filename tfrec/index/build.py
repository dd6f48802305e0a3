"""Chooses an index, and tunes it to a recall target on real queries."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from tfrec.errors import UserError
from tfrec.index.partitioned import PartitionedIndex
from tfrec.index.query_space import QuerySpace
from tfrec.index.scann_index import ScannIndex, scann_installed
from tfrec.index.vectors import ExactIndex, VectorIndex

# Up to here exact search takes a few milliseconds, and merges with word matching exactly.
MOST_EXACT_ITEMS = 150_000
# ScaNN's asymmetric hashing cannot be trained on fewer.
_FEWEST_SCANN_ITEMS = 16
_EFFORT_STEP, _TUNING_QUERIES = 1.15, 200
_BATCH, _TIMED_QUERIES = 12, 5


@dataclass
class IndexReport:
    """`recall` is the share of the exact top k found. `curve` has it and the milliseconds for each effort tried."""

    kind: str
    recall: float = 1.0
    curve: list[dict[str, float]] = field(default_factory=list)


def _search(index: VectorIndex, queries: np.ndarray, k: int) -> np.ndarray:
    return np.concatenate([index.search(queries[at : at + _BATCH], k) for at in range(0, len(queries), _BATCH)])


def _milliseconds(index: VectorIndex, queries: np.ndarray, k: int) -> float:
    search = tf.function(lambda query: index.search(query, k), autograph=False)
    seconds = []
    for query in queries[[0, *range(min(len(queries), _TIMED_QUERIES))]]:
        start = time.perf_counter()
        search(query[None])
        seconds.append(time.perf_counter() - start)
    return 1000 * float(np.median(seconds[1:]))


def build_index(
    kind: str, vectors: tf.Variable, listed: np.ndarray, sample_queries: Callable[[], np.ndarray], k: int, target: float
) -> tuple[VectorIndex | None, IndexReport]:
    """The least search effort at which queries find `target` of their exact top k. None means exact search.

    The first 200 queries measure that, and the others shape the index.
    """
    if not np.isfinite(tf.reduce_sum(vectors)):
        raise UserError("Training diverged: some item vectors are not finite. Lower retrieval.learning_rate.")
    if kind == "auto":
        kind = "partitioned" if listed.sum() > MOST_EXACT_ITEMS and scann_installed() else "exact"
    if kind == "exact" or listed.sum() < _FEWEST_SCANN_ITEMS:
        return None, IndexReport("exact")
    queries, others = np.split(sample_queries(), [_TUNING_QUERIES])
    index = (PartitionedIndex if kind == "partitioned" else ScannIndex)(vectors, listed, QuerySpace.of(others))
    truth, report = _search(ExactIndex(vectors, listed), queries, k), IndexReport(kind)
    # Searching fewer items than k cannot reach the target, so start there.
    effort = max(1.0, index.most_effort * min(1.0, k / listed.sum()))
    while True:
        index.effort = min(int(effort), index.most_effort)
        found = _search(index, queries, k)
        shares = [np.isin(best[best > 0], row).mean() for best, row in zip(truth, found, strict=True)]
        report.recall = float(np.mean(shares))
        report.curve.append({"effort": index.effort, "recall": report.recall, "ms": _milliseconds(index, queries, k)})
        if report.recall >= target or index.effort == index.most_effort:
            return index, report
        effort = max(effort * _EFFORT_STEP, effort + 1)
