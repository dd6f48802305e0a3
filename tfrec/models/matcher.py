"""Which words matter when a title is matched to a query."""

from typing import Any

import tensorflow as tf

from tfrec.layers.base import Tensors
from tfrec.layers.dense import MLP
from tfrec.layers.embedding import Table
from tfrec.layers.match_signals import same_words
from tfrec.layers.numbers import Standardize
from tfrec.layers.tensors import as_float, masked_softmax
from tfrec.layers.tokenizer import UNKNOWN_WORD
from tfrec.models.base import Model
from tfrec.models.losses import list_loss

_ROLES = 5


class Matcher(Model):
    """A logit [B, N] for each retrieved candidate, from `pair_signals` and a few learned numbers for each word.

    They say how much a word counts in a query, what it is worth when matched or missed, and what it costs in a title
    that the query did not ask it of, such as "cover" or "kit". Having no retrieval score among its inputs, this model
    can learn from all the training requests; the relevance head then reads its logit.
    """

    INPUTS = ("query_words", "query_shares", "item_words", "pair_signals", "log_weight")

    def __init__(self, terms: int, sizes: list[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.terms, self.sizes = terms, sizes
        self.words = Table(terms, _ROLES, scale=0.0)
        self.standardize = Standardize()
        self.network = MLP(sizes, last=1)

    def adapt(self, sample: Tensors) -> None:
        self.standardize.adapt(sample["pair_signals"])

    def _roles(self, words: tf.Tensor) -> list[tf.Tensor]:
        known = (words > UNKNOWN_WORD) & (words < self.terms)
        return tf.unstack(self.words(words * tf.cast(known, tf.int32)) * as_float(known)[..., None], axis=-1)

    def call(self, inputs: Tensors) -> tf.Tensor:
        query, titles = inputs["query_words"], inputs["item_words"]
        same = same_words(query, titles)
        in_title, in_query = tf.reduce_max(same, axis=3), tf.reduce_max(same, axis=2)
        importance, if_matched, if_missed, _, _ = self._roles(query)
        _, _, _, if_unasked, if_leading = self._roles(titles)
        shares = masked_softmax(importance + tf.math.log(inputs["query_shares"] + 1e-6), query > 0)
        learned = [
            4 * in_title * shares[:, None],
            in_title * if_matched[:, None],
            (1 - in_title) * if_missed[:, None],
            (1 - in_query) * if_unasked,
            as_float(tf.cumsum(in_query, axis=2) == 0) * if_leading,
        ]
        summed = tf.stack([tf.reduce_sum(each, axis=2) for each in learned], axis=-1)
        return self.network(tf.concat([self.standardize(inputs["pair_signals"]), summed], axis=-1))[..., 0]

    def batch_loss(
        self, inputs: Tensors, targets: tf.Tensor, outputs: tf.Tensor, weights: tf.Tensor | None
    ) -> tf.Tensor:
        return list_loss(outputs + inputs["log_weight"], targets)
