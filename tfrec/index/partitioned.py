"""Partitions trained by ScaNN and searched with core ops, so that the stock server can run them."""

import numpy as np
import tensorflow as tf

from tfrec.index.blocks import in_blocks
from tfrec.index.query_space import QuerySpace
from tfrec.index.scann_index import TRAINING_POINTS_PER_LEAF, scann_tree
from tfrec.index.vectors import inner_products, top_rows
from tfrec.layers.base import MASKED
from tfrec.layers.tensors import CHUNK, aligned_empty, as_float, frozen, gather_each, take

_BLOCK = 64
# Times the square root of the number of items.
_PARTITIONS_PER_ROOT = 2


def _partition(vectors: tf.Variable, rows: np.ndarray, space: QuerySpace) -> tuple[np.ndarray, np.ndarray]:
    """Each row's partition, and each partition's mean. ScaNN, which copies what it is given, gets only a sample."""
    leaves = max(1, min(len(rows) // 16, round(_PARTITIONS_PER_ROOT * len(rows) ** 0.5)))
    sample = np.sort(np.random.default_rng(0).permutation(rows)[: leaves * TRAINING_POINTS_PER_LEAF])
    points = take(vectors, sample).numpy() @ space.for_items
    state = scann_tree(points, leaves, "squared_l2").score_brute_force().build().serialize_to_module()
    distinct, leaf = tf.unique(state.datapoint_to_token)
    centres = tf.math.unsorted_segment_mean(points, leaf, len(distinct)).numpy()
    towards, offsets = space.for_items @ centres.T, (centres**2).sum(axis=1) / 2
    nearest, sums = [], tf.zeros_like(centres)
    for start in range(0, len(rows), CHUNK):
        chunk = take(vectors, rows[start : start + CHUNK])
        nearest.append((tf.matmul(chunk, towards).numpy() - offsets).argmax(axis=1))
        sums += tf.math.unsorted_segment_sum(chunk, nearest[-1], len(centres))
    used, partition, sizes = np.unique(np.concatenate(nearest), return_inverse=True, return_counts=True)
    return partition, sums.numpy()[used] / sizes[:, None].astype(np.float32)


def _as_integers(vectors: tf.Variable, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The members' vectors in 16 bits [blocks, block, dim], and what 1 stands for in each dimension."""
    largest = np.maximum(tf.reduce_max(vectors, axis=0), -tf.reduce_min(vectors, axis=0))
    units = np.maximum(largest, 1e-30) / np.iinfo(np.int16).max
    integers, step = aligned_empty((*members.shape, len(units)), np.int16), CHUNK // _BLOCK
    for start in range(0, len(members), step):
        integers[start : start + step] = np.rint(take(vectors, members[start : start + step]).numpy() / units)
    return integers, units


class PartitionedIndex:
    """Each partition is cut into blocks of one size, which keeps every tensor dense.

    A search scores the partitions' means, and then the members of the best `effort` blocks. It reads them from a
    16-bit copy in which each block lies in one piece, since waiting for scattered rows would take most of its time.
    """

    def __init__(self, vectors: tf.Variable, listed: tf.Tensor, space: QuerySpace) -> None:
        rows = np.flatnonzero(listed)
        partition, means = _partition(vectors, rows, space)
        members, blocks = in_blocks(rows[np.argsort(partition, kind="stable")], np.bincount(partition), _BLOCK)
        integers, self._units = _as_integers(vectors, members)
        self._integers, self._members, self._means = frozen(integers), frozen(members), frozen(means)
        self._blocks, self._ends = blocks.astype(np.int32), np.cumsum(blocks, dtype=np.int32)
        self.effort = self.most_effort = int(blocks.sum())

    def search(self, queries: tf.Tensor, k: int) -> tf.Tensor:
        nearness = tf.matmul(queries, self._means, transpose_b=True)
        nearest = tf.math.top_k(nearness, min(self.effort, len(self._blocks))).indices
        passed = tf.cumsum(tf.gather(self._blocks, nearest), axis=1)
        steps = tf.broadcast_to(np.arange(self.effort, dtype=np.int32), [tf.shape(queries)[0], self.effort])
        within = tf.raw_ops.UpperBound(sorted_inputs=passed, values=steps)
        blocks = gather_each(tf.gather(self._ends, nearest) - passed, within) + steps
        rows = tf.reshape(take(self._members, blocks), [-1, self.effort * _BLOCK])
        vectors = tf.reshape(as_float(take(self._integers, blocks)), [-1, self.effort * _BLOCK, len(self._units)])
        return top_rows(tf.where(rows > 0, inner_products(queries * self._units, vectors), MASKED), k, rows)
