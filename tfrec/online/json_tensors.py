"""TensorFlow Serving's JSON for tensors: by row (`instances` -> `predictions`) or column (`inputs` -> `outputs`)."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tfrec.export.tensors import Tensors, numpy_type, type_name
from tfrec.export.warmup import DEFAULT_SIGNATURE
from tfrec.online.status import invalid

# By NumPy kind. Exact types, because Python's bool is an int.
_JSON_TYPES: dict[str, set[type]] = {"f": {int, float}, "i": {int}, "u": {int}, "b": {bool}, "O": {str, dict}}


@dataclass(frozen=True)
class JsonRequest:
    signature: str
    by_row: bool
    values: Any

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            document = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise invalid(f"JSON Parse error: {error}") from error
        if not isinstance(document, dict):
            raise invalid("The body must be a JSON object")
        signature = document.get("signature_name", "")
        if not isinstance(signature, str):
            raise invalid("'signature_name' must be a string value")
        by_row = "instances" in document
        if by_row == ("inputs" in document):
            raise invalid("The body must have exactly one of 'instances' and 'inputs'")
        values = document["instances" if by_row else "inputs"]
        if by_row and not (isinstance(values, list) and values):
            raise invalid("'instances' must be a list that is not empty")
        return cls(signature or DEFAULT_SIGNATURE, by_row, values)

    def tensors(self, types: Mapping[str, int]) -> Tensors:
        """Every input must be there: as in TensorFlow Serving, REST knows no defaults."""
        if not _is_named(self.values[0] if self.by_row else self.values):
            if len(types) != 1:
                raise invalid(f"Got a plain value or list, but the signature has named inputs: {', '.join(types)}")
            columns = dict.fromkeys(types, self.values)
        elif self.by_row:
            columns = _columns(self.values, types)
        else:
            columns = self.values
        for name in types:
            if name not in columns:
                raise invalid(f"Missing named input: {name}")
        return {name: _tensor(name, columns[name], code) for name, code in types.items()}

    def reply(self, outputs: Tensors) -> dict[str, Any]:
        columns = {name: _json_values(name, array) for name, array in outputs.items()}
        if self.by_row:
            if scalars := [name for name, array in outputs.items() if not array.ndim]:
                raise invalid(f"Output {scalars[0]} has no shape information. Send 'inputs', not 'instances'.")
            if len({len(array) for array in outputs.values()}) > 1:
                raise invalid("The outputs differ in their first dimension. Send 'inputs', not 'instances'.")
        key = "predictions" if self.by_row else "outputs"
        if len(columns) == 1:
            return {key: columns.popitem()[1]}
        if self.by_row:
            return {key: [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]}
        return {key: columns}


def _is_named(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() != {"b64"}


def _columns(rows: list[Any], types: Mapping[str, int]) -> dict[str, list[Any]]:
    for row in rows:
        if not isinstance(row, dict):
            raise invalid("'instances' mixes objects with plain values")
        if unknown := row.keys() - types.keys():
            raise invalid(f"The signature does not have named input: {min(unknown)}")
        if len(row) != len(types):
            raise invalid(f"An instance's keys must be equal to the signature's inputs: {', '.join(types)}")
    return {name: [row[name] for row in rows] for name in types}


def _tensor(name: str, nested: Any, code: int) -> np.ndarray:
    dtype = numpy_type(code)
    shape, values = [], [nested]
    while values and isinstance(values[0], list):
        shape.append(len(values[0]))
        if any(not isinstance(value, list) or len(value) != shape[-1] for value in values):
            raise invalid(f"Input {name} is not rectangular")
        values = [item for value in values for item in value]
    if not set(map(type, values)) <= _JSON_TYPES[dtype.kind]:
        raise invalid(f"A value of input {name} is not of expected type: {type_name(code)}")
    try:
        with np.errstate(over="ignore"):
            return np.array(list(map(_bytes, values)) if dtype.hasobject else values, dtype).reshape(shape)
    except (OverflowError, ValueError) as error:
        raise invalid(f"Input {name} is not a valid {type_name(code)} tensor: {error}") from error


def _bytes(value: str | dict[str, Any]) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if _is_named(value) or not isinstance(value["b64"], str):
        raise ValueError('an object must be {"b64": "..."}')
    return base64.b64decode(value["b64"], validate=True)


def _json_values(name: str, array: np.ndarray) -> Any:
    if array.dtype == np.float32:
        # Six digits where they give the same float back, else nine: 0.1, not 0.10000000149011612.
        exact = array.ravel().tolist()
        rounded = np.array([float(f"{value:.6g}") for value in exact])
        for index in np.flatnonzero(rounded.astype(np.float32) != array.ravel()).tolist():
            rounded[index] = float(f"{exact[index]:.9g}")
        return rounded.reshape(array.shape).tolist()
    if array.dtype.hasobject:
        binary = name.endswith("_bytes")
        strings = [
            {"b64": base64.b64encode(value).decode()} if binary else value.decode(errors="replace")
            for value in array.ravel().tolist()
        ]
        return np.array(strings, dtype=object).reshape(array.shape).tolist()
    return array.tolist()
