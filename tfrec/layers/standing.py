"""A candidate's scores against the best of its list."""

import tensorflow as tf

from tfrec.layers.base import MASKED
from tfrec.layers.tensors import as_float

_LEADERS = 5


def standing(scores: list[tf.Tensor], real: tf.Tensor) -> tf.Tensor:
    """[B, N, 2 * scores]: each score [B, N] less its list's highest, and less the mean of its top few.

    Only the top of a list counts, so a sample of it or a shortlist from it gives nearly the same values.
    """
    stacked = tf.stack(scores, axis=1)
    top = tf.math.top_k(tf.where(real[:, None], stacked, MASKED), tf.minimum(_LEADERS, tf.shape(real)[1])).values
    counted = as_float(top > MASKED / 2)
    mean = tf.reduce_sum(top * counted, axis=2, keepdims=True) / tf.maximum(
        tf.reduce_sum(counted, axis=2, keepdims=True), 1
    )
    gaps = tf.transpose(tf.concat([stacked - top[..., :1], stacked - mean], axis=1), [0, 2, 1])
    return tf.where(real[..., None], gaps, 0.0)
