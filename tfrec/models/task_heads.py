"""What the ranker and the pre-ranker share: one calibrated head for each task."""

from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from tfrec.data.sampling import keep_rates
from tfrec.features.schema import Schema
from tfrec.layers.base import Tensors, without_autograph
from tfrec.layers.calibration import Calibration
from tfrec.models.base import Model
from tfrec.models.losses import counted_heads

_AUC_THRESHOLDS = 1000


def task_logits(outputs: tf.Tensor | Tensors) -> tf.Tensor:
    return outputs["logits"] if isinstance(outputs, dict) else outputs


class TaskHeads(Model):
    """`keep_negatives` is the rate at which the training rows were sampled.

    `predict` gives each row's `p_<task>`, `evaluate` also `auc_<task>`, and compiled metrics see probabilities.
    """

    def __init__(self, schema: Schema, keep_negatives: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.schema, self.keep_negatives = Schema.model_validate(schema), keep_negatives
        rates = keep_rates(self.schema.parents, keep_negatives)
        self.calibration = Calibration(rates)
        priors = np.array([task.prior for task in self.schema.tasks])
        # Added to the heads, so that each starts at its task's rate in the sampled rows.
        self.prior_logits = (np.log(priors / (1 - priors)) - np.log(rates)).astype(np.float32)
        # Thresholds are even in the logit, or a rare task's probabilities would all fall between the first two.
        thresholds = (1 / (1 + np.exp(-np.linspace(-12, 12, _AUC_THRESHOLDS)))).tolist()
        self.aucs = [keras.metrics.AUC(name=f"auc_{task.name}", thresholds=thresholds) for task in self.schema.tasks]

    def probabilities(self, inputs: Tensors, outputs: Any) -> tf.Tensor:
        return self.calibration(task_logits(outputs))

    def predictions(self, inputs: Tensors, outputs: Any) -> Tensors:
        p = self.probabilities(inputs, outputs)
        return {f"p_{task.name}": tf.reshape(p[..., at], [-1]) for at, task in enumerate(self.schema.tasks)}

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any) -> Tensors:
        """For training, which AUCs would slow."""
        if self.schema.labelled and not isinstance(y, dict):
            weights = None if sample_weight is None else tf.reshape(sample_weight, [tf.shape(y)[0], -1])[:, 0]
            self.compiled_metrics.update_state(y, self.probabilities(x, y_pred), weights)
        return {metric.name: metric.result() for metric in self.metrics if metric not in self.aucs}

    @without_autograph
    def test_step(self, data: Any) -> Tensors:
        inputs, targets, weights = keras.utils.unpack_x_y_sample_weight(data)
        outputs = self(inputs, training=False)
        self.compute_loss(inputs, targets, outputs, weights)
        results = self.compute_metrics(inputs, targets, outputs, weights)
        if not self.schema.labelled or isinstance(targets, dict):
            return results
        p, counted = self.probabilities(inputs, outputs), counted_heads(self.schema, tf.cast(targets, tf.float32))
        for at, auc in enumerate(self.aucs):
            auc.update_state(*(tf.reshape(each[..., at], [-1]) for each in (targets, p, counted)))
        return results | {auc.name: auc.result() for auc in self.aucs}
