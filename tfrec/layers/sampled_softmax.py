"""MGDSPR's loss: sampled softmax with hard-negative mixing, as a TFRS task."""

from typing import Any, NamedTuple

import tensorflow as tf
import tensorflow_recommenders as tfrs

from tfrec.layers.base import MASKED, Layer
from tfrec.layers.randomness import uniform
from tfrec.layers.tensors import as_float, pairs
from tfrec.layers.top import top_k


class Candidates(NamedTuple):
    """The batch's C distinct candidates. Being distinct, none is an accidental second copy of a row's positive."""

    targets: tf.Tensor  # [B]: each row's positive among them
    log_q: tf.Tensor  # [C]: the log of each one's chance to be in a batch
    ignored: tf.Tensor  # [K, 2]: (row, candidate) pairs that are no negatives
    weights: tf.Tensor  # [B]


class _Task(tfrs.tasks.Retrieval):
    # This method calls `len` on a tensor, so it alone needs AutoGraph, which the training step goes without.
    call = tf.autograph.to_graph(tfrs.tasks.Retrieval.call, recursive=False)


def _log_sum_and_picked(scores: tf.Tensor, log_q: tf.Tensor, columns: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each row's `log sum exp(scores - log_q)`, and its scores in `columns`.

    With one gradient for both, this takes a third of the time of the stock cross-entropy and a gather.
    """
    rows = tf.broadcast_to(tf.range(tf.shape(columns)[0])[:, None], tf.shape(columns))
    cells = pairs(rows, columns)

    @tf.custom_gradient
    def both(scores: tf.Tensor) -> Any:
        logits = scores - log_q
        shares = tf.nn.softmax(logits)

        def gradient(of_log_sum: tf.Tensor, of_picked: tf.Tensor) -> tf.Tensor:
            return tf.tensor_scatter_nd_add(shares * of_log_sum[:, None], cells, of_picked)

        log_sum = tf.reduce_max(logits, axis=1) - tf.math.log(tf.reduce_max(shares, axis=1))
        return (log_sum, tf.gather_nd(scores, cells)), gradient

    return both(scores)


class SampledSoftmax(Layer):
    """With `s = user . item / temperature`, the mean over rows of

        -log( exp(s_pos - log_q_pos) / (sum_j exp(s_j - log_q_j) + sum_h exp(a_h s_pos + (1 - a_h) s_h)) )

    where h runs over the row's `hard_negatives` highest-scoring negatives and `a_h ~ U(mix)`. They are chosen and
    mixed on uncorrected scores, or rare items would be favoured. Scores are linear, so mixing them mixes the vectors.
    """

    def __init__(
        self, temperature: float, hard_negatives: int, mix: tuple[float, float] = (0.4, 0.6), **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if temperature <= 0:
            raise ValueError(f"temperature must be positive, got {temperature}")
        self.temperature, self.hard_negatives, self.mix = temperature, hard_negatives, mix
        self.task = _Task(loss=self._loss)

    def call(self, users: tf.Tensor, items: tf.Tensor, candidates: Candidates) -> tf.Tensor:
        # TFRS hands `sample_weight` to the loss untouched; its own correction would come before the mining.
        return self.task(users / self.temperature, items, sample_weight=candidates, compute_metrics=False)

    def _loss(self, y_true: tf.Tensor, y_pred: tf.Tensor, sample_weight: Candidates) -> tf.Tensor:
        targets, log_q, ignored, weights = sample_weight
        scores = tf.tensor_scatter_nd_add(y_pred, ignored, tf.fill(tf.shape(ignored)[:1], MASKED))
        highest, best = top_k(tf.stop_gradient(scores), self.hard_negatives + 1)
        # The row's positive takes the spare place, wherever that is.
        is_other = (best != targets[:, None]) & (highest > MASKED)
        is_hard = is_other & (tf.cumsum(tf.cast(is_other, tf.int32), axis=1) <= self.hard_negatives)
        log_sum, picked = _log_sum_and_picked(scores, log_q, tf.concat([targets[:, None], best], axis=1))
        positive, hard = tf.split(picked, [1, -1], axis=1)
        share = self.mix[0] + (self.mix[1] - self.mix[0]) * uniform(tf.shape(hard))
        added = tf.exp(tf.where(is_hard, share * positive + (1 - share) * hard - log_sum[:, None], MASKED))
        losses = log_sum + tf.math.log1p(tf.reduce_sum(added, axis=1)) - positive[:, 0] + tf.gather(log_q, targets)
        return tf.reduce_sum(losses * weights) / as_float(tf.size(targets))
