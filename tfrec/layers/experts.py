"""MMoE's experts."""

from typing import Any

import tensorflow as tf

from tfrec.layers.base import Layer
from tfrec.layers.dense import MLP, Dense
from tfrec.layers.randomness import dropped


class Experts(Layer):
    """`count` ReLU networks of these `sizes` on the same input: [M, D] to [M, count, sizes[-1]].

    Their first layers are one matrix product, which is most of the model's arithmetic.
    """

    def __init__(self, count: int, sizes: list[int], dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count, self.sizes, self.dropout = count, sizes, dropout
        self.rest = [MLP(sizes[1:], dropout=dropout) for _ in range(count)]

    def build(self, shape: tf.TensorShape) -> None:
        # Glorot's rule for one expert's share of the matrix.
        limit = (6 / (shape[-1] + self.sizes[0])) ** 0.5
        self.first = Dense(self.count * self.sizes[0], relu=True, initializer=limit)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        hidden = tf.split(dropped(self.first(x), self.dropout, training), self.count, axis=1)
        return tf.stack([rest(each) for rest, each in zip(self.rest, hidden, strict=True)], axis=1)
