"""The signatures' inputs, in the groups of docs/signatures.md, and the checks that the graph makes on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfrec.errors import UserError
from tfrec.features.fields import Field
from tfrec.features.schema import MOST_BYTES
from tfrec.funnel.candidates import MOST_CANDIDATES
from tfrec.layers.base import Tensors
from tfrec.layers.field_encoder import unset_value
from tfrec.layers.tensors import pad_to


@dataclass(frozen=True)
class Input:
    """`shape` is without B. `unset` fills an optional input that is left out; `per_candidate` inputs are [B, N]."""

    dtype: tf.DType
    shape: tuple[int | None, ...] = ()
    unset: Any = None
    per_candidate: bool = False
    most: int = MOST_CANDIDATES

    def default(self) -> tf.Tensor:
        return tf.constant(self.unset, self.dtype, [1, *(size or 1 for size in self.shape)])


Inputs = dict[str, Input]
REQUEST: Inputs = {"user_id": Input(tf.string, unset=""), "query": Input(tf.string, unset="")}
TIME: Inputs = {"time": Input(tf.int64, unset=0)}
COUNT: Inputs = {"num_candidates": Input(tf.int32, unset=0)}
_LIST = Input(tf.string, (None,), "")
NARROWING: Inputs = {"k": Input(tf.int32, unset=0), "exclude": _LIST, "exclude_seen": Input(tf.int32, unset=0)}
FILTERS: Inputs = {
    "category": _LIST,
    "brand": _LIST,
    "min_price": Input(tf.float32, unset=np.nan),
    "max_price": Input(tf.float32, unset=np.nan),
    "include_unavailable": Input(tf.bool, unset=False),
}


def fusion_inputs(tasks: int) -> Inputs:
    return dict.fromkeys(("weights", "exponents"), Input(tf.float32, (tasks,), np.nan))


def candidate_input(dtype: tf.DType, unset: Any = None) -> Input:
    return Input(dtype, (None,), unset, per_candidate=True)


def column_types(fields: list[Field]) -> dict[str, str]:
    """Each column's own type. Several fields may derive from one column."""
    return {field.column: field.type for field in fields}


def input_names(prefix: str, types: dict[str, str]) -> dict[str, str]:
    """Column -> input name."""
    names = {column: prefix + column.split("/", 1)[-1] for column in types}
    if len(set(names.values())) < len(names):
        raise UserError(f"Two of these columns would get one input name in the export: {sorted(names.values())}.")
    return names


def column_inputs(prefix: str, types: dict[str, str], *, per_candidate: bool = False) -> Inputs:
    inputs = {}
    for column, name in input_names(prefix, types).items():
        unset = unset_value(types[column])
        inputs[name] = Input(unset.dtype, (None,) if per_candidate else (), unset.numpy(), per_candidate)
    return inputs


def require(condition: tf.Tensor, message: str) -> tf.Operation:
    return tf.raw_ops.Assert(condition=condition, data=[message])


def _size_conditions(name: str, each: Input, shape: list, candidates: tf.Tensor | None) -> dict[str, tf.Tensor]:
    """Conditions on the sizes after the first, by the message for when each fails."""
    conditions = {}
    for axis, size in enumerate(each.shape, 1):
        if size:
            conditions[f"{name} must have {size} columns"] = shape[axis] == size
        elif each.per_candidate:
            same = (shape[1] == candidates) | ((shape[1] == 1) & (each.unset is not None))
            conditions[f"{name} must have one column for each candidate, at least 1"] = same & (shape[1] > 0)
        if not size:
            conditions[f"{name} may have at most {each.most} columns"] = shape[1] <= each.most
    return conditions


def checked(inputs: Inputs, given: Tensors) -> Tensors:
    """Servers do not enforce declared shapes. An input of one row, such as a default, stands for every request."""
    # Taken as ops, these shapes are those of the request: `tf.shape` and `tf.rank` would trust the declaration.
    unknown = {name: tf.raw_ops.PlaceholderWithDefault(input=values, shape=None) for name, values in given.items()}
    shapes = {}
    for name, each in inputs.items():
        rank = 1 + len(each.shape)
        with tf.control_dependencies([require(tf.rank(unknown[name]) == rank, f"{name} must have rank {rank}")]):
            shapes[name] = tf.unstack(tf.shape(unknown[name]), rank)
    sizes = tf.stack([shape[0] for shape in shapes.values()])
    batch = tf.reduce_max(sizes)
    same_rows = tf.reduce_all((sizes == batch) | (sizes == 1)) & (batch > 0)
    rows_agree = require(same_rows, "inputs must have the same number of rows, at least 1")
    candidates = next(
        (shapes[name][1] for name, each in inputs.items() if each.per_candidate and each.unset is None), None
    )
    conditions = {name: _size_conditions(name, each, shapes[name], candidates) for name, each in inputs.items()}
    for name in (name for name, each in inputs.items() if each.dtype == tf.string):
        short = tf.reduce_all(tf.strings.length(unknown[name]) <= MOST_BYTES)
        conditions[name][f"{name} may be at most {MOST_BYTES} bytes long"] = short
    checks = [require(holds, message) for each in conditions.values() for message, holds in each.items()]
    with tf.control_dependencies([rows_agree, *checks]):
        batch = tf.identity(batch)
    result = {}
    for name, each in inputs.items():
        shape = [batch, candidates, *shapes[name][2:]] if each.per_candidate else [batch, *shapes[name][1:]]
        values = tf.ensure_shape(tf.broadcast_to(unknown[name], shape), [None, *each.shape])
        is_list = each.shape == (None,) and not each.per_candidate
        result[name] = pad_to(values, tf.maximum(shape[1], 1)) if is_list else values
    return result
