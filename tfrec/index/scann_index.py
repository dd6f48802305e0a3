"""Search with ScaNN's own op, which the stock TensorFlow Serving image lacks."""

import importlib.util
import uuid
from typing import Any

import numpy as np
import tensorflow as tf

from tfrec.errors import UserError
from tfrec.index.query_space import QuerySpace
from tfrec.layers.tensors import frozen, pad_to, take

TRAINING_POINTS_PER_LEAF = 64


def scann_installed() -> bool:
    return importlib.util.find_spec("scann") is not None


def scann_tree(vectors: np.ndarray, leaves: int, distance: str) -> Any:
    """A ScaNN builder that partitions the vectors."""
    if not scann_installed():
        raise UserError("This index needs ScaNN, which exists only for Linux. Use `retrieval: {index: exact}`.")
    import scann

    sample = min(len(vectors), leaves * TRAINING_POINTS_PER_LEAF)
    builder = scann.scann_ops.builder(vectors, 10, distance).set_n_training_threads(1)
    return builder.tree(leaves, leaves, training_sample_size=sample, min_partition_size=1)


class ScannIndex:
    """Partitions, asymmetric hashing and exact rescoring. `effort` is the number of partitions searched.

    More effort also rescores more candidates, or recall would stall at what the hashing loses.
    """

    def __init__(self, vectors: tf.Variable, listed: tf.Tensor, space: QuerySpace) -> None:
        rows = np.flatnonzero(listed).astype(np.int32)
        self._rows, self._space = frozen(rows), space
        self.effort = self.most_effort = max(1, round(len(rows) ** 0.5))
        builder = scann_tree(space.items(vectors.numpy()[rows]), self.most_effort, "dot_product")
        self._state = builder.score_ah(2).reorder(100).build().serialize_to_module()
        # Under one name, two indexes in a process would silently answer for each other.
        self._name = f"scann-{uuid.uuid4()}"

    def search(self, queries: tf.Tensor, k: int) -> tf.Tensor:
        import scann

        state = self._state
        handle = scann.scann_ops.tensors_to_scann(
            *(state.dataset, state.scann_config, state.serialized_partitioner, state.datapoint_to_token),
            *(state.ah_codebook, state.hashed_dataset, state.int8_dataset, state.int8_multipliers, state.dp_norms),
            shared_name=self._name,
        )
        # The op refuses an empty batch.
        batch = tf.shape(queries)[0]
        queries = tf.pad(tf.matmul(queries, self._space.for_queries), [[0, tf.maximum(1 - batch, 0)], [0, 0]])
        rescored = k + 100 + min(self.effort, 32) * k // 8
        found, scores = scann.scann_ops.ScannSearcher(handle).search_batched(queries, k, rescored, self.effort)
        # ScaNN pads short results with index 0 and a NaN score.
        rows = take(self._rows, found) * tf.cast(~tf.math.is_nan(scores), tf.int32)
        return pad_to(tf.ensure_shape(rows[:batch], [None, None]), k)
