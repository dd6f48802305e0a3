"""Samples of what retrieval returns for logged requests, with point-in-time state.

Rankers meet retrieved candidates in service, and logs do not hold them.
"""

from typing import NamedTuple

import numpy as np

from tfrec.data.grouping import in_batches
from tfrec.data.log import PAST
from tfrec.data.requests import Requests
from tfrec.features.schema import HISTORY_KEPT
from tfrec.features.statistics import MS_PER_DAY
from tfrec.funnel.funnel import Funnel
from tfrec.layers.base import MASKED, Tensors
from tfrec.pipeline import metrics
from tfrec.pipeline.examples import Arrays, Examples, traced
from tfrec.pipeline.progress import step
from tfrec.pipeline.threads import mapped

_REQUESTS_AT_ONCE = 64
# This share of requests gets the state of the day's start, which is what a daily export serves.
_STALE = 0.3


class Lists(NamedTuple):
    """One batch. `candidates` also has `log_weight`: the log of how many retrieved items each stands for."""

    state: Arrays
    candidates: Arrays
    targets: np.ndarray


def start_of_day(examples: Examples, times: np.ndarray) -> np.ndarray:
    """In a warm start, never before the new rows begin: no earlier state is stored."""
    log, starts = examples.log, times // MS_PER_DAY * MS_PER_DAY
    past = log.within(PAST)
    return np.maximum(starts, log.column("as_of")[~past].min()) if past.any() else starts


def _chances(retrieved: int, kept: int) -> np.ndarray:
    """Of being sampled, by rank: certain at the top, then falling as 1 / rank, and summing to about `kept`."""
    scale = float(kept)
    for _ in range(50):
        chances = np.minimum(1, scale / np.arange(1, retrieved + 1))
        scale *= min(kept, retrieved) / chances.sum()
    return chances


def sample_lists(
    title: str, funnel: Funnel, examples: Examples, requests: Requests, size: int, *, with_statistics: bool
) -> list[Lists]:
    """`size` candidates of each request: its retrieved positives, and a sample of the rest that favours the top.

    Statistics need a replay of the log. Without them, the candidates have zeros in their place.
    """
    retriever, rng = funnel.retriever, np.random.default_rng(funnel.config.seed)
    assert retriever

    def retrieve(state: Tensors) -> Tensors:
        return retriever.retrieve(state, funnel.request(state), {})[0]

    run, chances, lists = traced(retrieve), _chances(retriever.k, size), []
    times = examples.times(requests.rows)
    times = np.where(rng.random(len(times)) < _STALE, start_of_day(examples, times), times)
    items = examples.log.items
    published = (
        items["published"].fill_null(0).to_numpy() if "published" in items and examples.schema.has_time else None
    )
    unread = (
        (places, examples.state(requests.rows[places], times[places], HISTORY_KEPT), None)
        for places in in_batches(np.arange(len(requests)), _REQUESTS_AT_ONCE)
    )
    batches = examples.replayed(requests.rows, times, _REQUESTS_AT_ONCE) if with_statistics else unread
    width = examples.schema.statistics_width(per_candidate=True)
    with step(title, len(requests)) as progress:
        for found, places, state, partition in mapped(lambda batch: (run(batch[1]), *batch), batches):
            rows = requests.rows[places]
            real, targets = found["real"], metrics.hits(found["rows"], requests.wanted[places])
            if published is not None:
                real = real & (targets | (published[found["rows"]] <= examples.times(rows)[:, None]))
            priority = np.where(targets, 0, np.where(real, rng.random(real.shape) / chances, np.inf))
            columns = np.sort(np.argpartition(priority, min(size, retriever.k) - 1, axis=1)[:, :size], axis=1)
            found |= {"real": real, "log_weight": np.where(real, -np.log(chances), MASKED).astype(np.float32)}
            candidates = {name: np.take_along_axis(values, columns, axis=1) for name, values in found.items()}
            candidates["statistics"] = (
                partition.read(rows, times[places], candidates["rows"])
                if partition
                else np.broadcast_to(np.float32(0), (*columns.shape, width))
            )
            lists.append(Lists(state, candidates, np.take_along_axis(targets, columns, axis=1).astype(np.float32)))
            progress.advance(len(places))
    return lists
