"""The ranker's judgement of items that were never shown."""

from typing import Any

import tensorflow as tf

from tfrec.layers.base import Tensors
from tfrec.layers.dense import MLP, Dense
from tfrec.layers.numbers import Standardize
from tfrec.models.base import Model
from tfrec.models.losses import list_loss


class RelevanceHead(Model):
    """Logits [B, N] of being the item that the user went for, among a request's retrieved candidates.

    Task heads learn from shown items, so they say what happens if an item is shown, not whether it belongs on the page.
    This head learns that. It starts as retrieval's own logit, `prior`, and corrects it from `signals` [B, N, F].
    Retrieval has memorised its training rows, so this must be fitted on requests that retrieval has not trained on.
    """

    def __init__(self, sizes: list[int], dropout: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sizes, self.dropout = sizes, dropout
        self.standardize = Standardize()
        self.hidden = MLP(sizes, dropout=dropout)
        self.deep, self.linear = Dense(1, initializer="zeros"), Dense(1, initializer="zeros")

    def adapt(self, sample: Tensors) -> None:
        self.standardize.adapt(sample["signals"])

    def call(self, inputs: Tensors) -> tf.Tensor:
        signals = self.standardize(inputs["signals"])
        return inputs["prior"] + (self.linear(signals) + self.deep(self.hidden(signals)))[..., 0]

    def batch_loss(
        self, inputs: Tensors, targets: tf.Tensor, outputs: tf.Tensor, weights: tf.Tensor | None
    ) -> tf.Tensor:
        """Candidates are a sample: `log_weight` is the log of how many each stands for."""
        return list_loss(outputs + inputs["log_weight"], targets)
