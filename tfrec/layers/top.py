"""The highest of many scores."""

import tensorflow as tf

from tfrec.layers.base import MASKED
from tfrec.layers.tensors import gather_each, padded_rows

_GROUPS_PER_RESULT, _LARGEST_GROUP = 3, 32


def top_k(scores: tf.Tensor, k: tf.Tensor | int) -> tuple[tf.Tensor, tf.Tensor]:
    """The best k of each row of `scores` [B, N] that are not masked, and their columns. Both are [B, k], best first.

    `MASKED` and column 0 pad. The k-th highest of some groups' maxima is a floor that few scores but the best k reach,
    and finding it takes far less time than `tf.math.top_k` spends on its heap.
    """
    batch, count = tf.unstack(tf.shape(scores))
    size = tf.clip_by_value(count // (_GROUPS_PER_RESULT * k), 1, _LARGEST_GROUP)
    groups = count // size
    maxima = tf.reduce_max(tf.reshape(scores[:, : size * groups], [batch, size, groups]), axis=1)
    floor = tf.raw_ops.NthElement(input=maxima, n=tf.minimum(k, groups) - 1, reverse=True)
    cells = tf.where(scores >= tf.maximum(floor, MASKED / 2)[:, None])
    rows, columns = tf.unstack(cells, axis=1)
    best, places = tf.math.top_k(padded_rows(tf.gather_nd(scores, cells), rows, batch, MASKED, k), k)
    return best, gather_each(padded_rows(tf.cast(columns, tf.int32), rows, batch, 0, k), places)
