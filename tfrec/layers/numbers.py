"""Numbers as network inputs. Like Keras's preprocessing layers, these are fitted with `adapt`."""

from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from tfrec.layers.base import Layer

_MISSING = -1e20


def _columns(sample: np.ndarray) -> list[np.ndarray]:
    """Each column's finite values, or a lone zero."""
    columns = np.asarray(sample, np.float64).reshape(-1, sample.shape[-1]).T
    return [column[np.isfinite(column)] if np.isfinite(column).any() else np.zeros(1) for column in columns]


class Standardize(Layer):
    """`(clip(x, lowest, highest) - mean) / deviation` on the last axis; a missing value becomes 0.

    Clipping to what training saw keeps a stale or extreme input from steering the network.
    """

    def build(self, shape: tf.TensorShape) -> None:
        start = np.array([[-1e30], [1e30], [0], [1]], np.float32).repeat(shape[-1], axis=1)
        # A variable without values would crash a multi-worker cluster.
        if shape[-1]:
            self.moments = self.add_weight("moments", start.shape, initializer=lambda *_, **__: start, trainable=False)
        self.built = True

    def adapt(self, sample: np.ndarray) -> None:
        if not self.built:
            self.build(sample.shape)
        if sample.shape[-1]:
            rows = [(each.min(), each.max(), each.mean(), 1 / max(each.std(), 0.05)) for each in _columns(sample)]
            self.moments.assign(np.array(rows, np.float32).T)

    def call(self, values: tf.Tensor) -> tf.Tensor:
        if values.shape[-1] == 0:
            return values
        lowest, highest, mean, scale = tf.unstack(self.moments)
        scaled = (tf.minimum(tf.maximum(values, lowest), highest) - mean) * scale
        return tf.where(tf.math.is_nan(values), 0.0, scaled)


class NumberEmbedding(Layer):
    """[..., fields] to [..., fields, dim] through piecewise-linear bins (Gorishniy et al., arXiv 2203.05556).

    e(x) = sum_k clip((x - edge_k) / (edge_k+1 - edge_k), 0, 1) * W_k  +  missing(x) * W_missing
    """

    def __init__(self, fields: int, dim: int, bins: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.fields, self.dim, self.bins = fields, dim, bins
        self.starts = self.add_weight("starts", (fields, bins), initializer="zeros", trainable=False)
        self.slopes = self.add_weight("slopes", (fields, bins), initializer="ones", trainable=False)
        self.kernel = self.add_weight(
            "kernel", (fields, bins + 1, dim), initializer=keras.initializers.RandomNormal(stddev=0.3 / bins**0.5)
        )

    def adapt(self, sample: np.ndarray) -> None:
        starts, slopes = np.zeros((2, self.fields, self.bins), np.float32)
        levels = np.linspace(0, 1, self.bins + 1)
        for index, column in enumerate(_columns(sample)):
            # Capping each value's count stops one common value, such as 0, from using up the bins.
            values, counts = np.unique(column.astype(np.float32), return_counts=True)
            capped = np.minimum(counts, np.sort(counts)[-min(len(counts), self.bins // 4 + 1)])
            edges = np.unique(np.quantile(np.repeat(values, capped), levels, method="nearest"))
            starts[index, : len(edges) - 1], slopes[index, : len(edges) - 1] = edges[:-1], 1 / np.diff(edges)
        self.starts.assign(starts)
        self.slopes.assign(slopes)

    def call(self, values: tf.Tensor) -> tf.Tensor:
        by_field = tf.transpose(tf.reshape(values, [-1, self.fields]))[:, None]
        # A missing value lies below every bin, and within a last one that falls where the others rise.
        by_field = tf.where(tf.math.is_nan(by_field), _MISSING, by_field)
        starts = tf.pad(self.starts, [[0, 0], [0, 1]], constant_values=_MISSING / 2)[..., None]
        slopes = tf.pad(self.slopes, [[0, 0], [0, 1]], constant_values=-1.0)[..., None]
        filled = tf.raw_ops.ClipByValue(t=(by_field - starts) * slopes, clip_value_min=0.0, clip_value_max=1.0)
        embedded = tf.transpose(tf.matmul(tf.stop_gradient(filled), self.kernel, transpose_a=True), [1, 0, 2])
        return tf.ensure_shape(
            tf.reshape(embedded, tf.concat([tf.shape(values), [self.dim]], 0)), [*values.shape, self.dim]
        )
