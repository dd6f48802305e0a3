"""The word-matching channel: BM25 in the graph."""

import numpy as np
import tensorflow as tf

from tfrec.index.vectors import top_rows
from tfrec.layers.base import MASKED
from tfrec.layers.tensors import flatten_nonzero, frozen, spans, take
from tfrec.layers.tokenizer import Vocabulary

_K1, _B = 1.2, 0.3
_PIECE_WEIGHT = 0.4
# Beside an approximate vector index, each term is followed only into this many of its shortest items.
_POSTINGS_READ = 2000


class WordIndex:
    """BM25 on words and pieces, as a share of the query's own weight, so that scores compare across queries:

        score = (idf of the shared terms / idf of the query's terms) * (k1 + 1) / (1 + k1 (1 - b + b len / mean))

    A term counts once in an item: repeating a word in a title earns nothing. `terms` lists each item's distinct terms,
    item after item, and `lengths` says how many each has. Queries [B, T] are distinct terms, largest first.
    """

    def __init__(self, vocabulary: Vocabulary, terms: np.ndarray, lengths: np.ndarray, listed: np.ndarray) -> None:
        self._size, self._rows = vocabulary.size, len(lengths)
        self._mean_length = max(float(lengths[listed].mean()), 1.0)
        owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        terms, owners = terms[listed[owners]], owners[listed[owners]]
        counts = np.bincount(terms, minlength=vocabulary.size)
        self._weights = frozen(vocabulary.weights(_PIECE_WEIGHT) * (counts > 0))
        self._postings = frozen(
            owners[np.argsort(terms * np.int64(lengths.max() + 1) + lengths[owners], kind="stable")]
        )
        self._starts = frozen(np.concatenate([[0], np.cumsum(counts)]))
        self._norms = frozen(self._norm(lengths.astype(np.float32)))

    def _norm(self, lengths: tf.Tensor) -> tf.Tensor:
        return (_K1 + 1) / (1 + _K1 * (1 - _B + _B * lengths / self._mean_length))

    def _shares(self, queries: tf.Tensor) -> tf.Tensor:
        weights = take(self._weights, queries)
        return tf.math.divide_no_nan(weights, tf.reduce_sum(weights, axis=1, keepdims=True))

    def _hits(self, queries: tf.Tensor, most: int | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """For each posting of each query's terms: `query * rows + item`, and the term's share."""
        terms, askers = flatten_nonzero(queries)
        starts, ends = take(self._starts, terms), take(self._starts, terms + 1)
        places, which = spans(starts, ends if most is None else tf.minimum(ends, starts + most))
        pairs = tf.gather(tf.cast(askers, tf.int64) * self._rows, which) + tf.cast(
            take(self._postings, places), tf.int64
        )
        return pairs, tf.gather(tf.boolean_mask(self._shares(queries), queries != 0), which)

    def scores(self, queries: tf.Tensor) -> tf.Tensor:
        """[B, rows]"""
        pairs, shares = self._hits(queries)
        summed = tf.math.unsorted_segment_sum(shares, pairs, tf.shape(queries, tf.int64)[0] * self._rows)
        return tf.reshape(summed, [-1, self._rows]) * self._norms

    def search(self, queries: tf.Tensor, k: int) -> tf.Tensor:
        """[B, k] rows, at a cost that does not grow with the catalogue."""
        pairs, shares = self._hits(queries, _POSTINGS_READ)
        pairs, which = tf.unique(pairs)
        rows = tf.cast(pairs % self._rows, tf.int32)
        scores = tf.math.unsorted_segment_sum(shares, which, tf.size(pairs)) * take(self._norms, rows)

        def by_query(values: tf.Tensor, padding: float) -> tf.Tensor:
            batch = tf.shape(queries, tf.int64)[0]
            dense = tf.RaggedTensor.from_value_rowids(values, pairs // self._rows, batch, validate=False).to_tensor(
                padding
            )
            return tf.pad(dense, [[0, 0], [0, 1]], constant_values=padding)

        return top_rows(by_query(scores, MASKED), k, by_query(rows, 0))

    def score_items(self, queries: tf.Tensor, terms: tf.Tensor, owners: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
        """[B, N] for any items, given their flat `terms` and the place of each term's item in that `shape`."""
        asked, places = tf.unique(tf.reshape(queries, [-1]))
        # Column 0 is for the terms that no query has.
        width, columns = tf.size(asked) + 1, tf.range(tf.size(asked)) + 1
        column_of = tf.scatter_nd(asked[:, None], columns, [self._size])
        starts = tf.range(shape[0])[:, None] * width
        cells = tf.reshape(starts + tf.reshape(places, tf.shape(queries)) + 1, [-1, 1])
        matrix = tf.scatter_nd(cells, tf.reshape(self._shares(queries), [-1]), [shape[0] * width])
        start_of = tf.reshape(tf.broadcast_to(starts, [shape[0], shape[1]]), [-1])
        shares = tf.gather(matrix, tf.gather(start_of, owners) + tf.gather(column_of, terms))
        summed, lengths = (
            tf.math.unsorted_segment_sum(each, owners, shape[0] * shape[1]) for each in (shares, tf.ones_like(shares))
        )
        return tf.reshape(summed * self._norm(lengths), [shape[0], shape[1]])
