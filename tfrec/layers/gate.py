"""MMoE's gates, and measures of their polarisation."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrec.layers.base import Layer
from tfrec.layers.dense import Dense
from tfrec.layers.randomness import uniform
from tfrec.layers.tensors import masked_softmax


class Gates(Layer):
    """`softmax(W_k x / temperature)` for each task k: [M, D] to [M, tasks, experts] (Ma et al., KDD 2018).

    In training each output is dropped with probability `dropout` and the rest renormalised (Zhao et al., RecSys 2019).
    A gate that would lose every expert keeps them all.
    """

    def __init__(self, tasks: int, experts: int, temperature: float = 1.0, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if temperature <= 0:
            raise ValueError(f"temperature must be positive, got {temperature}")
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be in [0, 1), got {dropout}")
        self.tasks, self.experts, self.temperature, self.dropout = tasks, experts, temperature, dropout
        self.logits = Dense(tasks * experts, initializer="zeros")

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        logits = tf.reshape(self.logits(x), [-1, self.tasks, self.experts]) / self.temperature
        if not (training and self.dropout):
            return tf.nn.softmax(logits)
        kept = uniform(tf.shape(logits)) >= self.dropout
        return masked_softmax(logits, kept | ~tf.reduce_any(kept, axis=-1, keepdims=True))


def polarisation(gates: np.ndarray) -> dict[str, Any]:
    """From gate outputs [rows, tasks, experts].

    `entropy` per task is 1 for an even gate and 0 for one that picks a single expert. `load` [tasks, experts] is the
    mean weight; an expert with none no longer learns. `overlap` [tasks, tasks] is the weight that two tasks put on the
    same experts; at 0 they share nothing.
    """
    gates = gates.astype(np.float64)
    entropy = -(gates * np.log(np.maximum(gates, 1e-30))).sum(-1).mean(0) / np.log(max(gates.shape[-1], 2))
    overlap = np.minimum(gates[:, :, None], gates[:, None]).sum(-1).mean(0)
    return {"entropy": entropy.tolist(), "load": gates.mean(0).tolist(), "overlap": overlap.tolist()}
