"""Numbers that take few distinct values, as categories too."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrec.layers.base import Layer
from tfrec.layers.embedding import Table
from tfrec.layers.tensors import take

_MOST_VALUES, _MIN_COUNT = 256, 3
# The same number may be encoded a last bit apart by different processors.
_TOLERANCE = 1e-5


class ExactValues(Layer):
    """[..., fields] to [..., fields, dim]: an embedding, starting at zero, for each value that `adapt` saw repeatedly.

    Smooth bins are slow to learn that one exact amount, such as a list price, behaves unlike its neighbours. Other
    values, and fields with many distinct ones, give zeros.
    """

    def __init__(self, fields: int, dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.fields, self.dim = fields, dim
        self.values = self.add_weight("values", (fields, _MOST_VALUES), initializer="zeros", trainable=False)
        self.table = Table(fields * _MOST_VALUES, dim, scale=0.0)

    def adapt(self, sample: np.ndarray) -> None:
        known = np.full((self.fields, _MOST_VALUES), np.inf, np.float32)
        for index, column in enumerate(np.reshape(sample, (-1, self.fields)).T):
            values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
            if len(values) < _MOST_VALUES:
                repeated = values[counts >= _MIN_COUNT]
                known[index, : len(repeated)] = repeated
        self.values.assign(known)

    def call(self, numbers: tf.Tensor) -> tf.Tensor:
        flat = tf.reshape(numbers, [-1, self.fields])
        places = tf.raw_ops.LowerBound(sorted_inputs=self.values, values=tf.transpose(flat) - _TOLERANCE)
        rows = tf.minimum(tf.transpose(places), _MOST_VALUES - 1) + tf.range(self.fields) * _MOST_VALUES
        found = tf.abs(take(tf.reshape(self.values, [-1]), rows) - flat) <= _TOLERANCE
        at = tf.where(tf.reshape(found, [-1]))
        vectors = self.table(tf.gather_nd(tf.reshape(rows, [-1]), at))
        every = tf.scatter_nd(at, vectors, [tf.size(found, tf.int64), self.dim])
        shaped = tf.reshape(every, tf.concat([tf.shape(numbers), [self.dim]], 0))
        return tf.ensure_shape(shaped, [*numbers.shape, self.dim])
