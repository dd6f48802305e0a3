"""Embedding tables whose gradient and penalty touch only the rows in the batch."""

from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from tfrec.features.fields import UNKNOWN, Field
from tfrec.layers.base import Layer
from tfrec.layers.tensors import as_float, flatten_nonzero, masked_mean, pairs


def summed_by_place(values: tf.Tensor, sources: tf.Tensor, places: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """[count, dim], in which row `places[i]` has had `values[sources[i]]` added. `sources` must ascend."""
    membership = tf.raw_ops.SparseTensorToCSRSparseMatrix(
        indices=tf.cast(pairs(sources, places), tf.int64),
        values=tf.ones(tf.shape(sources)),
        dense_shape=tf.cast([tf.shape(values)[0], tf.maximum(count, 1)], tf.int64),
    )
    # The product's own `transpose_a` would add in an order that varies with the threads.
    transposed = tf.raw_ops.SparseMatrixTranspose(input=membership, type=tf.float32)
    return tf.raw_ops.SparseMatrixMatMul(a=transposed, b=values)[:count]


def _bag_sums(rows: tf.Tensor, places: tf.Tensor, bags: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """`tf.sparse.segment_sum`, with a gradient four times as fast as its own."""

    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(summed_by_place(upstream, bags, places, tf.shape(rows)[0]), rows.shape)

    return tf.custom_gradient(lambda each: (tf.sparse.segment_sum(each, places, bags, num_segments=count), gradient))(
        rows
    )


def row_means(vectors: tf.Tensor, places: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    """[M, dim]: the mean of the `vectors` at each row's real `places` [M, L]."""
    at = tf.where(real)
    sums = _bag_sums(vectors, tf.gather_nd(places, at), tf.cast(at[:, 0], tf.int32), tf.shape(places)[0])
    return tf.ensure_shape(sums, [None, vectors.shape[1]]) / tf.maximum(tf.reduce_sum(as_float(real), 1)[:, None], 1.0)


class Table(Layer):
    """`rows` vectors of size `dim`, drawn from N(0, scale)."""

    def __init__(self, rows: int, dim: int, scale: float = 0.05, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rows, self.dim, self.scale = rows, dim, scale
        # The optimizer and the weight average know tables by this name.
        initializer = keras.initializers.RandomNormal(stddev=scale)
        self.embeddings = self.add_weight("embeddings", (rows, dim), initializer=initializer)

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        # Under parameter servers a table is a list of shards.
        lookup = tf.gather if isinstance(self.embeddings, tf.Variable) else tf.nn.embedding_lookup
        return lookup(self.embeddings, ids)

    def means(self, ids: tf.Tensor) -> tf.Tensor:
        """[M, dim]: the mean for each row of `ids` [M, L], in which 0 pads."""
        counts = tf.reduce_sum(as_float(ids > 0), axis=1, keepdims=True)
        return self.bags(*flatten_nonzero(ids), tf.shape(ids)[0]) / tf.maximum(counts, 1.0)

    def bags(self, ids: tf.Tensor, bags: tf.Tensor, count: tf.Tensor, weights: tf.Tensor | None = None) -> tf.Tensor:
        """[count, dim]: the sum of each bag's rows, given flat `ids` and their ascending `bags`. `weights` is by id."""
        distinct, places = tf.unique(ids)
        rows = self.call(distinct)
        if weights is not None:
            rows *= tf.gather(weights, distinct)[:, None]
        return tf.ensure_shape(_bag_sums(rows, places, bags, count), [None, self.dim])


class FieldEmbedding(Layer):
    """Codes [..., slots] of discrete fields to [..., fields, dim], from one table.

    Values seen fewer than `min_count` times, or beyond a field's `most_values` commonest, share its "unknown" row. A
    field with several slots gives the mean of its values. `l2` penalises the looked-up rows, per row of the batch.
    """

    def __init__(
        self,
        fields: list[Field],
        dim: int,
        min_count: int,
        l2: float = 0.0,
        scale: float = 0.05,
        most_values: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.most_values = most_values
        self.fields = [Field.model_validate(field) for field in fields]
        self.dim, self.min_count, self.l2, self.scale = dim, min_count, l2, scale
        sizes = np.array([field.size(min_count, most_values) for field in self.fields], np.int32)
        slots = [field.slots for field in self.fields]
        self._sizes, self._offsets = np.repeat(sizes, slots), np.repeat(np.cumsum(sizes, dtype=np.int32) - sizes, slots)
        self.table = Table(int(sizes.sum()), dim, scale)

    def rows(self, codes: tf.Tensor, slots: list[int] | slice = slice(None)) -> tf.Tensor:
        """The table's rows for the codes of these slots."""
        return tf.where(codes < self._sizes[slots], codes, UNKNOWN) + self._offsets[slots]

    def call(self, codes: tf.Tensor, training: bool = False) -> tf.Tensor:
        vectors = self.table(self.rows(codes))
        if any(field.slots > 1 for field in self.fields):
            # Runs of single-valued fields pass through whole, so most of the tensor is never sliced apart.
            sizes: list[int] = []
            pooled: list[bool] = []
            for field in self.fields:
                if field.slots == 1 and pooled and not pooled[-1]:
                    sizes[-1] += 1
                else:
                    sizes.append(field.slots)
                    pooled.append(field.slots > 1)
            parts = zip(tf.split(vectors, sizes, axis=-2), tf.split(codes, sizes, axis=-1), pooled, strict=True)
            vectors = tf.concat(
                [masked_mean(part, own > 0)[..., None, :] if pool else part for part, own, pool in parts], axis=-2
            )
        if training and self.l2:
            self.add_loss(2 * self.l2 * tf.nn.l2_loss(vectors) / as_float(tf.size(codes[..., 0])))
        return vectors
