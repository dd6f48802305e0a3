"""Predictions for logged rows, each from its own point-in-time state."""

import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.funnel.funnel import Funnel
from tfrec.layers.base import Tensors
from tfrec.pipeline.examples import Examples
from tfrec.pipeline.shown_rows import on_rows


def raw_logits(funnel: Funnel, examples: Examples, rows: np.ndarray) -> np.ndarray:
    """[rows, tasks], before calibration and without the position term."""
    ranker, inputs = funnel.ranker, funnel.inputs
    assert ranker
    return on_rows(lambda state, shown: ranker(inputs.pairs(inputs.request(state), shown))[:, 0], examples)(rows)


def predictions(funnel: Funnel, examples: Examples, rows: np.ndarray) -> pl.DataFrame:
    """A calibrated `p_<task>` for each task. Without a ranker or without tasks, a `score`."""
    schema, retriever = funnel.schema, funnel.retriever
    if funnel.ranker and schema.labelled:
        p = funnel.ranker.calibration(raw_logits(funnel, examples, rows)).numpy()
        return pl.DataFrame(p, [f"p_{task.name}" for task in schema.tasks], orient="row")
    assert retriever

    def score(state: Tensors, shown: Tensors) -> tf.Tensor:
        request = funnel.request(state)
        candidates = shown | retriever.score(request, shown["rows"])
        if funnel.relevance:
            return funnel.relevance(funnel.relevance_inputs(request, candidates))[:, 0]
        return candidates["retrieval_score"][:, 0]

    return pl.DataFrame({"score": on_rows(score, examples)(rows)})
