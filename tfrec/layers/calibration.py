"""From a head's raw output to a probability."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrec.layers.base import Layer


class Calibration(Layer):
    """`p = sigmoid(logit + ln keep_rate + offset)` for each task on the last axis.

    `ln keep_rate` undoes negative down-sampling: it equals `p = a q / (1 - q + a q)` (He et al., ADKDD 2014).
    `offset` stands in for the position term and corrects drift. Both are weights, so they travel with the model.
    """

    def __init__(self, keep_rates: list[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not all(0 < rate <= 1 for rate in keep_rates):
            raise ValueError(f"keep_rates must be in (0, 1], got {keep_rates}")
        self.keep_rates = keep_rates
        log_rates = np.log(keep_rates).astype(np.float32)
        self.log_rates = self.add_weight(
            "log_rates", log_rates.shape, initializer=lambda *_, **__: log_rates, trainable=False
        )
        self.offsets = self.add_weight("offsets", log_rates.shape, initializer="zeros", trainable=False)

    def logits(self, raw_logits: tf.Tensor) -> tf.Tensor:
        return raw_logits + self.log_rates + self.offsets

    def call(self, raw_logits: tf.Tensor) -> tf.Tensor:
        return tf.sigmoid(self.logits(raw_logits))

    def from_probabilities(self, raw: tf.Tensor) -> tf.Tensor:
        """The same for the heads' sigmoids. 0 and 1 stay as they are."""
        return self(tf.math.log(raw) - tf.math.log1p(-raw))
