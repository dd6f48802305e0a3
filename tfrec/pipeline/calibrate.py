"""Fits the constant that each head adds to its logit in service."""

import numpy as np
import tensorflow as tf

from tfrec.data.log import TRAIN, VALID
from tfrec.data.sampling import trainable
from tfrec.layers.base import Tensors
from tfrec.models.task_heads import TaskHeads, task_logits
from tfrec.pipeline.examples import Examples, capped
from tfrec.pipeline.metrics import sigmoid
from tfrec.pipeline.shown_rows import ToInputs, on_rows

_MOST_ROWS = 100_000
# How far a task's rate usually drifts from training to validation, and how many standard errors chance may explain.
_USUAL_DRIFT, _CHANCE = 0.04, 2.0


def _shift_to(logits: np.ndarray, mean: float) -> float:
    """The constant to add so that the probabilities have this mean."""
    low, high = -20.0, 20.0
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if sigmoid(logits + middle).mean() < mean else (low, middle)
    return (low + high) / 2


def _drift(expected: np.ndarray, labels: np.ndarray) -> float:
    """The part of the gap between observed and expected positives that is believed. A rare task's is mostly noise."""
    gap, noise = labels.sum() - expected.sum(), (expected * (1 - expected)).sum() + 1e-9
    usual = (_USUAL_DRIFT * expected.sum()) ** 2
    return gap * max(usual / (usual + noise), 1 - _CHANCE**2 * noise / max(gap**2, 1e-9))


def calibrate(
    model: TaskHeads, to_inputs: ToInputs, examples: Examples, seed: int, *, follow_drift: bool = True
) -> None:
    """The offset removes the bias that training left, follows real drift, and stands in for the position term."""

    def both(state: Tensors, shown: Tensors) -> tf.Tensor:
        inputs = to_inputs(state, shown)
        unplaced = {name: values for name, values in inputs.items() if name != "position"}
        served = model.calibration.logits(task_logits(model(unplaced)))
        position = model.position(inputs["position"]) if getattr(model, "position", None) else 0.0
        return tf.concat([served, served + position], axis=1)

    predict = on_rows(both, examples)

    def by_task(split: int) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Logits without and with the position term, and labels."""
        rows = capped(examples.log.rows(split), _MOST_ROWS, seed)
        logits, labels = predict(rows).astype(np.float64), examples.labels[rows]
        counted = trainable(labels, examples.schema.parents).T
        return [(logits[at, 0, task], logits[at, 1, task], labels[at, task]) for task, at in enumerate(counted)]

    offsets, train = [], by_task(TRAIN)
    valid = by_task(VALID) if follow_drift else train
    for (_, trained, train_labels), (served, placed, labels) in zip(train, valid, strict=True):
        offset = _shift_to(trained, train_labels.mean()) if train_labels.any() else 0.0
        if len(labels):
            expected = sigmoid(placed + offset)
            offset = _shift_to(served, expected.mean() + _drift(expected, labels) / len(labels))
        offsets.append(offset)
    model.calibration.offsets.assign_add(offsets)
