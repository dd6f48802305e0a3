"""Trains the ranker's task heads, and then its relevance head."""

import math
from collections.abc import Iterator

import numpy as np

from tfrec.config.stages import Training
from tfrec.data.log import TRAIN
from tfrec.data.requests import sample_requests
from tfrec.funnel.funnel import Funnel
from tfrec.layers.base import Tensors
from tfrec.models.ranker import Ranker
from tfrec.models.relevance import RelevanceHead
from tfrec.pipeline.examples import Arrays, Examples, dataset, shuffled_batches, traced
from tfrec.pipeline.fitting import fit
from tfrec.pipeline.progress import step
from tfrec.pipeline.retrieved_lists import Lists, discounted_gain, sample_lists
from tfrec.pipeline.shown_rows import ToInputs, adapt, calibrate, fit_on_labels

_NEGATIVES_FROM_RETRIEVAL = 16
_RELEVANCE_TRAINING = Training(epochs=12, batch_size=64, patience=3, learning_rate=0.002)
_HELD_OUT = 0.15


def ranker_inputs(funnel: Funnel) -> ToInputs:
    def to_inputs(state: Tensors, candidates: Tensors) -> Tensors:
        extras = {name: candidates[name] for name in ("position", "log_weight") if name in candidates}
        return funnel.inputs.pairs(funnel.inputs.request(state), candidates) | extras

    return to_inputs


def endless(lists: list, seed: int) -> Iterator:
    rng = np.random.default_rng(seed)
    while True:
        yield from (lists[at] for at in rng.permutation(len(lists)))


def _fit_on_retrieved(funnel: Funnel, model: Ranker, examples: Examples, held_out: list[Lists]) -> list:
    config, to_inputs = funnel.config, ranker_inputs(funnel)
    requests = sample_requests(examples.log, TRAIN, 2 * config.ranker.requests, config.seed)
    lists = sample_lists("Retrieving negatives", funnel, examples, requests, _NEGATIVES_FROM_RETRIEVAL)
    predict, checked = traced(lambda *batch: model(to_inputs(*batch))[..., 0]), (held_out or lists)[::8]

    def score() -> float:
        gains = [
            discounted_gain(predict(each.state, each.candidates), each.candidates["log_weight"], each.targets)
            for each in checked
        ]
        return float(np.concatenate(gains).mean())

    data = dataset(
        lambda: ((each.state, each.candidates, each.targets[..., None]) for each in endless(lists, config.seed)),
        lambda state, candidates, targets: (to_inputs(state, candidates), targets),
    )
    return fit("Training the ranker", model, data, len(lists), config.ranker, score)


def train_ranker(funnel: Funnel, model: Ranker, examples: Examples, held_out: list[Lists]) -> list:
    config, to_inputs = funnel.config, ranker_inputs(funnel)
    adapt(model, to_inputs, examples, config.seed)
    if not examples.schema.labelled:
        return _fit_on_retrieved(funnel, model, examples, held_out)
    curve = fit_on_labels("Training the ranker", model, to_inputs, examples, config.ranker, config)
    calibrate(model, to_inputs, examples, config.seed)
    return curve


def train_relevance(funnel: Funnel, model: RelevanceHead, held_out: list[Lists]) -> tuple[list, list[Tensors]]:
    """Returns the learning curve, and the trained ranker's `logits` and `relevance` on each batch of lists."""
    describe, seed = (
        traced(lambda state, candidates: funnel.relevance_inputs(funnel.request(state), candidates)),
        funnel.config.seed,
    )
    described = []
    with step("Scoring retrieved candidates", len(held_out)) as progress:
        for lists in held_out:
            described.append(describe(lists.state, lists.candidates) | {"log_weight": lists.candidates["log_weight"]})
            progress.advance()
    bounds = np.cumsum([len(lists.targets) for lists in held_out])[:-1]
    inputs = {name: np.concatenate([each.pop(name) for each in described]) for name in list(described[0])}
    logits, targets = inputs.pop("logits"), np.concatenate([lists.targets for lists in held_out])
    stride = math.ceil(len(targets) / 1000)
    model.adapt({"signals": inputs["signals"][::stride][np.exp(inputs["log_weight"][::stride]) > 0]})
    run = traced(model)

    def of(places: np.ndarray) -> Arrays:
        return {name: values[places] for name, values in inputs.items()}

    useful = np.random.default_rng(seed).permutation(np.flatnonzero(targets.any(axis=1)))
    checked, trained = np.split(useful, [math.ceil(_HELD_OUT * len(useful))])
    size, curve = min(_RELEVANCE_TRAINING.batch_size, max(8, len(trained) // 32)), []

    def batches() -> Iterator[tuple[Arrays, np.ndarray]]:
        rng = np.random.default_rng(seed)
        while True:
            yield from ((of(trained[at]), targets[trained[at]]) for at in shuffled_batches(len(trained), size, rng))

    def score() -> float:
        batch = of(checked)
        return -float(model.batch_loss(batch, targets[checked], run(batch), None))

    # With fewer requests than this the head would learn noise. Untrained, it keeps retrieval's order.
    if len(trained) >= _RELEVANCE_TRAINING.batch_size:
        data = dataset(batches, lambda *batch: batch)
        curve = fit(
            "Training the relevance head", model, data, math.ceil(len(trained) / size), _RELEVANCE_TRAINING, score
        )
    parts = np.split(np.arange(len(targets)), bounds)
    return curve, [{"logits": logits[places], "relevance": run(of(places))} for places in parts]
