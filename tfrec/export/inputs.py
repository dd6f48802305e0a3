"""The signatures' inputs, in the groups of docs/signatures.md, and the checks that the graph makes on them."""

import inspect
import keyword
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from tfrec.errors import UserError
from tfrec.features.fields import Field
from tfrec.funnel.candidates import MOST_CANDIDATES
from tfrec.layers.base import Tensors
from tfrec.layers.field_encoder import unset_value
from tfrec.layers.tensors import pad_to

MOST_BYTES = 4096
_ESCAPED = "escaped_input_"


@dataclass(frozen=True)
class Input:
    """`shape` is without B. `unset` fills an optional input that is left out; `per_candidate` inputs are [B, N]."""

    dtype: tf.DType
    shape: tuple[int | None, ...] = ()
    unset: Any = None
    per_candidate: bool = False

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


def _checked(inputs: Inputs, given: Tensors) -> Tensors:
    """Servers do not enforce declared shapes. An input of one row, such as a default, stands for every request."""
    # Taken as ops, these shapes are those of the request: `tf.shape` and `tf.rank` would trust the declaration.
    unknown = {name: tf.raw_ops.PlaceholderWithDefault(input=values, shape=None) for name, values in given.items()}
    ranks = [
        require(tf.rank(unknown[name]) == 1 + len(each.shape), f"{name} must have rank {1 + len(each.shape)}")
        for name, each in inputs.items()
    ]
    with tf.control_dependencies(ranks):
        shapes = {name: tf.shape(values) for name, values in unknown.items()}
    sizes = tf.stack([shape[0] for shape in shapes.values()])
    batch = tf.reduce_max(sizes)
    checks = [
        require(
            tf.reduce_all((sizes == batch) | (sizes == 1)) & (batch > 0),
            "inputs must have the same number of rows, at least 1",
        )
    ]
    widths = [shapes[name][1] for name, each in inputs.items() if each.per_candidate and each.unset is None]
    for name, each in inputs.items():
        if each.shape and each.shape[0]:
            checks.append(require(shapes[name][1] == each.shape[0], f"{name} must have {each.shape[0]} columns"))
        elif each.shape:
            checks.append(
                require(shapes[name][1] <= MOST_CANDIDATES, f"{name} may have at most {MOST_CANDIDATES} columns")
            )
        if each.per_candidate:
            same = (shapes[name][1] == widths[0]) | ((shapes[name][1] == 1) & (each.unset is not None))
            checks.append(
                require(same & (widths[0] > 0), f"{name} must have one column for each candidate, at least 1")
            )
        if each.dtype == tf.string:
            short = tf.reduce_all(tf.strings.length(unknown[name]) <= MOST_BYTES)
            checks.append(require(short, f"{name} may be at most {MOST_BYTES} bytes long"))
    checked = {}
    with tf.control_dependencies(checks):
        for name, each in inputs.items():
            columns = [widths[0] if each.per_candidate else shapes[name][1]] if each.shape else []
            values = tf.ensure_shape(tf.broadcast_to(unknown[name], [batch, *columns]), [None, *each.shape])
            checked[name] = (
                pad_to(values, tf.maximum(columns[0], 1))
                if each.shape == (None,) and not each.per_candidate
                else values
            )
    return checked


def argument_name(name: str) -> str:
    """TensorFlow saves only inputs that are named like Python arguments. `restore_input_names` undoes this."""
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if plain else f"{_ESCAPED}{name.encode().hex()}"


def restore_input_names(folder: Path) -> None:
    """Gives columns such as `年龄` or `unit price` their own names in a saved model's signatures."""
    file = folder / "saved_model.pb"
    saved = saved_model_pb2.SavedModel.FromString(file.read_bytes())
    for definition in saved.meta_graphs[0].signature_def.values():
        for tensors in (definition.inputs, definition.defaults):
            for escaped in [name for name in tensors if name.startswith(_ESCAPED)]:
                tensors[bytes.fromhex(escaped.removeprefix(_ESCAPED)).decode()].CopyFrom(tensors[escaped])
                del tensors[escaped]
    file.write_bytes(saved.SerializeToString(deterministic=True))


def signature(inputs: Inputs, body: Callable[[Tensors], Tensors]) -> tf.types.experimental.PolymorphicFunction:
    """A function that TensorFlow exports with these input names and their defaults."""
    names = sorted(inputs, key=lambda name: inputs[name].unset is not None)

    def function(*values: tf.Tensor) -> Tensors:
        return body(_checked(inputs, dict(zip(names, values, strict=True))))

    function.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(
                argument_name(name),
                inspect.Parameter.POSITIONAL_OR_KEYWORD,
                default=inspect.Parameter.empty if inputs[name].unset is None else inputs[name].default(),
            )
            for name in names
        ]
    )
    specs = [tf.TensorSpec([None, *inputs[name].shape], inputs[name].dtype, argument_name(name)) for name in names]
    return tf.function(function, input_signature=specs, autograph=False)
