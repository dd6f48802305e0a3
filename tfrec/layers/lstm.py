"""A residual LSTM on TensorFlow's fused op, which answers one request several times sooner than Keras's loop."""

from typing import Any

import tensorflow as tf

from tfrec.layers.base import Layer
from tfrec.layers.randomness import dropped


class ResidualLSTM(Layer):
    """All states [B, L, width] of `depth` LSTM layers, each added to its input. Padding must come last."""

    def __init__(self, width: int, depth: int = 2, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width, self.depth, self.dropout = width, depth, dropout
        self.kernels = [self.add_weight(f"kernel_{layer}", (2 * width, 4 * width)) for layer in range(depth)]
        self.biases = [self.add_weight(f"bias_{layer}", (4 * width,), initializer="zeros") for layer in range(depth)]

    def call(self, sequence: tf.Tensor, training: bool = False) -> tf.Tensor:
        states = tf.transpose(sequence, [1, 0, 2])
        start, no_peephole = tf.zeros_like(states[0]), tf.zeros([self.width])
        for kernel, bias in zip(self.kernels, self.biases, strict=True):
            states += tf.raw_ops.BlockLSTMV2(
                seq_len_max=tf.shape(states, tf.int64)[0],
                x=dropped(states, self.dropout, training),
                cs_prev=start,
                h_prev=start,
                w=kernel,
                wci=no_peephole,
                wcf=no_peephole,
                wco=no_peephole,
                b=bias,
            ).h
        return tf.transpose(states, [1, 0, 2])
