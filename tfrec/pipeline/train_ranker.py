"""Trains the ranker's task heads, and the matcher."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfrec.config.stages import Training
from tfrec.funnel.funnel import Funnel
from tfrec.layers.base import Model, Tensors
from tfrec.models.matcher import Matcher
from tfrec.models.ranker import Ranker
from tfrec.pipeline.calibrate import calibrate
from tfrec.pipeline.examples import Examples, dataset, traced
from tfrec.pipeline.fitting import fit
from tfrec.pipeline.retrieved_lists import Lists
from tfrec.pipeline.shown_rows import ToInputs, adapt, fit_on_labels

_MATCHER_TRAINING = Training(epochs=6, learning_rate=0.003, table_accumulator=1e-4)
_CHECKED_BATCHES = 20


def ranker_inputs(funnel: Funnel) -> ToInputs:
    def to_inputs(state: Tensors, candidates: Tensors) -> Tensors:
        extras = {name: candidates[name] for name in ("position", "log_weight") if name in candidates}
        return funnel.inputs.pairs(funnel.inputs.request(state), candidates) | extras

    return to_inputs


def endless(batches: list, seed: int) -> Iterator:
    rng = np.random.default_rng(seed)
    while True:
        yield from (batches[at] for at in rng.permutation(len(batches)))


def _fit_on_lists(funnel: Funnel, model: Model, settings: Training, lists: list[Lists], held_out: list[Lists]) -> list:
    to_inputs = ranker_inputs(funnel)

    def loss(state: Tensors, candidates: Tensors, targets: tf.Tensor) -> tf.Tensor:
        inputs = to_inputs(state, candidates)
        return model.batch_loss(inputs, targets, model(inputs), None)

    run, checked = traced(loss), held_out[:: max(1, len(held_out) // _CHECKED_BATCHES)]
    data = dataset(
        lambda: map(tuple, endless(lists, funnel.config.seed)),
        lambda state, candidates, targets: (to_inputs(state, candidates), targets),
    )
    return fit(
        f"Training the {model.name}",
        model,
        data,
        len(lists),
        settings,
        lambda: -float(np.mean([run(*each) for each in checked])),
    )


def train_ranker(funnel: Funnel, model: Ranker, examples: Examples, lists: list[Lists], held_out: list[Lists]) -> list:
    """On shown rows, or, if the log has no tasks, on `lists` of retrieved candidates."""
    config, to_inputs = funnel.config, ranker_inputs(funnel)
    adapt(model, to_inputs, examples, config.seed)
    if not examples.schema.labelled:
        return _fit_on_lists(funnel, model, config.ranker, lists, held_out)
    curve = fit_on_labels("Training the ranker", model, to_inputs, examples, config.ranker, config)
    calibrate(model, to_inputs, examples, config.seed)
    return curve


def train_matcher(funnel: Funnel, model: Matcher, lists: list[Lists], held_out: list[Lists]) -> list:
    signals = traced(lambda state, candidates: ranker_inputs(funnel)(state, candidates)["pair_signals"])
    sample = lists[:: max(1, len(lists) // _CHECKED_BATCHES)]
    model.adapt({"pair_signals": np.concatenate([signals(each.state, each.candidates) for each in sample])})
    return _fit_on_lists(funnel, model, _MATCHER_TRAINING, lists, held_out)
