"""Look-ups in the graph, on sorted variables.

Unlike hash-table resources, these need no asset files, take any text (newlines too), load without a rebuild, and hold
a string only as its 63-bit fingerprint.
"""

import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.layers.tensors import frozen, take

_LARGEST = np.iinfo(np.int64).max


def fingerprint(strings: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(strings, _LARGEST)


def string_tensor(values: pl.Series) -> tf.Tensor:
    return tf.constant(values.fill_null("").to_numpy(), tf.string)


class Lookup:
    """Maps int64 keys to `values` (by default their positions, counted from 1), and any other key to 0."""

    def __init__(self, keys: np.ndarray, values: np.ndarray | None = None) -> None:
        order = np.argsort(keys, kind="stable")
        values = (order + 1).astype(np.int32) if values is None else values[order]
        # The sentinel gives every search a place to land.
        self._keys = frozen(np.append(keys[order].astype(np.int64), _LARGEST))
        self._values = frozen(np.append(values, values.dtype.type(0)))

    def __call__(self, keys: tf.Tensor) -> tf.Tensor:
        flat = tf.reshape(keys, [1, -1])
        places = tf.raw_ops.LowerBound(sorted_inputs=tf.convert_to_tensor(self._keys)[None], values=flat)
        values = tf.where(
            take(self._keys, places) == flat, take(self._values, places), tf.zeros([], self._values.dtype)
        )
        return tf.ensure_shape(tf.reshape(values, tf.shape(keys)), keys.shape)


class StringLookup(Lookup):
    """Maps strings in the same way. Nulls among `strings` are skipped but keep their position."""

    def __init__(self, strings: pl.Series, values: np.ndarray | None = None) -> None:
        values = np.arange(1, len(strings) + 1) if values is None else values
        real = strings.is_not_null().to_numpy()
        super().__init__(fingerprint(string_tensor(strings)).numpy()[real], values[real].astype(np.int32))

    def __call__(self, strings: tf.Tensor) -> tf.Tensor:
        return super().__call__(fingerprint(strings))
