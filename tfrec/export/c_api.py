"""Loads and runs a SavedModel through TensorFlow's C library, the loader that TensorFlow Serving wraps.

Run as a program, in a process that never imports Python TensorFlow: that would supply ops, an interpreter and XLA
that the stock server lacks. The process is short-lived, so nothing is freed.
"""

import ctypes
import importlib.util
import pickle
import sys
from collections.abc import Mapping, Sequence
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

# TensorFlow's DataType numbers.
NUMPY_TYPES: dict[int, np.dtype] = {
    1: np.dtype("float32"),
    2: np.dtype("float64"),
    3: np.dtype("int32"),
    4: np.dtype("uint8"),
    5: np.dtype("int16"),
    6: np.dtype("int8"),
    7: np.dtype("object"),
    9: np.dtype("int64"),
    10: np.dtype("bool"),
    22: np.dtype("uint32"),
    23: np.dtype("uint64"),
}
TENSORFLOW_TYPES = {dtype: code for code, dtype in NUMPY_TYPES.items()}

_STRING_BYTES = 24  # sizeof(TF_TString)
_DISABLE_XLA = "_ZN10tensorflow21DisableXlaCompilationEv"  # What the stock server calls at start-up.

# Name -> result type, argument types.
_FUNCTIONS: dict[str, tuple[Any, list[Any]]] = {
    "TF_NewStatus": (c_void_p, []),
    "TF_GetCode": (c_int, [c_void_p]),
    "TF_Message": (c_char_p, [c_void_p]),
    "TF_NewGraph": (c_void_p, []),
    "TF_NewSessionOptions": (c_void_p, []),
    "TF_SetConfig": (None, [c_void_p, c_char_p, c_size_t, c_void_p]),
    "TF_LoadLibrary": (c_void_p, [c_char_p, c_void_p]),
    "TF_LoadSessionFromSavedModel": (c_void_p, [c_void_p, c_void_p, c_char_p, c_void_p, c_int, *[c_void_p] * 3]),
    "TF_GraphOperationByName": (c_void_p, [c_void_p, c_char_p]),
    "TF_SessionRun": (None, [*[c_void_p] * 4, c_int, c_void_p, c_void_p, c_int, c_void_p, c_int, c_void_p, c_void_p]),
    "TF_AllocateTensor": (c_void_p, [c_int, c_void_p, c_int, c_size_t]),
    "TF_TensorData": (c_void_p, [c_void_p]),
    "TF_TensorType": (c_int, [c_void_p]),
    "TF_NumDims": (c_int, [c_void_p]),
    "TF_Dim": (c_int64, [c_void_p, c_int]),
    "TF_StringInit": (None, [c_void_p]),
    "TF_StringCopy": (None, [c_void_p, c_char_p, c_size_t]),
    "TF_StringGetDataPointer": (c_void_p, [c_void_p]),
    "TF_StringGetSize": (c_size_t, [c_void_p]),
}


class LoaderError(Exception):
    """The C library refused."""


class _Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


def package_file(package: str, pattern: str) -> Path:
    """Finds a file of an installed package without importing it."""
    spec = importlib.util.find_spec(package)
    for folder in (spec and spec.submodule_search_locations) or ():
        for path in sorted(Path(folder).glob(pattern)):
            return path
    raise LoaderError(f"The package {package} is not installed, or has no {pattern}.")


