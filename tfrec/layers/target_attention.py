"""The user's history as seen from each candidate."""

from typing import Any

import tensorflow as tf

from tfrec.layers.attention import ZeroAttention
from tfrec.layers.base import Layer
from tfrec.layers.dense import Dense


class TargetAttention(Layer):
    """Candidates [B, N, D] attend to past items [B, L, D], which also know their place and actions [B, L, A].

    Returns the pooled history and its product with the candidate, [B, N, 2 * width]. The history is projected once a
    request; only dot products are per candidate.
    """

    def __init__(self, width: int, length: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width, self.length = width, length
        self.project = Dense(width)
        self.context = Dense(width, initializer="zeros")
        self.places = self.add_weight("places", (length, width), initializer="zeros")
        self.attention = ZeroAttention()

    def call(self, candidates: tf.Tensor, past: tf.Tensor, actions: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        queries = self.project(candidates)
        states = self.project(past) + self.context(actions) + self.places[: tf.shape(past)[1]]
        pooled = self.attention(queries, states, real)
        return tf.concat([pooled, pooled * queries], axis=-1)
