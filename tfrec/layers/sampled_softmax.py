"""MGDSPR's loss: sampled softmax with hard-negative mixing, as a TFRS task."""

from typing import Any, NamedTuple

import tensorflow as tf
import tensorflow_recommenders as tfrs

from tfrec.layers.base import MASKED, Layer
from tfrec.layers.randomness import uniform
from tfrec.layers.tensors import as_float, gather_each


class Candidates(NamedTuple):
    """The batch's C distinct candidates. Being distinct, none is an accidental second copy of a row's positive."""

    targets: tf.Tensor  # [B]: each row's positive among them
    log_q: tf.Tensor  # [C]: the log of each one's chance to be in a batch
    ignored: tf.Tensor  # [K, 2]: (row, candidate) pairs that are no negatives
    weights: tf.Tensor  # [B]


class _Task(tfrs.tasks.Retrieval):
    # This method calls `len` on a tensor, so it alone needs AutoGraph, which the training step goes without.
    call = tf.autograph.to_graph(tfrs.tasks.Retrieval.call, recursive=False)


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

    def _hardest(self, scores: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """(row, candidate) pairs. A threshold from NthElement is several times cheaper than `top_k`."""
        own = tf.stack([tf.range(tf.size(targets)), targets], axis=1)
        negatives = tf.tensor_scatter_nd_update(tf.stop_gradient(scores), own, tf.fill(tf.shape(targets), MASKED))
        rank = tf.minimum(self.hard_negatives, tf.shape(scores)[1]) - 1
        threshold = tf.maximum(tf.raw_ops.NthElement(input=negatives, n=rank, reverse=True), MASKED / 2)
        pairs = tf.where(negatives >= threshold[:, None])
        # Ties at the threshold, as under a zero user vector, must not add more.
        row_starts = tf.searchsorted(pairs[:, 0], pairs[:, 0])
        return tf.boolean_mask(pairs, tf.range(tf.size(row_starts)) - row_starts <= rank)

    def _loss(self, y_true: tf.Tensor, y_pred: tf.Tensor, sample_weight: Candidates) -> tf.Tensor:
        targets, log_q, ignored, weights = sample_weight
        scores = tf.tensor_scatter_nd_add(y_pred, ignored, tf.fill(tf.shape(ignored)[:1], MASKED))
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(targets, scores - log_q)
        if self.hard_negatives:
            hard = self._hardest(scores, targets)
            rows, positive = hard[:, 0], gather_each(scores, targets)
            share = self.mix[0] + (self.mix[1] - self.mix[0]) * uniform(tf.shape(rows))
            mixed = share * tf.gather(positive, rows) + (1 - share) * tf.gather_nd(scores, hard)
            log_denominator = losses + positive - tf.gather(log_q, targets)
            added = tf.exp(mixed - tf.gather(log_denominator, rows))
            losses += tf.math.log1p(tf.math.unsorted_segment_sum(added, rows, tf.size(targets)))
        return tf.reduce_sum(losses * weights) / as_float(tf.size(targets))
