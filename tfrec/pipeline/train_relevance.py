"""Fits the relevance head on requests that retrieval has not trained on."""

import math

import numpy as np

from tfrec.config.stages import Training
from tfrec.pipeline.batches import Batches, Shuffle
from tfrec.pipeline.checkpoint import Curve
from tfrec.pipeline.examples import Arrays, traced
from tfrec.pipeline.progress import step
from tfrec.pipeline.threads import mapped
from tfrec.pipeline.workbench import Workbench

_HELD_OUT = 0.12
# With fewer requests the head would learn noise. Untrained, it keeps retrieval's order.
_FEWEST_REQUESTS = 64
_BATCH, _STEPS = 32, 1500
# Decay pulls the head towards retrieval's order.
_DECAY = 0.1
_ADAPTED_ON = 1000


def _fit(bench: Workbench, inputs: Arrays, targets: np.ndarray) -> Curve:
    def of(places: np.ndarray) -> tuple[Arrays, np.ndarray]:
        return {name: values[places] for name, values in inputs.items()}, targets[places]

    model, seed = bench.trained.models["relevance"], bench.config.seed
    useful = np.random.default_rng(seed).permutation(np.flatnonzero(targets.any(axis=1)))
    if not bench.fitter.warm:
        model.adapt(of(np.arange(0, len(targets), math.ceil(len(targets) / _ADAPTED_ON)))[0])
    checked, trained = np.split(useful, [math.ceil(_HELD_OUT * len(useful))])
    if len(trained) < _FEWEST_REQUESTS or bench.keeps_small_models:
        return []
    batches = Batches(Shuffle(len(trained), _BATCH, seed), lambda places, _: of(trained[places]), lambda *batch: batch)
    loss = traced(lambda batch, wanted: model.batch_loss(batch, wanted, model(batch), None))
    epochs = max(5, min(30, _STEPS / batches.shuffle.steps_per_epoch))
    settings = Training(epochs=epochs, patience=8, learning_rate=0.004, weight_decay=_DECAY)
    title = "Training the relevance head"
    return bench.fitter.fit(title, model, batches, settings, lambda: -float(loss(*of(checked))), spread=False)


def train_relevance(bench: Workbench) -> None:
    """Also leaves the whole ranker's `logits` and `relevance` on each batch of held-out lists, as the `teacher`."""
    funnel, held_out = bench.funnel, bench.held_out
    describe = traced(lambda state, candidates: funnel.relevance_inputs(funnel.request(state), candidates))
    described = []
    with step("Scoring retrieved candidates", len(held_out)) as progress:
        for lists, each in zip(held_out, mapped(lambda each: describe(*each[:2]), held_out), strict=True):
            described.append(each | {"log_weight": lists.candidates["log_weight"]})
            progress.advance()
    inputs = {name: np.concatenate([each.pop(name) for each in described]) for name in list(described[0])}
    logits, targets = inputs.pop("logits"), np.concatenate([lists.targets for lists in held_out])
    bench.trained.curves["relevance"] = _fit(bench, inputs, targets)
    run = traced(bench.trained.models["relevance"])
    parts = np.split(np.arange(len(targets)), np.cumsum([len(lists.targets) for lists in held_out])[:-1])
    bench.teacher = [
        {"logits": logits[at], "relevance": run({name: each[at] for name, each in inputs.items()})} for at in parts
    ]
