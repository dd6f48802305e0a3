"""Trains the pre-ranker on the labels, then distils the ranker into it on retrieved candidates."""

import numpy as np
import tensorflow as tf

from tfrec.funnel.funnel import Funnel
from tfrec.layers.base import Tensors
from tfrec.models.three_tower import ThreeTower
from tfrec.pipeline.calibrate import calibrate
from tfrec.pipeline.examples import Arrays, Examples, dataset, traced
from tfrec.pipeline.fitting import fit
from tfrec.pipeline.retrieved_lists import Lists
from tfrec.pipeline.shown_rows import adapt, fit_on_labels
from tfrec.pipeline.train_ranker import endless

_CHECKED_EVERY = 10


def train_preranker(
    funnel: Funnel, model: ThreeTower, examples: Examples, lists: list[Lists], teacher: list[Arrays]
) -> list:
    """`teacher` has the ranker's outputs on each batch of `lists`."""
    config, labelled = funnel.config, examples.schema.labelled

    def on_shown(state: Tensors, shown: Tensors) -> Tensors:
        unscored = dict.fromkeys(("word_score", "retrieval_score"), tf.zeros(tf.shape(shown["rows"])))
        return on_retrieved(state, shown | unscored)

    def on_retrieved(state: Tensors, candidates: Tensors) -> Tensors:
        extras = {"log_weight": candidates["log_weight"]} if "log_weight" in candidates else {}
        return funnel.preranker_inputs(funnel.inputs.request(state), candidates) | extras

    adapt(model, on_shown, examples, config.seed)
    signals = traced(lambda state, candidates: on_retrieved(state, candidates)["retrieval_signals"])
    sample = [signals(each.state, each.candidates)[each.candidates["real"]] for each in lists[::_CHECKED_EVERY]]
    model.signals["retrieval_signals"].adapt(np.concatenate(sample))
    if labelled:
        once = config.preranker.model_copy(update={"epochs": min(1, config.preranker.epochs)})
        fit_on_labels("Training the pre-ranker", model, on_shown, examples, once, config)

    batches = [(each.state, each.candidates, outputs) for each, outputs in zip(lists, teacher, strict=True)]
    checked = batches[::_CHECKED_EVERY]
    trained = [batch for at, batch in enumerate(batches) if at % _CHECKED_EVERY] or checked

    def loss(state: Tensors, candidates: Tensors, outputs: Tensors) -> tf.Tensor:
        inputs = on_retrieved(state, candidates)
        return model.batch_loss(inputs, outputs, model(inputs), None)

    run = traced(loss)
    data = dataset(
        lambda: endless(trained, config.seed),
        lambda state, candidates, outputs: (on_retrieved(state, candidates), outputs),
    )
    curve = fit(
        "Distilling the pre-ranker",
        model,
        data,
        len(trained),
        config.preranker,
        lambda: -float(np.mean([run(*batch) for batch in checked])),
    )
    if labelled:
        calibrate(model, on_shown, examples, config.seed)
    return curve
