"""The few highest of many scores."""

import tensorflow as tf

from tfrec.layers.tensors import gather_each

_GROUP, _MOST_BY_GROUPS = 16, 16


def top_columns(scores: tf.Tensor, k: int) -> tf.Tensor:
    """[B, up to k]: the columns of the highest `scores` [B, N], best first.

    The best k lie in the k groups with the highest maxima, and maxima are twenty times quicker to find than a top k.
    """
    batch, count = tf.unstack(tf.shape(scores))
    if k > _MOST_BY_GROUPS:
        return tf.math.top_k(scores, tf.minimum(k, count)).indices
    padded = tf.pad(scores, [[0, 0], [0, -count % _GROUP]], constant_values=scores.dtype.min)
    groups = tf.shape(padded)[1] // _GROUP
    maxima = tf.reduce_max(tf.reshape(padded, [batch, _GROUP, groups]), axis=1)
    best = tf.math.top_k(maxima, tf.minimum(k, groups), sorted=False).indices
    columns = tf.reshape(best[:, None] + (tf.range(_GROUP) * groups)[:, None], [batch, _GROUP * tf.shape(best)[1]])
    found = gather_each(columns, tf.math.top_k(gather_each(padded, columns), tf.minimum(k, count)).indices)
    # Among NaNs, padding may win.
    return tf.minimum(found, count - 1)
