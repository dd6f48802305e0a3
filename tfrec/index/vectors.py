"""The interface of a vector index, and exact search."""

from typing import Protocol

import tensorflow as tf

from tfrec.layers.base import MASKED
from tfrec.layers.tensors import frozen, gather_each
from tfrec.layers.top import top_k


class VectorIndex(Protocol):
    """Searches the rows of a vector table that are `listed`. Row 0 never is: it pads results."""

    def search(self, queries: tf.Tensor, k: int) -> tf.Tensor:
        """[B, k] rows with the highest inner products, best first."""


def top_rows(scores: tf.Tensor, k: tf.Tensor | int, rows: tf.Tensor | None = None) -> tf.Tensor:
    """[B, k]: the best of `rows` (by default the columns themselves) whose scores are not masked, padded with 0."""
    best, columns = top_k(scores, k)
    return tf.where(best > MASKED, columns if rows is None else gather_each(rows, columns), 0)


def inner_products(queries: tf.Tensor, vectors: tf.Tensor) -> tf.Tensor:
    """[B, N] from queries [B, d] and each one's own vectors [B, N, d]."""
    return tf.matmul(vectors, queries[..., None])[..., 0]


class ExactIndex:
    def __init__(self, vectors: tf.Variable, listed: tf.Tensor) -> None:
        self._vectors, self._unlisted = vectors, frozen(tf.where(listed, 0.0, MASKED))

    def scores(self, queries: tf.Tensor) -> tf.Tensor:
        """[B, rows]"""
        return tf.matmul(queries, self._vectors, transpose_b=True) + self._unlisted

    def search(self, queries: tf.Tensor, k: int) -> tf.Tensor:
        return top_rows(self.scores(queries), k)
