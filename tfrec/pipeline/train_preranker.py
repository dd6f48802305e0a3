"""Trains the pre-ranker on the labels, then distils the ranker into it on retrieved candidates."""

import numpy as np

from tfrec.funnel.funnel import Funnel
from tfrec.layers.base import MASKED
from tfrec.models.three_tower import ThreeTower
from tfrec.pipeline.calibrate import calibrate
from tfrec.pipeline.examples import specs
from tfrec.pipeline.shown_rows import ToInputs, adapt, label_score, labelled_batches, model_inputs
from tfrec.pipeline.threads import Job
from tfrec.pipeline.train_ranker import encoded, plan_on_batches
from tfrec.pipeline.workbench import Workbench

_CHECKED_EVERY = 10
# Distillation does the rest.
_MOST_LABELLED_STEPS = 2000


def preranker_inputs(funnel: Funnel) -> ToInputs:
    """Of shown rows, which have no retrieval scores, or of retrieved candidates."""
    return model_inputs(ThreeTower.INPUTS, funnel.inputs, funnel.preranker_inputs)


def preranker_jobs(bench: Workbench) -> list[Job]:
    """What comes before distillation, and needs no other stage."""
    config, examples, model = bench.config, bench.examples, bench.trained.models["preranker"]
    if bench.fitter.warm:
        return []
    to_inputs = preranker_inputs(bench.funnel)
    adapt(model, to_inputs, examples, config.seed)
    if not examples.schema.labelled:
        return []
    batches = labelled_batches(to_inputs, examples, model.settings, config)
    epochs = min(1, model.settings.epochs, _MOST_LABELLED_STEPS / batches.shuffle.steps_per_epoch)
    settings = model.settings.model_copy(update={"epochs": epochs})
    score = label_score(model, to_inputs, examples, config.seed)
    return [bench.plan("preranker", "Training the pre-ranker", batches, settings, score)]


def distil_preranker(bench: Workbench) -> None:
    model, to_inputs = bench.trained.models["preranker"], preranker_inputs(bench.funnel)
    lists = [
        (each.state, each.candidates, outputs) for each, outputs in zip(bench.held_out, bench.teacher, strict=True)
    ]
    encode = encoded(to_inputs)
    if bench.keeps_small_models:
        # Only a model that has been built is saved whole.
        model.build_for(specs(encode(lists[:1])[0][0]))
        return
    batches = encode(lists)
    checked = batches[::_CHECKED_EVERY]
    trained = [batch for at, batch in enumerate(batches) if at % _CHECKED_EVERY] or checked
    if not bench.fitter.warm:
        sample = [inputs["retrieval_signals"][inputs["log_weight"] > MASKED / 2] for inputs, _ in checked]
        model.signals["retrieval_signals"].adapt(np.concatenate(sample))
    plan_on_batches(bench, "preranker", "Distilling the pre-ranker", model.settings, trained, checked)()
    if bench.prepared.schema.labelled:
        calibrate(model, to_inputs, bench.examples, bench.config.seed)
