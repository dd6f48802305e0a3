"""Fits the relevance head on requests that retrieval has not trained on."""

import math
from collections.abc import Iterator

import numpy as np

from tfrec.config.stages import Training
from tfrec.funnel.funnel import Funnel
from tfrec.models.relevance import RelevanceHead
from tfrec.pipeline.examples import Arrays, dataset, shuffled_batches, traced
from tfrec.pipeline.fitting import fit
from tfrec.pipeline.progress import step
from tfrec.pipeline.retrieved_lists import Lists

_HELD_OUT = 0.12
# With fewer requests the head would learn noise. Untrained, it keeps retrieval's order.
_FEWEST_REQUESTS = 64
_BATCH, _STEPS = 32, 1500
# Decay pulls the head towards retrieval's order.
_DECAY = 0.1
_ADAPTED_ON = 1000


def _fit(model: RelevanceHead, inputs: Arrays, targets: np.ndarray, seed: int) -> list:
    def of(places: np.ndarray) -> tuple[Arrays, np.ndarray]:
        return {name: values[places] for name, values in inputs.items()}, targets[places]

    useful = np.random.default_rng(seed).permutation(np.flatnonzero(targets.any(axis=1)))
    model.adapt(of(np.arange(0, len(targets), math.ceil(len(targets) / _ADAPTED_ON)))[0])
    checked, trained = np.split(useful, [math.ceil(_HELD_OUT * len(useful))])
    if len(trained) < _FEWEST_REQUESTS:
        return []

    def batches() -> Iterator[tuple[Arrays, np.ndarray]]:
        rng = np.random.default_rng(seed)
        while True:
            yield from (of(trained[places]) for places in shuffled_batches(len(trained), _BATCH, rng))

    loss = traced(lambda batch, wanted: model.batch_loss(batch, wanted, model(batch), None))
    steps = math.ceil(len(trained) / _BATCH)
    settings = Training(epochs=max(5, min(30, _STEPS / steps)), patience=8, learning_rate=0.004, weight_decay=_DECAY)
    data = dataset(batches, lambda *batch: batch)
    return fit("Training the relevance head", model, data, steps, settings, lambda: -float(loss(*of(checked))))


def train_relevance(funnel: Funnel, model: RelevanceHead, held_out: list[Lists]) -> tuple[list, list[Arrays]]:
    """Returns the learning curve, and the whole ranker's `logits` and `relevance` on each batch of lists."""
    describe = traced(lambda state, candidates: funnel.relevance_inputs(funnel.request(state), candidates))
    described = []
    with step("Scoring retrieved candidates", len(held_out)) as progress:
        for lists in held_out:
            described.append(describe(lists.state, lists.candidates) | {"log_weight": lists.candidates["log_weight"]})
            progress.advance()
    inputs = {name: np.concatenate([each.pop(name) for each in described]) for name in list(described[0])}
    logits, targets = inputs.pop("logits"), np.concatenate([lists.targets for lists in held_out])
    curve, run = _fit(model, inputs, targets, funnel.config.seed), traced(model)
    parts = np.split(np.arange(len(targets)), np.cumsum([len(lists.targets) for lists in held_out])[:-1])
    return curve, [
        {"logits": logits[at], "relevance": run({name: each[at] for name, each in inputs.items()})} for at in parts
    ]
