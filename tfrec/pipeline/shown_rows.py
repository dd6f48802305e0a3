"""Training, predicting and calibrating on the rows that were shown. Both ranking stages use this."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from tfrec.config import Config
from tfrec.config.stages import Training
from tfrec.data.log import TRAIN, VALID
from tfrec.data.sampling import head_weights, sample_rows, trainable
from tfrec.layers.base import Model, Tensors
from tfrec.pipeline import metrics
from tfrec.pipeline.examples import Arrays, Examples, capped, dataset, in_batches, shuffled_batches, traced
from tfrec.pipeline.fitting import batch_size, fit

ToInputs = Callable[[Tensors, Tensors], Tensors]
_PREDICTED_AT_ONCE, _ADAPTED_ON, _VALIDATED_ON = 4096, 50_000, 100_000
# Retrieved candidates have no per-candidate columns, so training sometimes hides them.
_HIDDEN_CANDIDATE_COLUMNS = 0.1


def on_rows(
    function: Callable[[Tensors, Tensors], tf.Tensor], examples: Examples
) -> Callable[[np.ndarray], np.ndarray]:
    """Turns a function of state and shown candidates into one of event rows."""
    run = traced(function)

    def apply(rows: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [run(examples.state(part), examples.shown(part)) for part in in_batches(rows, _PREDICTED_AT_ONCE)]
        )

    return apply


def adapt(model: Model, to_inputs: ToInputs, examples: Examples, seed: int) -> None:
    rows = capped(examples.log.rows(TRAIN), _ADAPTED_ON, seed)

    def numbers(state: Tensors, shown: Tensors) -> Tensors:
        return {
            name: values for name, values in to_inputs(state, shown).items() if name.endswith(("numbers", "signals"))
        }

    run = traced(numbers)
    parts = [run(examples.state(part), examples.shown(part)) for part in in_batches(rows, _PREDICTED_AT_ONCE)]
    model.adapt({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def task_logits(outputs: tf.Tensor | Tensors) -> tf.Tensor:
    return outputs["logits"] if isinstance(outputs, dict) else outputs


def fit_on_labels(
    title: str, model: Model, to_inputs: ToInputs, examples: Examples, settings: Training, config: Config
) -> list:
    """Validation is the mean over tasks of the share of log loss saved against the task's mean, on unsampled rows."""
    schema, keep = examples.schema, config.sampling.keep_negatives
    train, valid = examples.log.rows(TRAIN), capped(examples.log.rows(VALID), _VALIDATED_ON, config.seed)
    positives = int(examples.labels[train].any(axis=1).sum())
    expected = math.ceil(positives + keep * (len(train) - positives))
    size = batch_size(settings, expected)

    def batches() -> Iterator[tuple[Arrays, Arrays, np.ndarray, np.ndarray]]:
        rng = np.random.default_rng(config.seed)
        while True:
            kept = train[sample_rows(examples.labels[train], keep, rng)]
            for places in shuffled_batches(len(kept), size, rng):
                rows = np.sort(kept[places])
                shown, labels = examples.shown(rows), examples.labels[rows]
                hidden = rng.random(len(rows)) < _HIDDEN_CANDIDATE_COLUMNS
                shown["candidate_codes"][hidden], shown["candidate_numbers"][hidden] = 0, np.nan
                # A short last batch must not count as much as a full one.
                weights = head_weights(labels, schema.parents, keep) * np.float32(len(rows) / size)
                yield examples.state(rows), shown, labels[:, None], weights[:, None]

    predict = on_rows(
        lambda state, shown: model.calibration(task_logits(model(to_inputs(state, shown))))[:, 0], examples
    )
    labels = examples.labels[valid]
    counted = trainable(labels, schema.parents)

    def score() -> float:
        p, gains, weights = predict(valid), [], []
        for index, task in enumerate(schema.tasks):
            if (rows := counted[:, index]).any() and task.weight:
                baseline = metrics.log_loss(labels[rows, index], np.full(rows.sum(), task.prior))
                gains.append(1 - metrics.log_loss(labels[rows, index], p[rows, index]) / baseline)
                weights.append(task.weight)
        return float(np.average(gains, weights=weights)) if gains else 0.0

    data = dataset(batches, lambda state, shown, targets, weights: (to_inputs(state, shown), targets, weights))
    return fit(title, model, data, math.ceil(expected / size), settings, score)