class CSession:
    def __init__(self, version_dir: str, scann: bool, config: bytes) -> None:
        self._c = c = ctypes.CDLL(str(package_file("tensorflow", "libtensorflow_cc.*")), ctypes.RTLD_GLOBAL)
        for name, (result, arguments) in _FUNCTIONS.items():
            getattr(c, name).restype, getattr(c, name).argtypes = result, arguments
        c[_DISABLE_XLA]()
        if scann:
            self._checked(c.TF_LoadLibrary, bytes(package_file("scann", "**/_scann_ops.so")))
        self._graph = c.TF_NewGraph()
        options, tags = c.TF_NewSessionOptions(), (c_char_p * 1)(b"serve")
        self._checked(c.TF_SetConfig, options, config, len(config))
        self._session = self._checked(
            c.TF_LoadSessionFromSavedModel, options, None, bytes(Path(version_dir)), tags, 1, self._graph, None
        )

    def run(self, feeds: Mapping[str, np.ndarray], fetches: Sequence[str]) -> list[np.ndarray]:
        """Takes tensor names, such as `x:0`."""
        values = (c_void_p * len(feeds))(*map(self._tensor, feeds.values()))
        results = (c_void_p * len(fetches))()
        fed = (self._outputs(list(feeds)), values, len(feeds))
        fetched = (self._outputs(fetches), results, len(fetches))
        self._checked(self._c.TF_SessionRun, self._session, None, *fed, *fetched, None, 0, None)
        return [self._array(tensor) for tensor in results]

    def _checked(self, function: Any, *arguments: Any) -> Any:
        status = self._c.TF_NewStatus()
        result = function(*arguments, status)
        if self._c.TF_GetCode(status):
            raise LoaderError(self._c.TF_Message(status).decode(errors="replace"))
        return result

    def _outputs(self, names: Sequence[str]) -> ctypes.Array:
        outputs = []
        for name in names:
            operation_name, _, index = name.partition(":")
            operation = self._c.TF_GraphOperationByName(self._graph, operation_name.encode())
            if not operation:
                raise LoaderError(f"The graph has no dense tensor {name!r}.")
            outputs.append(_Output(operation, int(index or 0)))
        return (_Output * len(outputs))(*outputs)

    def _tensor(self, array: np.ndarray) -> int:
        size = array.size * _STRING_BYTES if array.dtype.hasobject else array.nbytes
        shape = (c_int64 * array.ndim)(*array.shape)
        tensor = self._c.TF_AllocateTensor(TENSORFLOW_TYPES[array.dtype], shape, array.ndim, size)
        data = self._c.TF_TensorData(tensor)
        if array.dtype.hasobject:
            for index, value in enumerate(array.flat):
                self._c.TF_StringInit(data + index * _STRING_BYTES)
                self._c.TF_StringCopy(data + index * _STRING_BYTES, value, len(value))
        elif size:
            ctypes.memmove(data, array.tobytes(), size)
        return tensor

    def _array(self, tensor: int | None) -> np.ndarray:
        c = self._c
        code = c.TF_TensorType(tensor)
        if code not in NUMPY_TYPES:
            raise LoaderError(f"Outputs of TensorFlow type {code} cannot be checked.")
        array = np.empty([c.TF_Dim(tensor, axis) for axis in range(c.TF_NumDims(tensor))], NUMPY_TYPES[code])
        data = c.TF_TensorData(tensor)
        if array.dtype.hasobject:
            for index in range(array.size):
                string = data + index * _STRING_BYTES
                array.flat[index] = ctypes.string_at(c.TF_StringGetDataPointer(string), c.TF_StringGetSize(string))
        elif array.size:
            ctypes.memmove(array.ctypes.data, data, array.nbytes)
        return array


def _main() -> None:
    """Reads the calls from its parent, and answers with a load error, or with each call's outputs or error."""
    version_dir, scann, config, calls = pickle.load(sys.stdin.buffer)
    assert "tensorflow" not in sys.modules, "Python TensorFlow would hide what the stock server lacks"
    answers: list[list[np.ndarray] | str] = []
    try:
        session = CSession(version_dir, scann, config)
    except LoaderError as error:
        Path(sys.argv[1]).write_bytes(pickle.dumps(str(error)))
        return
    for feeds, fetches in calls:
        try:
            answers.append(session.run(feeds, fetches))
        except LoaderError as error:
            answers.append(str(error))
    Path(sys.argv[1]).write_bytes(pickle.dumps(answers))


if __name__ == "__main__":
    _main()
