"""Small tensor routines. They use raw ops where the ragged API would add checks to every request."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrec.layers.base import MASKED

CHUNK = 4096
_ALIGNMENT, _LARGE_BYTES = 64, 2**24


def as_float(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32)


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that `as_tensor` need not copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.empty(size + _ALIGNMENT, np.uint8)
    return spare[-spare.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


def as_tensor(values: Any) -> Any:
    """Keeps a large array in NumPy's memory, which is given back when freed. TensorFlow's never is."""
    if not isinstance(values, np.ndarray) or values.nbytes < _LARGE_BYTES or values.dtype.kind not in "if":
        return values
    if values.ctypes.data % _ALIGNMENT or not (values.flags.c_contiguous and values.flags.writeable):
        values, given = aligned_empty(values.shape, values.dtype), values
        values[...] = given
    return tf.experimental.dlpack.from_dlpack(values.__dlpack__())


def frozen(values: Any) -> tf.Variable:
    """Data that an export stores beside the graph, and so outside the graph's 2 GB limit."""
    return tf.Variable(as_tensor(values), trainable=False)


def take(table: tf.Variable, rows: tf.Tensor) -> tf.Tensor:
    # A gather on the variable itself would make every later whole read of it a copy.
    return tf.gather(tf.convert_to_tensor(table), rows)


def pad_to(values: tf.Tensor, width: tf.Tensor | int) -> tf.Tensor:
    """Pads or cuts the second dimension, with zeros or empty strings."""
    values = values[:, :width]
    padding = [[0, 0], [0, width - tf.shape(values)[1]]] + [[0, 0]] * (values.shape.rank - 2)
    padded = tf.pad(values, padding, constant_values=tf.zeros([], values.dtype))
    return tf.ensure_shape(padded, [None, width, *values.shape[2:]]) if isinstance(width, int) else padded


def shifted(values: tf.Tensor, by: int) -> tf.Tensor:
    """Column i holds what column i + `by` held; zeros come in."""
    width = tf.shape(values)[1]
    return pad_to(values[:, by:], width) if by >= 0 else tf.pad(values, [[0, 0], [-by, 0]])[:, :width]


def compact(values: tf.Tensor, keep: tf.Tensor) -> tf.Tensor:
    """Moves the kept entries of each row to its front. The result is as wide as it must be, and at least 1."""
    counts = tf.cumsum(tf.cast(keep, tf.int64), axis=1)
    kept = tf.where(keep)
    places = tf.stack([kept[:, 0], tf.gather_nd(counts, kept) - 1], axis=1)
    shape = tf.stack([tf.shape(values, tf.int64)[0], tf.maximum(tf.reduce_max(counts), 1)])
    return tf.scatter_nd(places, tf.gather_nd(values, kept), shape)


