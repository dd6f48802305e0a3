"""Traces the parts that several signatures have in common once. Tracing is most of an export's time."""

import copy
from typing import Any

import tensorflow as tf

from tfrec.export.flat_graph import FlatGraph
from tfrec.funnel.funnel import Funnel
from tfrec.funnel.snapshot import Snapshot
from tfrec.layers.base import Tensors

_READ_BY_RANKER = ("rows", "real", "statistics", "price", "vector_score", "word_score", "retrieval_score")


def _any_length(values: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.PlaceholderWithDefault(input=values, shape=[None, None, *values.shape[2:]])


def share_graphs(graph: FlatGraph, funnel: Funnel, snapshot: Snapshot) -> tuple[Funnel, Snapshot]:
    """Copies whose largest steps are traced once."""
    shared_funnel: Any = copy.copy(funnel)
    shared_snapshot: Any = copy.copy(snapshot)
    shared_funnel.request, shared_snapshot.state = graph.traced_once(funnel.request), graph.traced_once(snapshot.state)
    statistics = graph.traced_once(snapshot.candidate_statistics)
    relevance_inputs = graph.traced_once(funnel.relevance_inputs)

    def on_any_list(request: Tensors, candidates: Tensors, described: Tensors | None = None) -> Tensors:
        read = [name for name in candidates if name in _READ_BY_RANKER or name.startswith("candidate_")]
        return relevance_inputs(request, {name: _any_length(candidates[name]) for name in read}, described)

    shared_funnel.relevance_inputs = on_any_list
    shared_snapshot.candidate_statistics = lambda parts, time, rows, few: statistics(
        parts, time, _any_length(rows), few
    )
    return shared_funnel, shared_snapshot
