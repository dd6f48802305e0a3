"""Dense layers that stay one fused matrix product at any rank."""

from typing import Any

import tensorflow as tf
import tf_keras as keras

from tfrec.layers.base import Layer
from tfrec.layers.precision import product
from tfrec.layers.randomness import dropped


class Dense(Layer):
    """`x W + b`, with an optional ReLU. Keras's own adds a dozen shape ops above rank 2, and is then not fused.

    `initializer` is a name, or the bound of a uniform distribution.
    """

    def __init__(
        self, units: int, relu: bool = False, initializer: str | float = "glorot_uniform", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.relu, self.initializer = units, relu, initializer

    def build(self, shape: tf.TensorShape) -> None:
        start = self.initializer
        start = start if isinstance(start, str) else keras.initializers.RandomUniform(-start, start)
        self.kernel = self.add_weight("kernel", (shape[-1], self.units), initializer=start)
        self.bias = self.add_weight("bias", (self.units,), initializer="zeros")

    def call(self, values: tf.Tensor) -> tf.Tensor:
        flat = values if values.shape.rank == 2 else tf.reshape(values, [-1, values.shape[-1]])
        result = tf.nn.bias_add(product(flat, self.kernel), self.bias)
        result = tf.nn.relu(result) if self.relu else result
        if values.shape.rank == 2:
            return result
        result = tf.reshape(result, tf.concat([tf.shape(values)[:-1], [self.units]], 0))
        result.set_shape([*values.shape[:-1], self.units])
        return result


class MLP(Layer):
    """ReLU layers of these `sizes`, then, if given, a linear one of size `last`."""

    def __init__(self, sizes: list[int], last: int | None = None, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sizes, self.last, self.dropout = sizes, last, dropout
        self.hidden = [Dense(size, relu=True) for size in sizes]
        self.out = Dense(last) if last else None

    def call(self, values: tf.Tensor, training: bool = False) -> tf.Tensor:
        for layer in self.hidden:
            values = dropped(layer(values), self.dropout, training)
        return self.out(values) if self.out else values