def flatten_nonzero(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The non-zero entries of a matrix, and the row of each."""
    places = tf.where(values != 0)
    return tf.gather_nd(values, places), tf.cast(places[:, 0], tf.int32)


def padded_rows(values: tf.Tensor, rows: tf.Tensor, count: tf.Tensor, padding: float, least: Any = 1) -> tf.Tensor:
    """[count, at `least` this many], from flat `values` and the ascending int64 row of each."""
    padding = tf.constant(padding, values.dtype)
    dense = tf.raw_ops.RaggedTensorToTensor(
        shape=tf.constant([-1, -1], tf.int64),
        values=values,
        default_value=padding,
        row_partition_tensors=[tf.cast(count, tf.int64), rows],
        row_partition_types=["FIRST_DIM_SIZE", "VALUE_ROWIDS"],
    )
    return tf.pad(dense, [[0, 0], [0, tf.maximum(least - tf.shape(dense)[1], 0)]], constant_values=padding)


def spans(starts: tf.Tensor, ends: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """All positions in the ranges [start, end), one range after another, and the range of each. All are int32."""
    # Each range's number rides in the high bits, which is several times faster than a cumulative sum.
    high = tf.range(tf.size(starts, tf.int64)) * 2**32
    first, end = (high + tf.cast(each, tf.int64) for each in (starts, ends))
    both = tf.raw_ops.RaggedRange(starts=first, limits=end, deltas=tf.ones([], tf.int64)).rt_dense_values
    return tf.cast(both, tf.int32), tf.cast(tf.bitwise.right_shift(both, 32), tf.int32)


def gather_each(values: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """Each row's own columns."""
    return tf.gather(values, columns, batch_dims=1)


def pairs(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Stacks two int32 tensors, none negative, on a last axis. `tf.stack` would copy each number on its own."""
    return tf.bitcast(tf.cast(first, tf.int64) + tf.bitwise.left_shift(tf.cast(second, tf.int64), 32), tf.int32)


def masked_softmax(logits: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Zero where masked, so a fully masked row is all zeros."""
    keep = as_float(mask)
    return tf.nn.softmax(logits + (1 - keep) * MASKED) * keep


def masked_mean(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """The mean over the axis before the last; zeros for an empty one."""
    keep = as_float(mask)[..., None]
    return tf.reduce_sum(values * keep, axis=-2) / tf.maximum(tf.reduce_sum(keep, axis=-2), 1.0)


def per_candidate(values: tf.Tensor, candidates: tf.Tensor) -> tf.Tensor:
    """Repeats a request's [B, D] for each of the N in `candidates` [B, N, ...]."""
    return tf.ensure_shape(
        tf.tile(tf.expand_dims(values, 1), [1, tf.shape(candidates)[1], 1]), [None, None, values.shape[-1]]
    )


def side_by_side(parts: Sequence[tf.Tensor]) -> tf.Tensor:
    """Concatenates on the last axis. Leaving out parts of width 0 often spares the copy."""
    return tf.concat([part for part in parts if part.shape[-1] != 0] or parts[:1], axis=-1)


def join(parts: Sequence[tf.Tensor], like: tf.Tensor, dtype: tf.DType = tf.float32) -> tf.Tensor:
    """Concatenates on a last axis after the axes of `like`. No parts give width 0."""
    if parts:
        return tf.concat(parts, axis=-1)
    return tf.ensure_shape(tf.zeros(tf.concat([tf.shape(like), [0]], 0), dtype), [*like.shape, 0])


def stack_padded(matrices: Sequence[np.ndarray]) -> np.ndarray:
    """One matrix from several of different widths."""
    width = max(matrix.shape[1] for matrix in matrices)
    return np.concatenate([np.pad(matrix, [(0, 0), (0, width - matrix.shape[1])]) for matrix in matrices])


def chunked(function: Callable[[tf.Tensor], Any], dtype: tf.DType = tf.string) -> Callable[[tf.Tensor], Iterator[Any]]:
    """Makes a function of a vector work through a long one piece by piece, yielding NumPy results."""
    graph = tf.function(function, input_signature=[tf.TensorSpec([None], dtype)], autograph=False)

    def run(values: tf.Tensor) -> Iterator[Any]:
        for start in range(0, max(len(values), 1), CHUNK):
            yield tf.nest.map_structure(np.asarray, graph(values[start : start + CHUNK]))

    return run


def unflatten(values: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """[B * N, ...] to [B, N, ...], where `rows` is [B, N]."""
    shaped = tf.reshape(values, tf.concat([tf.shape(rows), tf.shape(values)[1:]], 0))
    return tf.ensure_shape(shaped, [None, None, *values.shape[1:]])


def contains(sets: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Whether each of `values` [B, N] is in its row of `sets` [B, at least 1]."""
    ordered = tf.sort(sets, axis=1)
    places = tf.raw_ops.LowerBound(sorted_inputs=ordered, values=values)
    return gather_each(ordered, tf.minimum(places, tf.shape(sets)[1] - 1)) == values
