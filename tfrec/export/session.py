"""Runs a SavedModel's signatures in a graph session, as TensorFlow Serving does.

A session answers faster than `tf.saved_model.load`, and gives a ScaNN index's memory back when it is closed.
"""

import importlib
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef
from tensorflow_serving.apis.get_model_metadata_pb2 import SignatureDefMap

from tfrec.errors import UserError
from tfrec.export.graph import callable_signatures, needs_scann, read_meta_graph, stock_server_problems
from tfrec.export.tensors import Inputs, Tensors

_CALLING_THREAD = -1
_FUNCTION_NAME = re.compile(r"\{\{function_node \S+\}\} ")
_ASSERTION = re.compile(r"assertion failed: \[([^]].*?)\](?: \[Condition .*|(?= \[|$))")


class LoadedModel:
    """One version, loaded. Any number of threads may call it at once."""

    def __init__(self, version_dir: Path) -> None:
        meta_graph = read_meta_graph(version_dir)
        if needs_scann(meta_graph):
            _load_scann_ops(version_dir)
        self.version_dir = version_dir
        # A copy, so that the parsed graph can be freed.
        self.signature_map = SignatureDefMap(signature_def=meta_graph.signature_def)
        self.signatures: dict[str, SignatureDef] = callable_signatures(self.signature_map)
        self.inputs = {name: Inputs(signature) for name, signature in self.signatures.items()}
        self.stock_server_problems = stock_server_problems(meta_graph)
        self._callables: dict[str, tuple[Callable[..., list[Any]], list[str]]] = {}
        config = tf.compat.v1.ConfigProto()
        # Grappler takes seconds for each signature, and makes these graphs no faster.
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        try:
            with self._session.graph.as_default():
                tf.compat.v1.saved_model.load(self._session, ["serve"], str(version_dir))
        except (tf.errors.OpError, ValueError, RuntimeError) as error:
            self.close()
            raise UserError(f"Cannot load {version_dir}: {brief(error)}") from error

    def run(self, signature: str, inputs: Mapping[str, Any], outputs: Sequence[str] | None = None) -> Tensors:
        """Casts the inputs and fills in defaults for the whole batch. Strings come back as bytes.

        A request that the graph refuses raises `tf.errors.InvalidArgumentError`.
        """
        if signature not in self.signatures:
            raise UserError(f"The model has no signature {signature!r}. It has: {', '.join(self.signatures)}.")
        if unknown := set(outputs or ()).difference(self.signatures[signature].outputs):
            raise UserError(f"The signature {signature} has no output {', '.join(sorted(unknown))}.")
        results = self.feed(signature, self.inputs[signature].complete(inputs))
        return {name: results[name] for name in outputs} if outputs else results

    def feed(self, signature: str, inputs: Mapping[str, np.ndarray]) -> Tensors:
        """Runs on exactly these tensors: one for every input, each of the right type."""
        call, output_names = self._callables.get(signature) or self._prepare(signature)
        results = call(*[inputs[name] for name in self.inputs[signature].types])
        return {
            name: np.asarray(value, dtype=object if isinstance(value, bytes) else None)
            for name, value in zip(output_names, results, strict=True)
        }

    def close(self) -> None:
        self._callables.clear()
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare(self, signature: str) -> tuple[Callable[..., list[Any]], list[str]]:
        definition = self.signatures[signature]
        output_names = sorted(definition.outputs)
        options = CallableOptions(
            feed=[definition.inputs[name].name for name in self.inputs[signature].types],
            fetch=[definition.outputs[name].name for name in output_names],
        )
        # A request is many small ops: handing each to another thread costs more than running it.
        options.run_options.inter_op_thread_pool = _CALLING_THREAD
        # The public `make_callable` falls back to `Session.run` whenever there are feeds.
        call = self._session._make_callable_from_options(options)
        return self._callables.setdefault(signature, (call, output_names))


def brief(error: Exception | str) -> str:
    """A TensorFlow error without node names and stack traces. Of an assertion, its author's message."""
    # Python wraps a session's error in a stack trace, and keeps the original as its context.
    while isinstance(error, Exception) and isinstance(error.__context__, tf.errors.OpError):
        error = error.__context__
    lines = [line.strip() for line in str(getattr(error, "message", error)).splitlines()]
    text = " ".join(line for line in lines if line and not line.startswith("[["))
    return _ASSERTION.sub(r"\1", _FUNCTION_NAME.sub("", text))[:1000]


def _load_scann_ops(version_dir: Path) -> None:
    try:
        importlib.import_module("scann.scann_ops.py.scann_ops")
    except ImportError as error:
        raise UserError(
            f"{version_dir} needs ScaNN's ops. Install `scann[tf]` (Linux only), "
            "or export with `retrieval: {index: partitioned}`."
        ) from error
