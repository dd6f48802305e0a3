"""Explicit feature crosses."""

from typing import Any

import tensorflow as tf

from tfrec.layers.base import Layer
from tfrec.layers.dense import Dense


class LowRankCross(Layer):
    """`x + x * (x U V + b)`, with U of the given rank (Wang et al., DCN V2, arXiv 2008.13535)."""

    def __init__(self, rank: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rank = rank

    def build(self, shape: tf.TensorShape) -> None:
        self.down, self.up = Dense(self.rank), Dense(shape[-1], initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return x + x * self.up(self.down(x))
