"""The word-matching channel: BM25 in the graph."""

import numpy as np
import tensorflow as tf

from tfrec.index.blocks import in_blocks
from tfrec.index.vectors import top_rows
from tfrec.layers.base import MASKED
from tfrec.layers.tensors import flatten_nonzero, frozen, padded_rows, spans, take
from tfrec.layers.tokenizer import Vocabulary

_K1, _B = 1.2, 0.3
_PIECE_WEIGHT = 0.4
# Beside an approximate vector index, each term is followed only into this many blocks of its shortest items.
_BLOCK, _BLOCKS_READ = 16, 125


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
        by_term = owners[np.argsort(terms * np.int64(lengths.max() + 1) + lengths[owners], kind="stable")]
        postings, blocks = in_blocks(by_term, counts, _BLOCK)
        self._postings, self._starts = frozen(postings), frozen(np.concatenate([[0], np.cumsum(blocks)]))
        self._norms = frozen(self._norm(lengths.astype(np.float32)) * listed)

    def _norm(self, lengths: tf.Tensor) -> tf.Tensor:
        return (_K1 + 1) / (1 + _K1 * (1 - _B + _B * lengths / self._mean_length))

    def _shares(self, queries: tf.Tensor) -> tf.Tensor:
        weights = take(self._weights, queries)
        return tf.math.divide_no_nan(weights, tf.reduce_sum(weights, axis=1, keepdims=True))

    def _hits(self, queries: tf.Tensor, most_blocks: int | None = None) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The postings of the queries' terms, as item rows [M, block]; each one's share; and each block's query [M]."""
        terms, askers = flatten_nonzero(queries)
        starts, ends = take(self._starts, terms), take(self._starts, terms + 1)
        blocks, which = spans(starts, ends if most_blocks is None else tf.minimum(ends, starts + most_blocks))
        shares = tf.tile(tf.gather_nd(self._shares(queries), tf.where(queries != 0))[:, None], [1, _BLOCK])
        return take(self._postings, blocks), tf.gather(shares, which), tf.gather(askers, which)

    def scores(self, queries: tf.Tensor) -> tf.Tensor:
        """[B, rows]"""
        rows, shares, askers = self._hits(queries)
        splits = tf.raw_ops.LowerBound(
            sorted_inputs=askers[None], values=tf.range(tf.shape(queries)[0] + 1)[None], out_type=tf.int64
        )[0]
        summed = tf.raw_ops.RaggedBincount(
            splits=splits * _BLOCK, values=tf.reshape(rows, [-1]), size=self._rows, weights=tf.reshape(shares, [-1])
        )
        return tf.ensure_shape(summed, [None, self._rows]) * self._norms

    def search(self, queries: tf.Tensor, k: int) -> tf.Tensor:
        """[B, k] rows, at a cost that does not grow with the catalogue."""
        rows, shares, askers = self._hits(queries, _BLOCKS_READ)
        pairs = tf.cast(askers, tf.int64)[:, None] * self._rows + tf.cast(rows, tf.int64)
        pairs, which = tf.unique(tf.reshape(pairs, [-1]))
        rows = tf.cast(pairs % self._rows, tf.int32)
        scores = tf.math.unsorted_segment_sum(tf.reshape(shares, [-1]), which, tf.size(pairs)) * take(self._norms, rows)
        askers, batch = pairs // self._rows, tf.shape(queries)[0]
        return top_rows(padded_rows(scores, askers, batch, MASKED), k, padded_rows(rows, askers, batch, 0))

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
