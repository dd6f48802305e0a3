"""Trains MGDSPR, and chooses the weight of word matching beside it."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import tensorflow as tf

from tfrec.data.grouping import in_batches
from tfrec.data.log import TRAIN, VALID
from tfrec.data.requests import Requests, sample_requests
from tfrec.features.schema import HISTORY_KEPT
from tfrec.funnel.candidates import best_rows
from tfrec.funnel.inputs import Inputs
from tfrec.funnel.narrowing import Narrowing
from tfrec.funnel.retriever import Retriever
from tfrec.index.build import MOST_EXACT_ITEMS
from tfrec.index.vectors import ExactIndex
from tfrec.layers.base import Tensors
from tfrec.models.mgdspr import MGDSPR
from tfrec.pipeline import metrics
from tfrec.pipeline.batches import Batches
from tfrec.pipeline.examples import Arrays, specs, traced
from tfrec.pipeline.retrieval_batches import RetrievalBatches
from tfrec.pipeline.threads import mapped
from tfrec.pipeline.workbench import Workbench

_VALIDATION_REQUESTS = 3000
_SCORES_AT_ONCE, _FEWEST_AT_ONCE = 4_000_000, 12
_DEPTH = 100
_WORD_WEIGHTS = (0.0, 0.05, 0.1, 0.2, 0.35, 0.6, 1.0, 2.0, 4.0)
# Where validation cannot tell weights apart, the one nearest to this wins.
_USUAL_WORD_WEIGHT = 0.6


def _gain(lists: np.ndarray, requests: Requests) -> np.ndarray:
    """For each request, a blend of NDCG, which a search without rankers needs, and recall, which rankers need."""
    found = metrics.hits(lists, requests.wanted)
    return (metrics.ndcg(found, requests.totals, _DEPTH) + metrics.recall(found, requests.totals, _DEPTH) / 2) / 1.5


class RetrievalValidation:
    def __init__(self, bench: Workbench, model: MGDSPR) -> None:
        inputs, examples, seed = bench.funnel.inputs, bench.examples, bench.config.seed
        narrowing = Narrowing(inputs.schema, inputs.catalogue, bench.config.relevance)
        self._retriever, self._inputs, self._examples = Retriever(model, inputs, narrowing, None, 0.0), inputs, examples
        self._requests = sample_requests(examples.log, VALID, _VALIDATION_REQUESTS, seed)
        if not len(self._requests):
            self._requests = sample_requests(examples.log, TRAIN, _VALIDATION_REQUESTS, seed)
        self._vectors_only = traced(lambda state: self._top(state, None))

    def _states(self) -> Iterator[Arrays]:
        size = np.clip(_SCORES_AT_ONCE // len(self._inputs.catalogue.listed), _FEWEST_AT_ONCE, 512)
        return (
            self._examples.state(rows, history_length=HISTORY_KEPT) for rows in in_batches(self._requests.rows, size)
        )

    def _top(self, state: Tensors, word_weights: tuple[float, ...] | None) -> list[tf.Tensor]:
        request = self._retriever.with_vector(self._inputs.request(state))
        pool = self._retriever.pool(request)
        excluded = self._retriever.narrowing.excluded(state, request, {})
        merged = (
            [pool["vector_score"] + weight * pool["word_score"] for weight in word_weights]
            if word_weights
            else [pool["vector_score"]]
        )
        return [best_rows(scores, pool["rows"], excluded, _DEPTH) for scores in merged]

    def score(self) -> float:
        self._retriever.refresh()
        [lists] = np.concatenate([*mapped(self._vectors_only, self._states())], axis=1)
        return float(_gain(lists, self._requests).mean())

    def word_weight(self) -> float:
        retriever, listed = self._retriever, self._inputs.catalogue.listed
        if listed.sum() > MOST_EXACT_ITEMS:
            # As in service, the channels then meet only in what each found.
            retriever.index = ExactIndex(retriever.vectors, listed)
        scale = retriever.model.score_scale
        merged = traced(lambda state: self._top(state, tuple(scale * weight for weight in _WORD_WEIGHTS)))
        lists = np.concatenate([*mapped(merged, self._states())], axis=1)
        gains = np.array([_gain(each, self._requests) for each in lists])
        behind = gains[gains.mean(axis=1).argmax()] - gains
        plausible = behind.mean(axis=1) <= behind.std(axis=1) / len(self._requests) ** 0.5
        return scale * min(
            np.array(_WORD_WEIGHTS)[plausible].tolist(), key=lambda weight: abs(weight - _USUAL_WORD_WEIGHT)
        )


def adapt_retrieval(model: MGDSPR, batches: Batches, inputs: Inputs, *, warm: bool = False) -> None:
    """Builds the model, and fits what it takes from the data other than by gradients."""
    sample = traced(batches.to_inputs)(*next(batches.read()))[0]
    if not warm:
        model.adapt(sample)
    if model.text and inputs.tokenizer:
        model.text.adapt(inputs.tokenizer.vocabulary)
    model.build_for(specs(sample))


def train_retrieval(bench: Workbench) -> None:
    model, inputs = bench.trained.models["retrieval"], bench.funnel.inputs
    batches = RetrievalBatches(bench.examples, inputs, bench.config, model.settings).batches()
    adapt_retrieval(model, batches, inputs, warm=bench.fitter.warm)
    validation = cache(lambda: RetrievalValidation(bench, model))
    curve = bench.fitter.fit("Training retrieval", model, batches, model.settings, lambda: validation().score())
    bench.trained.curves["retrieval"] = curve


def choose_word_weight(bench: Workbench) -> None:
    """A warm start keeps the earlier one: a day has too few requests to choose on."""
    model = bench.trained.models["retrieval"]
    if model.settings.word_weight is not None:
        bench.trained.word_weight = model.settings.word_weight
    elif bench.funnel.inputs.catalogue.word_index and not bench.fitter.warm:
        bench.trained.word_weight = RetrievalValidation(bench, model).word_weight()
