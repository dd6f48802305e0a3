"""The whole funnel on logged requests, as it is served."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfrec.data.log import LEARNED, TRAIN
from tfrec.data.replay import Partition
from tfrec.data.requests import Requests, popularity
from tfrec.funnel.candidates import MOST_RESULTS, PAGE, best_rows, keep_best
from tfrec.funnel.funnel import Funnel
from tfrec.layers.base import Tensors
from tfrec.layers.tensors import as_float
from tfrec.pipeline import metrics
from tfrec.pipeline.examples import Arrays, Examples, traced
from tfrec.pipeline.progress import step
from tfrec.pipeline.retrieved_lists import start_of_day
from tfrec.pipeline.threads import Result, mapped

_REQUESTS_AT_ONCE = 32
_COMPARED_REQUESTS, _TIMED_CALLS = 320, 30
_RARE_QUERY_REQUESTS = 3
# Enough to fill a list after exclusions and stock.
_POPULAR_ITEMS = 2000


class Batch(NamedTuple):
    """Some requests: their places among all, their state, their model inputs and their retrieved candidates."""

    places: np.ndarray
    state: Arrays
    request: Arrays
    retrieved: Arrays


class FunnelEvaluation:
    """Lists are named by stage or baseline: `popularity`, `bm25`, `vectors`, `retrieval`, `preranker`, `ranker`."""

    def __init__(self, funnel: Funnel, examples: Examples, requests: Requests) -> None:
        assert funnel.retriever
        self._funnel, self._retriever, self._examples, self._requests = funnel, funnel.retriever, examples, requests
        self.final = "ranker" if funnel.ranker else "retrieval"
        self._popularity = popularity(examples.log, TRAIN)[: len(funnel.inputs.catalogue.listed)]
        self._popular = np.argsort(-self._popularity, kind="stable")[:_POPULAR_ITEMS].astype(np.int32)
        self.retrieve, self._baselines = traced(self._retrieve_graph), traced(self._baselines_graph)
        self._refine = traced(self._refine_graph)
        self._prerank, self._rank = (
            traced(lambda *batch, stage=stage: stage(*batch, {})["score"]) for stage in (funnel.prerank, funnel.rank)
        )

    def _retrieve_graph(self, state: Tensors) -> tuple[Tensors, Tensors]:
        request = self._funnel.request(state)
        return request, self._retriever.retrieve(state, request, {})[0]

    def _refine_graph(self, request: Tensors, retrieved: Tensors) -> Tensors:
        return {name: best["rows"] for name, best in self._funnel.refine(request, retrieved, {}).items()}

    def _baselines_graph(self, state: Tensors, request: Tensors) -> Tensors:
        """Each obeys the same exclusions as the funnel."""
        excluded = self._retriever.narrowing.excluded(state, request, {})
        rows = tf.tile(self._popular[None], [tf.shape(excluded)[0], 1])
        rows *= tf.cast(self._retriever.narrowing.allowed({}, rows), tf.int32)
        lists = {"popularity": best_rows(as_float(tf.gather(self._popularity, rows)), rows, excluded, MOST_RESULTS)}
        if self._funnel.inputs.catalogue.word_index:
            pool = self._retriever.pool(request)
            words, vectors = (
                best_rows(pool[name], pool["rows"], excluded, MOST_RESULTS) for name in ("word_score", "vector_score")
            )
            # A keyword engine would show popular items for a query that is empty or matches nothing.
            unmatched = tf.reduce_max(pool["word_score"], axis=1, keepdims=True) <= 0
            lists |= {"bm25": tf.where(unmatched, lists["popularity"], words), "vectors": vectors}
        return lists

    def over_batches(self, times: np.ndarray, function: Callable[[Batch], Result]) -> Iterator[Result]:
        """`function` of each batch of the first requests, one for each time."""
        rows = self._requests.rows[: len(times)]

        def run(replayed: tuple[np.ndarray, Arrays, Partition]) -> Result:
            places, state, partition = replayed
            request, retrieved = self.retrieve(state)
            statistics = partition.read(rows[places], times[places], retrieved["rows"])
            return function(Batch(places, state, request, retrieved | {"statistics": statistics}))

        return mapped(run, self._examples.replayed(rows, times, _REQUESTS_AT_ONCE))

    def batches(self, times: np.ndarray) -> Iterator[Batch]:
        return self.over_batches(times, lambda batch: batch)

    def lists(self, title: str, times: np.ndarray, *, baselines: bool) -> Arrays:
        """Each list's item rows [requests, length], with state as of `times`."""

        def lists_of(batch: Batch) -> tuple[np.ndarray, Arrays]:
            places, state, request, retrieved = batch
            lists = (self._baselines(state, request) if baselines else {}) | {"retrieval": retrieved["rows"]}
            return places, lists | self._refine(request, retrieved)

        parts, order = defaultdict(list), []
        with step(title, len(times)) as progress:
            for places, lists in self.over_batches(times, lists_of):
                for name, rows in lists.items():
                    parts[name].append(rows)
                order.append(places)
                progress.advance(len(places))
        return {name: np.concatenate(rows)[np.argsort(np.concatenate(order))] for name, rows in parts.items()}

    @cached_property
    def live(self) -> Arrays:
        """The lists with each request's own state."""
        return self.lists("Evaluating the funnel", self._examples.times(self._requests.rows), baselines=True)

    def _measures(self, rows: np.ndarray) -> dict[str, Any]:
        found, totals = metrics.hits(rows, self._requests.wanted), self._requests.totals
        depths = [k for k in (PAGE, 100, 1000) if k == PAGE or k <= rows.shape[1]]
        values = {"ndcg@10": metrics.ndcg(found, totals)} | {
            f"recall@{k}": metrics.recall(found, totals, k) for k in depths
        }
        coverage = np.count_nonzero(np.unique(rows[:, :PAGE])) / self._funnel.inputs.catalogue.listed.sum()
        return {name: metrics.interval(each) for name, each in values.items()} | {"coverage": float(coverage)}

    def _slices(self) -> Arrays:
        """Which requests have a user, a wanted item or a query that training has (almost) not seen."""
        log, schema, rows = self._examples.log, self._funnel.schema, self._requests.rows
        trained = log.rows(LEARNED)
        trained = trained[log.column("request")[trained] == trained]

        def requests_in_training(role: str) -> np.ndarray:
            return np.bincount(log.column(role)[trained], minlength=log.column(role).max() + 1)[log.column(role)[rows]]

        wanted = self._requests.wanted
        slices = {"new items": ((self._popularity[wanted] == 0) & (wanted > 0)).any(axis=1)}
        if schema.fields["user"]:
            slices["new users"] = (requests_in_training("user") == 0) | (log.column("user")[rows] == 0)
        if schema.has_query:
            slices["rare queries"] = requests_in_training("query") < _RARE_QUERY_REQUESTS
        return {name: chosen for name, chosen in slices.items() if chosen.any()}

    def consistency(self) -> dict[str, float]:
        """The share of the ranker's top 10 of all retrieved candidates that each order's top `keep` holds."""
        keep = self._funnel.config.preranker.keep

        def shares_of(batch: Batch) -> Arrays:
            _, _, request, retrieved = batch
            listed = {name: retrieved[name] for name in ("rows", "real", "passes")}
            best = keep_best(listed | {"score": self._rank(request, retrieved)}, PAGE)["rows"].numpy()
            orders = {"preranker": self._prerank(request, retrieved), "retrieval": retrieved["score"]}
            kept = {name: keep_best(listed | {"score": each}, keep)["rows"].numpy() for name, each in orders.items()}
            size = np.maximum(np.count_nonzero(best, axis=1), 1)
            return {name: metrics.hits(best, rows).sum(axis=1) / size for name, rows in kept.items()}

        shares = [*self.over_batches(self._examples.times(self._requests.rows[:_COMPARED_REQUESTS]), shares_of)]
        return {name: float(np.concatenate([each[name] for each in shares]).mean()) for name in shares[0]}

    def _milliseconds(self) -> dict[str, float]:
        """Medians for one request, called from Python."""
        [(_, state, request, retrieved)] = self.batches(self._examples.times(self._requests.rows[:1]))
        calls: dict[str, tuple] = {"retrieval": (self.retrieve, state)}
        if self._funnel.preranker:
            calls["preranker"] = (self._prerank, request, retrieved)
            retrieved = {name: values[:, : self._funnel.config.preranker.keep] for name, values in retrieved.items()}
        if self._funnel.ranker:
            calls["ranker"] = (self._rank, request, retrieved)
        medians = {}
        for name, (function, *arguments) in calls.items():
            seconds = []
            for _ in range(_TIMED_CALLS):
                start = time.perf_counter()
                function(*arguments)
                seconds.append(time.perf_counter() - start)
            medians[name] = 1000 * float(np.median(seconds))
        return medians

    def run(self) -> dict[str, Any]:
        requests, times = self._requests, self._examples.times(self._requests.rows)
        lists, final = self.live, self.final
        gains = {name: metrics.page_ndcg(rows, requests) for name, rows in lists.items()}
        result = {
            "requests": len(requests),
            "final": final,
            "live": {name: self._measures(rows) for name, rows in lists.items()},
            "ndcg_gain_over": {
                name: metrics.interval(gains[final] - each) for name, each in gains.items() if name != final
            },
            "slices": {
                name: {
                    "requests": int(chosen.sum()),
                    "ndcg@10": {stage: metrics.interval(each[chosen]) for stage, each in gains.items()},
                }
                for name, chosen in self._slices().items()
            },
            "milliseconds": self._milliseconds(),
        }
        if self._funnel.schema.has_time:
            earlier = start_of_day(self._examples, times)
            stale = (
                lists
                if (earlier == times).all()
                else self.lists("Evaluating on day-old state", earlier, baselines=False)
            )
            result["day_old"] = {
                name: self._measures(stale[name]) for name in ("retrieval", "preranker", "ranker") if name in stale
            }
        if self._funnel.preranker:
            result["consistency"] = self.consistency()
        return result
