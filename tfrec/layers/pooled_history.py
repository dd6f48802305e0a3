"""The simple path from the history to the user vector."""

from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from tfrec.layers.attention import ZeroAttention
from tfrec.layers.base import Layer

# How fast each pool forgets at the start, per action back: a long memory and a short one.
_RECENCY = (0.1, 1.0)
_START_SHARE = 0.4
# At the start, a past item ties with the zero vector when its cosine with the query is `_RELATED`.
_SHARPNESS, _RELATED = 8.0, 0.35


class PooledHistory(Layer):
    """Recency-weighted means of past item vectors, mapped by matrices that start as multiples of the identity.

    An item's logit is `sharpness * (query . item) + recency[place] + action bonus`, against the zero vector's 0.
    """

    def __init__(self, dim: int, length: int, actions: int, zero_vector: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dim, self.length, self.actions, self.zero_vector = dim, length, actions, zero_vector
        pools = len(_RECENCY)
        recency = -np.outer(_RECENCY, np.arange(length)).clip(max=5)
        identities = np.tile(np.eye(dim), (pools, 1)) * _START_SHARE

        def weight(name: str, start: np.ndarray) -> tf.Variable:
            return self.add_weight(name, start.shape, initializer=keras.initializers.Constant(start))

        self.recency = weight("recency", recency / 10)
        self.sharpness = weight("sharpness", np.full((pools, 1), _SHARPNESS / 10))
        self.query_bias = weight("query_bias", np.full((pools, 1), -_SHARPNESS * _RELATED / 10))
        self.bonus = weight("bonus", np.zeros((actions, pools)))
        self.kernel = weight("kernel", identities)
        self.attention = ZeroAttention(zero_vector)

    def shares(self, query: tf.Tensor, items: tf.Tensor, actions: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        """[B, pools, L] for a unit or zero `query` [B, dim], `items` [B, L, dim] and `actions` [B, L, actions]."""
        asked = tf.reduce_sum(query * query, axis=1)[:, None, None]
        bonus = tf.matmul(self.bonus[None], actions, transpose_a=True, transpose_b=True)
        bias = self.recency[:, : tf.shape(items)[1]] + bonus
        # These few weights must travel far, so they are stored at a tenth of their effect.
        return self.attention.shares(
            10 * self.sharpness * query[:, None], items, real, 10 * (bias + asked * self.query_bias)
        )

    def call(self, query: tf.Tensor, items: tf.Tensor, actions: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        pooled = tf.matmul(self.shares(query, items, actions, real), items)
        return tf.matmul(tf.reshape(pooled, [-1, self.kernel.shape[0]]), self.kernel)
