"""The two kinds of attention in MGDSPR."""

from typing import Any

import tensorflow as tf

from tfrec.layers.base import Layer
from tfrec.layers.dense import Dense
from tfrec.layers.tensors import masked_softmax


class ZeroAttention(Layer):
    """`softmax(Q [0; S]^T + bias) [0; S]` for queries [B, G, d], states [B, L, d] and a mask [B, L].

    The zero vector takes the weight that no state deserves, so an unrelated history adds nothing.
    """

    def __init__(self, zero_vector: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.zero_vector = zero_vector

    def shares(
        self, queries: tf.Tensor, states: tf.Tensor, real: tf.Tensor, bias: tf.Tensor | float = 0.0
    ) -> tf.Tensor:
        """[B, G, L]. What a row lacks of 1 went to the zero vector."""
        logits = tf.matmul(queries, states, transpose_b=True) + bias
        if not self.zero_vector:
            return masked_softmax(logits, real[:, None])
        with_zero = tf.pad(real, [[0, 0], [1, 0]], constant_values=True)
        return masked_softmax(tf.pad(logits, [[0, 0], [0, 0], [1, 0]]), with_zero[:, None])[..., 1:]

    def call(self, queries: tf.Tensor, states: tf.Tensor, real: tf.Tensor, bias: tf.Tensor | float = 0.0) -> tf.Tensor:
        return tf.matmul(self.shares(queries, states, real, bias), states)


class SelfAttention(Layer):
    """Multi-head self-attention with a residual connection, on [B, L, width].

    With `first_only` the result is [B, 1, width], the first position's, and the others are never computed.
    """

    def __init__(self, width: int, heads: int, first_only: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if width % heads:
            raise ValueError(f"width must be a multiple of heads, got width={width} and heads={heads}")
        self.width, self.heads, self.first_only = width, heads, first_only
        self.to_query, self.to_key, self.to_value, self.to_output = (Dense(width) for _ in range(4))

    def _by_head(self, values: tf.Tensor) -> tf.Tensor:
        shape = tf.shape(values)
        return tf.transpose(
            tf.reshape(values, [shape[0], shape[1], self.heads, self.width // self.heads]), [0, 2, 1, 3]
        )

    def call(self, states: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        readers = states[:, :1] if self.first_only else states
        queries = self._by_head(self.to_query(readers) * (self.width // self.heads) ** -0.5)
        logits = tf.matmul(queries, self._by_head(self.to_key(states)), transpose_b=True)
        mixed = tf.matmul(masked_softmax(logits, real[:, None, None]), self._by_head(self.to_value(states)))
        merged = tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [tf.shape(readers)[0], tf.shape(readers)[1], self.width])
        return readers + self.to_output(merged)
