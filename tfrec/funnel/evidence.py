"""What retrieval knows about a candidate beyond its score. It is memorised on training rows, as that score is."""

import numpy as np
import tensorflow as tf

from tfrec.features.statistics import OWNER_STRIDE
from tfrec.funnel.retriever import Retriever
from tfrec.layers.base import Tensors
from tfrec.layers.lookup import Lookup
from tfrec.layers.match_signals import recency_weights
from tfrec.layers.tensors import as_float, frozen, pad_to, take
from tfrec.layers.tokenizer import UNKNOWN_WORD

_PAST_ITEMS = 10


class Evidence:
    """`popularity` is each item row's number of training positives."""

    def __init__(self, retriever: Retriever, neighbours: tuple[np.ndarray, np.ndarray], popularity: np.ndarray) -> None:
        self._retriever, self._schema = retriever, retriever.model.schema
        self._neighbours, self._popularity = Lookup(*neighbours), frozen(np.log1p(popularity, dtype=np.float32))

    def popularity(self, rows: tf.Tensor) -> tf.Tensor:
        return take(self._popularity, rows)

    def _history(self, inputs: Tensors, rows: tf.Tensor, vectors: tf.Tensor) -> list[tf.Tensor]:
        """How near the candidate is to the latest items, in the vector space and in what people take next."""
        past = pad_to(inputs["history_items"], _PAST_ITEMS)
        real = as_float(past > 0)[:, None]
        weights = recency_weights(past > 0)[:, None]
        nearness = tf.matmul(vectors, take(self._retriever.vectors, past), transpose_b=True) * real
        followed = self._neighbours(
            tf.cast(past, tf.int64)[:, None] * OWNER_STRIDE + tf.cast(rows, tf.int64)[..., None]
        )
        shares = followed * tf.exp(-0.5 * take(self._popularity, past))[:, None]
        signals = []
        for values in (nearness, tf.math.log1p(followed), tf.math.log1p(4 * shares)):
            signals += [values[..., 0], values[..., 1], tf.reduce_max(values, -1), tf.reduce_sum(values * weights, -1)]
        return signals

    def _words(self, inputs: Tensors) -> list[tf.Tensor]:
        """Each query word's nearest word in the item, and the reverse: soft matches, which catch synonyms."""
        query, title = inputs["query_words"], inputs["item_words"]
        words, places = tf.unique(tf.reshape(tf.concat([query, tf.reshape(title, [tf.shape(query)[0], -1])], 1), [-1]))
        text = self._retriever.model.text
        assert text
        vectors = tf.math.l2_normalize(text(words), axis=1) * as_float(words > UNKNOWN_WORD)[:, None]
        asked, offered = tf.split(tf.reshape(places, [tf.shape(query)[0], -1]), [tf.shape(query)[1], -1], axis=1)
        by_word = tf.matmul(tf.gather(vectors, tf.reshape(asked, [-1])), vectors, transpose_b=True)
        by_word = tf.reshape(by_word, [tf.shape(query)[0], tf.shape(query)[1], -1])
        nearness = tf.transpose(tf.gather(by_word, offered, axis=2, batch_dims=1), [0, 2, 1])
        nearness = tf.nn.relu(tf.reshape(nearness, tf.concat([tf.shape(title), tf.shape(query)[1:]], 0)))
        found, covered = tf.reduce_max(nearness, axis=2), tf.reduce_max(nearness, axis=3)
        return [
            tf.reduce_sum(found * inputs["query_shares"][:, None], axis=2),
            tf.reduce_min(found + as_float(query <= UNKNOWN_WORD)[:, None], axis=2),
            tf.reduce_sum(covered, axis=2) / tf.maximum(tf.reduce_sum(as_float(title > 0), axis=2), 1.0),
        ]

    def __call__(self, inputs: Tensors, candidates: Tensors, described: Tensors | None) -> tf.Tensor:
        """[B, N, signals], from the ranker's inputs."""
        signals = [candidates["vector_score"], candidates["retrieval_score"], self.popularity(candidates["rows"])]
        if self._schema.has_history:
            signals += self._history(
                inputs, candidates["rows"], self._retriever.item_vectors(candidates["rows"], described)
            )
        if self._schema.has_query:
            signals += self._words(inputs)
        return tf.ensure_shape(tf.stack(signals, axis=-1), [None, None, len(signals)])
