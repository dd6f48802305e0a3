"""Trains the ranker's task heads, and the matcher."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tfrec.config.stages import Training
from tfrec.funnel.inputs import Inputs
from tfrec.models.ranker import Ranker
from tfrec.pipeline.batches import Batches
from tfrec.pipeline.calibrate import calibrate
from tfrec.pipeline.examples import traced
from tfrec.pipeline.shown_rows import ToInputs, adapt, label_score, labelled_batches, model_inputs
from tfrec.pipeline.threads import Job, mapped
from tfrec.pipeline.workbench import Workbench

_MATCHER_TRAINING = Training(epochs=6, learning_rate=0.003, table_accumulator=1e-4)
_CHECKED_BATCHES = 20


def ranker_inputs(inputs: Inputs) -> ToInputs:
    return model_inputs(Ranker.INPUTS, inputs, inputs.pairs)


def _some(batches: list) -> list:
    return batches[:: max(1, len(batches) // _CHECKED_BATCHES)]


def plan_on_batches(
    bench: Workbench, name: str, title: str, settings: Training, trained: list[tuple], checked: list[tuple]
) -> Job:
    """For the capped samples that stay in memory, as (inputs, targets). Validation is the loss on `checked`."""
    model = bench.trained.models[name]
    loss = traced(lambda inputs, targets: model.batch_loss(inputs, targets, model(inputs), None))
    batches = Batches.ready_made(trained, bench.config.seed, lambda *batch: batch)
    return bench.plan(
        name, title, batches, settings, lambda: -float(np.mean([loss(*each) for each in checked])), spread=False
    )


def encoded(to_inputs: ToInputs) -> Callable[[list], list[tuple]]:
    """Makes model inputs of (state, candidates, targets) once, where every epoch would otherwise make them again."""
    run = traced(to_inputs)
    return lambda lists: list(mapped(lambda each: (run(*each[:2]), each[2]), lists))


def plan_ranker(bench: Workbench) -> Job:
    """On shown rows, or, if the log has no tasks, on retrieved candidates."""
    config, examples, model = bench.config, bench.examples, bench.trained.models["ranker"]
    to_inputs, title = ranker_inputs(bench.funnel.inputs), "Training the ranker"
    if examples.schema.labelled:
        batches = labelled_batches(to_inputs, examples, model.settings, config)
        return bench.plan(
            "ranker", title, batches, model.settings, label_score(model, to_inputs, examples, config.seed)
        )
    encode = encoded(to_inputs)
    return plan_on_batches(
        bench, "ranker", title, model.settings, encode(bench.retrieved), encode(_some(bench.held_out))
    )


def adapt_ranker(bench: Workbench) -> None:
    if not bench.fitter.warm:
        adapt(bench.trained.models["ranker"], ranker_inputs(bench.funnel.inputs), bench.examples, bench.config.seed)


def calibrate_ranker(bench: Workbench) -> None:
    model, to_inputs = bench.trained.models["ranker"], ranker_inputs(bench.funnel.inputs)
    calibrate(model, to_inputs, bench.examples, bench.config.seed, follow_drift=bench.fitter.validate)


def ranker_jobs(bench: Workbench, *, fitted: bool = False) -> list[Job]:
    """A ranker that the user `fitted` is only calibrated. Without tasks, it has yet to meet retrieved candidates."""
    if not fitted:
        adapt_ranker(bench)
    if not bench.examples.schema.labelled:
        return [plan_ranker(bench)]
    return [*([] if fitted else [plan_ranker(bench)]), partial(calibrate_ranker, bench)]


def train_matcher(bench: Workbench) -> None:
    model, funnel = bench.trained.models["matcher"], bench.funnel
    encode = encoded(
        model_inputs(model.INPUTS, funnel.inputs, lambda *batch: funnel.matcher_inputs(funnel.inputs.pairs(*batch)))
    )
    trained, checked = encode(bench.retrieved), encode(_some(bench.held_out))
    if not bench.fitter.warm:
        model.adapt({"pair_signals": np.concatenate([inputs["pair_signals"] for inputs, _ in _some(trained)])})
    plan_on_batches(bench, "matcher", "Training the matcher", _MATCHER_TRAINING, trained, checked)()
