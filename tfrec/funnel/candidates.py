"""Lists of candidates: dicts of tensors whose first two dimensions are [B, N].

`rows` are item rows, `real` is false for padding, and `passes` is false for an item that lacks the query's key terms.
"""

import tensorflow as tf

from tfrec.index.vectors import top_rows
from tfrec.layers.base import MASKED, Tensors
from tfrec.layers.tensors import as_float, contains, gather_each, pad_to
from tfrec.layers.top import top_k

PAGE, MOST_RESULTS, MOST_CANDIDATES = 10, 100, 1000


def keep_best(candidates: Tensors, k: tf.Tensor | int) -> Tensors:
    """The k with the highest `score`, best first, padded with zeros.

    Items that do not pass follow those that do. Their scores are lowered by the list's spread, so scores still fall.
    """
    scores, real = candidates["score"], candidates["real"]
    highest = tf.reduce_max(tf.where(real, scores, MASKED), axis=1, keepdims=True)
    lowest = tf.reduce_min(tf.where(real, scores, -MASKED), axis=1, keepdims=True)
    scores -= as_float(~candidates["passes"]) * (highest - lowest + 1e-3 * tf.maximum(tf.abs(highest), 1.0))
    columns = tf.math.top_k(tf.where(real, scores, scores.dtype.min), tf.minimum(k, tf.shape(scores)[1])).indices
    best = {name: pad_to(gather_each(values, columns), k) for name, values in (candidates | {"score": scores}).items()}
    return best | {
        name: tf.where(best["real"], best[name], tf.zeros([], best[name].dtype)) for name in ("rows", "score")
    }


def best_rows(scores: tf.Tensor, rows: tf.Tensor, excluded: tf.Tensor, k: int) -> tf.Tensor:
    """[B, k]: the `rows` with the highest scores, without row 0 and the `excluded` ones."""
    scores, columns = top_k(tf.where(rows > 0, scores, MASKED), k + tf.shape(excluded)[1])
    rows = gather_each(rows, columns)
    return top_rows(tf.where(contains(excluded, rows), MASKED, scores), k, rows)
