"""The ranker's judgement of items that were never shown."""

import math
from typing import Any

import tensorflow as tf

from tfrec.layers.base import Tensors
from tfrec.layers.dense import MLP, Dense
from tfrec.layers.numbers import Standardize
from tfrec.models.base import Model
from tfrec.models.losses import list_loss

# What the slopes sum to before training, and how much faster than other weights they move.
_START_SLOPES, _SLOPE_SPEED = 0.3, 3.0


class RelevanceHead(Model):
    """Logits [B, N] of being the item that the user went for, among a request's retrieved candidates.

    Task heads learn from shown items, so they say what happens if an item is shown, not whether it belongs on the page.
    This head learns that. It starts as retrieval's own logit, `prior`, and corrects it from `signals` [B, N, F].
    Retrieval has memorised its training rows, so this must be fitted on requests that retrieval has not trained on.

    `rising_signals` [B, N, R] enter with weights that depend on the other signals but are never negative. A burst of
    clicks, which training may never have seen, therefore lifts an item.
    """

    def __init__(self, sizes: list[int], dropout: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sizes, self.dropout = sizes, dropout
        self.standardize, self.standardize_rising = Standardize(), Standardize()
        self.hidden = MLP(sizes, dropout=dropout)
        self.deep, self.linear = Dense(1, initializer="zeros"), Dense(1, initializer="zeros")

    def build(self, shapes: dict[str, tf.TensorShape]) -> None:
        self.slopes = Dense(shapes["rising_signals"][-1], initializer="zeros")

    def adapt(self, sample: Tensors) -> None:
        self.standardize.adapt(sample["signals"])
        self.standardize_rising.adapt(sample["rising_signals"])

    def call(self, inputs: Tensors) -> tf.Tensor:
        signals = self.standardize(inputs["signals"])
        hidden, rising = self.hidden(signals), self.standardize_rising(inputs["rising_signals"])
        slopes = tf.nn.softplus(_SLOPE_SPEED * self.slopes(hidden) + math.log(_START_SLOPES / rising.shape[-1]))
        return inputs["prior"] + (self.linear(signals) + self.deep(hidden))[..., 0] + tf.reduce_sum(slopes * rising, -1)

    def batch_loss(
        self, inputs: Tensors, targets: tf.Tensor, outputs: tf.Tensor, weights: tf.Tensor | None
    ) -> tf.Tensor:
        """Candidates are a sample: `log_weight` is the log of how many each stands for."""
        return list_loss(outputs + inputs["log_weight"], targets)
