"""How a candidate matches the query and the history, without any trained weight."""

import tensorflow as tf

from tfrec.layers.tensors import as_float, gather_each
from tfrec.layers.tokenizer import UNKNOWN_WORD

_RECENCY = 0.85


def _ratio(part: tf.Tensor, whole: tf.Tensor) -> tf.Tensor:
    return part / tf.maximum(whole, 1.0)


def same_words(query: tf.Tensor, titles: tf.Tensor) -> tf.Tensor:
    """[B, N, Q, W]: 1 where a known word of the query [B, Q] is that of a title [B, N, W]."""
    return as_float(tf.where(query > UNKNOWN_WORD, query, -1)[:, None, :, None] == titles[:, :, None])


def query_match(query: tf.Tensor, shares: tf.Tensor, titles: tf.Tensor) -> tf.Tensor:
    """[B, N, 11] from query words [B, Q], their shares of the query's IDF, and item words [B, N, W]."""
    same = same_words(query, titles)
    in_title, in_query = tf.reduce_max(same, axis=3), tf.reduce_max(same, axis=2)
    query_length = tf.reduce_sum(as_float(query > 0), axis=1, keepdims=True)
    title_length = tf.reduce_sum(as_float(titles > 0), axis=2)
    matched, title_matched = tf.reduce_sum(in_title, axis=2), tf.reduce_sum(in_query, axis=2)
    in_sequence = tf.reduce_sum(same[:, :, :-1, :-1] * same[:, :, 1:, 1:], axis=[2, 3])
    places = as_float(tf.range(tf.shape(titles)[2])) + 1
    last_word = tf.maximum(tf.cast(query_length[:, 0], tf.int32) - 1, 0)
    last_word_place = tf.reduce_max(gather_each(tf.transpose(same, [0, 2, 1, 3]), last_word) * places, axis=2)
    signals = [
        tf.reduce_sum(in_title * shares[:, None], axis=2),
        _ratio(matched, query_length),
        tf.math.log1p(query_length - matched),
        tf.reduce_max((1 - in_title) * shares[:, None], axis=2),
        in_title[:, :, 0],
        tf.sign(last_word_place),
        _ratio(last_word_place, title_length),
        tf.minimum(_ratio(in_sequence, query_length - 1), 1.0),
        _ratio(title_matched, title_length),
        _ratio(tf.reduce_sum(in_query * places, axis=2), title_matched * title_length),
        tf.math.log1p(title_length),
    ]
    return tf.stack(signals, axis=-1)


def recency_weights(real: tf.Tensor) -> tf.Tensor:
    """[B, L] for a history that is latest first. A row sums to 1, or to 0 if it is empty."""
    weights = as_float(real) * _RECENCY ** as_float(tf.range(tf.shape(real)[1]))
    return tf.math.divide_no_nan(weights, tf.reduce_sum(weights, axis=1, keepdims=True))


def history_match(past: tf.Tensor, candidates: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    """[B, N, 2 * attributes] from attribute codes [B, L, attributes] and [B, N, attributes], where 0 matches nothing.

    For each attribute: the recency-weighted share of the history that has the candidate's, and whether the last does.
    """
    own = tf.transpose(tf.where(candidates > 0, candidates, -1), [0, 2, 1])
    same = as_float(tf.transpose(past, [0, 2, 1])[..., None] == own[:, :, None])
    weights = recency_weights(real)
    latest = tf.ones_like(weights) * as_float(tf.range(tf.shape(real)[1]) == 0)
    summed = tf.transpose(tf.matmul(tf.stack([weights, latest], axis=1)[:, None], same), [2, 0, 3, 1])
    shares, is_latest = tf.unstack(summed)
    return tf.concat([tf.sqrt(shares), is_latest], axis=-1)
