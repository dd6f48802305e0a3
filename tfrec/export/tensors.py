"""NumPy arrays to and from `TensorProto`, and Python values to a signature's inputs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from tensorflow.core.framework import types_pb2
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef

from tfrec.errors import UserError
from tfrec.export.c_api import NUMPY_TYPES, TENSORFLOW_TYPES

Tensors = dict[str, np.ndarray]

# By NumPy's name for the type. The narrower integers share `int_val`.
_FIELDS = {
    "float32": "float_val",
    "float64": "double_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "bool": "bool_val",
    "object": "string_val",
}
_FIELD_OF_TYPE = {code: _FIELDS.get(dtype.name, "int_val") for code, dtype in NUMPY_TYPES.items()}


def numpy_type(code: int) -> np.dtype:
    if code not in NUMPY_TYPES:
        raise UserError(f"Tensors of type {type_name(code)} are not supported.")
    return NUMPY_TYPES[code]


def type_name(code: int) -> str:
    """TensorFlow's name for a type, such as `float` or `string`."""
    known = code in types_pb2.DataType.values()
    return types_pb2.DataType.Name(code).removeprefix("DT_").lower() if known else str(code)


def write_proto(array: np.ndarray, proto: TensorProto) -> None:
    """Fills the typed field, as TensorFlow Serving does. Strings must be bytes."""
    if array.dtype not in TENSORFLOW_TYPES:
        raise UserError(f"Tensors of type {array.dtype} are not supported.")
    proto.dtype = code = TENSORFLOW_TYPES[array.dtype]
    proto.tensor_shape.SetInParent()
    for size in array.shape:
        proto.tensor_shape.dim.add(size=size)
    getattr(proto, _FIELD_OF_TYPE[code]).extend(array.ravel().tolist())


def write_protos(arrays: Mapping[str, np.ndarray], protos: Mapping[str, TensorProto]) -> None:
    for name, array in arrays.items():
        write_proto(array, protos[name])


def read_proto(proto: TensorProto, max_bytes: float = math.inf) -> np.ndarray:
    """Reads either encoding, and raises ValueError if the proto is malformed or would exceed `max_bytes`."""
    dtype = numpy_type(proto.dtype)
    shape = [dim.size for dim in proto.tensor_shape.dim]
    if proto.tensor_shape.unknown_rank or min(shape, default=0) < 0:
        raise ValueError("its shape is not fully known")
    if proto.tensor_content:
        return np.frombuffer(proto.tensor_content, dtype).reshape(shape)
    values = getattr(proto, _FIELD_OF_TYPE[proto.dtype])[:]
    missing = math.prod(shape) - len(values)
    if missing > 0:
        # The format repeats the last value, so a few bytes can describe a huge tensor.
        last = values[-1] if values else b"" if dtype.hasobject else 0
        if missing * (dtype.itemsize + (len(last) if isinstance(last, bytes) else 0)) > max_bytes:
            raise ValueError(f"shape {shape} is over the size limit")
        values += [last] * missing
    try:
        return np.array(values, dtype).reshape(shape)
    except OverflowError as error:
        raise ValueError(str(error)) from error


def read_protos(protos: Mapping[str, TensorProto]) -> Tensors:
    return {name: read_proto(proto) for name, proto in protos.items()}


class Inputs:
    """A signature's input types and defaults, read once from its `SignatureDef`."""

    def __init__(self, signature: SignatureDef) -> None:
        self.types: dict[str, int] = {name: signature.inputs[name].dtype for name in sorted(signature.inputs)}
        self.defaults = read_protos(signature.defaults)

    def complete(self, values: Mapping[str, Any]) -> Tensors:
        """Casts `values` to the signature's types and adds the defaults, repeated for each row of the batch."""
        if unknown := values.keys() - self.types.keys():
            raise UserError(f"Unknown input {', '.join(sorted(unknown))}. The inputs are: {', '.join(self.types)}.")
        if missing := self.types.keys() - values.keys() - self.defaults.keys():
            raise UserError(f"Missing input {', '.join(sorted(missing))}.")
        given = {name: _cast(name, value, self.types[name]) for name, value in values.items()}
        rows = next((len(array) for array in given.values() if array.ndim), 1)
        if rows == 1:
            return self.defaults | given
        return {
            name: default.repeat(rows, axis=0) if default.shape[:1] == (1,) else default
            for name, default in self.defaults.items()
        } | given


def _cast(name: str, value: Any, code: int) -> np.ndarray:
    dtype = numpy_type(code)
    try:
        return _as_bytes(value) if dtype.hasobject else _as_numbers(value, dtype)
    except (TypeError, ValueError) as error:
        raise UserError(f"Input {name} must be a rectangular array of {type_name(code)}: {error}") from error


def _as_bytes(value: Any) -> np.ndarray:
    array = np.asarray(value, dtype=object)
    encoded = [item.encode(errors="replace") if isinstance(item, str) else item for item in array.ravel().tolist()]
    for kind in set(map(type, encoded)):
        if not issubclass(kind, bytes):
            raise TypeError(f"got {kind.__name__}")
    return np.array(encoded, dtype=object).reshape(array.shape)


def _as_numbers(value: Any, dtype: np.dtype) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype == dtype:
        return array
    if array.size and array.dtype.kind not in "biuf":
        raise TypeError(f"got {array.dtype}")
    with np.errstate(invalid="ignore", over="ignore"):
        cast = array.astype(dtype)
    if dtype.kind != "f" and not np.array_equal(cast, array):
        raise ValueError("a value does not fit")
    return cast
