"""The losses of the ranking stages."""

import tensorflow as tf

from tfrec.features.schema import Schema


def counted_heads(schema: Schema, targets: tf.Tensor) -> tf.Tensor:
    """A conditional task counts only as far as its parent happened."""
    counted = [tf.ones_like(targets[..., 0]) if parent is None else targets[..., parent] for parent in schema.parents]
    return tf.stack(counted, axis=-1)


def task_loss(schema: Schema, logits: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor | None) -> tf.Tensor:
    """The mean over rows of `sum_k weight_k * cross_entropy(y_k, p_k)`, for [B, N, tasks].

    `weights` may be per request, row or head.
    """
    losses = tf.nn.softplus(logits) - targets * logits
    if any(parent is not None for parent in schema.parents):
        losses *= counted_heads(schema, targets)
    if weights is not None:
        losses *= tf.cast(weights, tf.float32)[(..., *[None] * (3 - weights.shape.rank))]
    return tf.reduce_mean(tf.reduce_sum(losses * [task.weight for task in schema.tasks], axis=-1))


def list_loss(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Softmax cross-entropy over each request's candidates [B, N]. Every request with a target weighs the same."""
    shares = tf.math.divide_no_nan(targets, tf.reduce_sum(targets, axis=1, keepdims=True))
    return -tf.reduce_mean(tf.reduce_sum(shares * tf.nn.log_softmax(logits), axis=1))
