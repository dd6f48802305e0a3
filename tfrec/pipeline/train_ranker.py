"""Trains the ranker's task heads, and the matcher."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrec.config.stages import Training
from tfrec.funnel.inputs import Inputs
from tfrec.layers.base import Tensors
from tfrec.models.base import Model
from tfrec.pipeline.batches import Batches
from tfrec.pipeline.calibrate import calibrate
from tfrec.pipeline.checkpoint import Curve
from tfrec.pipeline.examples import traced
from tfrec.pipeline.shown_rows import ToInputs, adapt, label_score, labelled_batches
from tfrec.pipeline.workbench import Workbench

_MATCHER_TRAINING = Training(epochs=6, learning_rate=0.003, table_accumulator=1e-4)
_CHECKED_BATCHES = 20


def ranker_inputs(inputs: Inputs) -> ToInputs:
    def to_inputs(state: Tensors, candidates: Tensors) -> Tensors:
        extras = {name: candidates[name] for name in ("position", "log_weight") if name in candidates}
        return inputs.pairs(inputs.request(state), candidates) | extras

    return to_inputs


def _some(batches: list) -> list:
    return batches[:: max(1, len(batches) // _CHECKED_BATCHES)]


def fit_on_batches(
    bench: Workbench, title: str, model: Model, settings: Training, trained: list[tuple], checked: list[tuple]
) -> Curve:
    """For the capped samples that stay in memory, as (inputs, targets). Validation is the loss on `checked`."""

    def loss(inputs: Tensors, targets: Any) -> tf.Tensor:
        return model.batch_loss(inputs, targets, model(inputs), None)

    run, batches = traced(loss), Batches.ready_made(trained, bench.config.seed, lambda *batch: batch)

    def score() -> float:
        return -float(np.mean([run(*each) for each in checked]))

    return bench.fitter.fit(title, model, batches, settings, score, spread=False)


def encoded(to_inputs: ToInputs, names: Callable[[str], bool] = lambda _: True) -> Callable[[list], list[tuple]]:
    """Makes model inputs of (state, candidates, targets) once, where every epoch would otherwise make them again."""
    run = traced(lambda *batch: {name: values for name, values in to_inputs(*batch).items() if names(name)})
    return lambda lists: [(run(state, candidates), targets) for state, candidates, targets in lists]


def _is_number(name: str) -> bool:
    return not name.endswith("units")


def train_ranker(bench: Workbench, *, fitted: bool) -> None:
    """On shown rows, or, if the log has no tasks, on retrieved candidates."""
    config, examples, model = bench.config, bench.examples, bench.trained.models["ranker"]
    to_inputs, title = ranker_inputs(bench.funnel.inputs), "Training the ranker"
    if not (fitted or bench.fitter.warm):
        adapt(model, to_inputs, examples, config.seed)
    if not examples.schema.labelled:
        encode = encoded(to_inputs, _is_number)
        curve = fit_on_batches(
            bench, title, model, model.settings, encode(bench.retrieved), encode(_some(bench.held_out))
        )
        bench.trained.curves["ranker"] = curve
        return
    if not fitted:
        batches = labelled_batches(to_inputs, examples, model.settings, config)
        score = label_score(model, to_inputs, examples, config.seed)
        bench.trained.curves["ranker"] = bench.fitter.fit(title, model, batches, model.settings, score)
    calibrate(model, to_inputs, examples, config.seed, follow_drift=bench.fitter.validate)


def train_matcher(bench: Workbench) -> None:
    model = bench.trained.models["matcher"]
    to_inputs = ranker_inputs(bench.funnel.inputs)
    encode = encoded(
        lambda *batch: bench.funnel.matcher_inputs(to_inputs(*batch)), {*model.INPUTS, "log_weight"}.__contains__
    )
    trained, checked = encode(bench.retrieved), encode(_some(bench.held_out))
    if not bench.fitter.warm:
        model.adapt({"pair_signals": np.concatenate([inputs["pair_signals"] for inputs, _ in _some(trained)])})
    curve = fit_on_batches(bench, "Training the matcher", model, _MATCHER_TRAINING, trained, checked)
    bench.trained.curves["matcher"] = curve
