"""The term table that queries and items share."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrec.layers.base import Layer
from tfrec.layers.embedding import Table
from tfrec.layers.tokenizer import UNKNOWN_WORD, Vocabulary

# A word has about five pieces, whose random vectors then sum to about the length of the word's own.
_PIECE_WEIGHT = 0.45


class TermEmbedding(Layer):
    """Word ids [...] to vectors [..., dim]. Ids past `terms`, of items added after training, count as unknown."""

    def __init__(self, terms: int, dim: int, scale: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.terms, self.dim, self.scale = terms, dim, scale
        self.table = Table(terms, dim, scale)
        self.idf = self.add_weight("idf", (terms,), initializer="ones", trainable=False)

    def adapt(self, vocabulary: Vocabulary) -> None:
        weights = vocabulary.weights(_PIECE_WEIGHT)[: self.terms]
        weights[UNKNOWN_WORD] = 0
        self.idf.assign(weights / np.float32(max(weights.max(), 1)))

    def _known(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.where(ids < self.terms, ids, UNKNOWN_WORD)

    def call(self, words: tf.Tensor) -> tf.Tensor:
        return self.table(self._known(words))

    def mean(self, words: tf.Tensor) -> tf.Tensor:
        """[M, dim]: the plain mean of each row's words."""
        return self.table.means(self._known(words))

    def direction(self, terms: tf.Tensor, owners: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        """[count, dim]: the IDF-weighted sum of each owner's terms, at unit length. It starts as a sketch of TF-IDF."""
        summed = self.table.bags(self._known(terms), owners, count, tf.convert_to_tensor(self.idf))
        return tf.math.l2_normalize(summed, axis=1, epsilon=1e-6)
