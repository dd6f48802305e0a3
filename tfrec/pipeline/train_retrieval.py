"""Trains MGDSPR, and chooses the weight of word matching beside it."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfrec.config import Config
from tfrec.data.log import TRAIN, VALID
from tfrec.data.requests import Requests, sample_requests
from tfrec.features.schema import HISTORY_KEPT
from tfrec.funnel.inputs import Inputs
from tfrec.funnel.narrowing import Narrowing
from tfrec.funnel.retriever import Retriever
from tfrec.index.vectors import top_rows
from tfrec.layers.base import MASKED, Tensors
from tfrec.layers.tensors import contains, gather_each
from tfrec.models.mgdspr import MGDSPR
from tfrec.pipeline import metrics
from tfrec.pipeline.examples import Arrays, Examples, dataset, in_batches, traced
from tfrec.pipeline.fitting import fit
from tfrec.pipeline.retrieval_batches import RetrievalBatches

_VALIDATION_REQUESTS = 3000
_SCORES_AT_ONCE = 20_000_000
_DEPTH = 100
_WORD_WEIGHTS = (0.0, 0.05, 0.1, 0.2, 0.35, 0.6, 1.0, 2.0, 4.0)
# Where validation cannot tell weights apart, the one nearest to this wins.
_USUAL_WORD_WEIGHT = 0.6


def _gain(lists: np.ndarray, requests: Requests) -> np.ndarray:
    """For each request, a blend of NDCG, which a search without rankers needs, and recall, which rankers need."""
    found = metrics.hits(lists, requests.wanted)
    return (metrics.ndcg(found, requests.totals, _DEPTH) + metrics.recall(found, requests.totals, _DEPTH) / 2) / 1.5


class _Validation:
    def __init__(self, retriever: Retriever, inputs: Inputs, examples: Examples, seed: int) -> None:
        self._retriever, self._inputs, self._examples = retriever, inputs, examples
        self._requests = sample_requests(examples.log, VALID, _VALIDATION_REQUESTS, seed)
        if not len(self._requests):
            self._requests = sample_requests(examples.log, TRAIN, _VALIDATION_REQUESTS, seed)
        self._vectors_only = traced(lambda state: self._top(state, None))

    def _states(self) -> Iterator[Arrays]:
        size = np.clip(_SCORES_AT_ONCE // len(self._inputs.catalogue.listed), 1, 512)
        return (
            self._examples.state(rows, history_length=HISTORY_KEPT) for rows in in_batches(self._requests.rows, size)
        )

    def _top(self, state: Tensors, word_weights: tuple[float, ...] | None) -> list[tf.Tensor]:
        request = self._retriever.with_vector(self._inputs.request(state))
        vector_scores, word_scores = self._retriever.channels(request)
        excluded = self._retriever.narrowing.excluded(state, request, {})
        lists = []
        for scores in (
            [vector_scores + weight * word_scores for weight in word_weights] if word_weights else [vector_scores]
        ):
            rows = top_rows(scores, _DEPTH + tf.shape(excluded)[1])
            lists.append(top_rows(tf.where(contains(excluded, rows), MASKED, gather_each(scores, rows)), _DEPTH, rows))
        return lists

    def score(self) -> float:
        self._retriever.refresh()
        return float(
            _gain(np.concatenate([self._vectors_only(state)[0] for state in self._states()]), self._requests).mean()
        )

    def word_weight(self) -> float:
        scale = self._retriever.model.score_scale
        merged = traced(lambda state: self._top(state, tuple(scale * weight for weight in _WORD_WEIGHTS)))
        lists = np.concatenate([merged(state) for state in self._states()], axis=1)
        gains = np.array([_gain(each, self._requests) for each in lists])
        behind = gains[gains.mean(axis=1).argmax()] - gains
        plausible = behind.mean(axis=1) <= behind.std(axis=1) / len(self._requests) ** 0.5
        return scale * min(
            np.array(_WORD_WEIGHTS)[plausible].tolist(), key=lambda weight: abs(weight - _USUAL_WORD_WEIGHT)
        )


def train_retrieval(config: Config, model: MGDSPR, inputs: Inputs, examples: Examples) -> tuple[list, float]:
    """Returns the learning curve and the word weight."""
    settings, schema = config.retrieval, inputs.schema
    narrowing = Narrowing(schema, inputs.catalogue, config.relevance)
    ignore_taken = schema.task_bits(only_unrepeated=True) if narrowing.excludes_seen else 0
    batches = RetrievalBatches(examples, inputs, settings, config.seed, ignore_taken)
    sample, _ = traced(batches.to_inputs)(*next(batches()))
    model.adapt(sample)
    if model.text and inputs.tokenizer:
        model.text.adapt(inputs.tokenizer.vocabulary)
    model(sample)
    retriever = Retriever(model, inputs, narrowing, None, 0.0)
    validation = _Validation(retriever, inputs, examples, config.seed)
    curve = fit(
        "Training retrieval",
        model,
        dataset(batches, batches.to_inputs),
        batches.steps_per_epoch,
        settings,
        validation.score,
    )
    if settings.word_weight is not None or inputs.catalogue.word_index is None:
        return curve, settings.word_weight or 0.0
    retriever.refresh()
    return curve, validation.word_weight()
