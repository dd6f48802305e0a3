"""One graph for all signatures, with no function calls and no node twice.

TensorFlow takes time by the node to save, load and optimise a graph, and optimises every function again on its first
call. A traced function is half constants and repeats much of the rest, so this graph is a third of the size.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import graph_pb2, node_def_pb2

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_HINTS = ("Identity", "IdentityN", "EnsureShape", "StopGradient")


def _tensor(node: str, output: int = 0) -> str:
    return f"{node}:{output}"


class FlatGraph:
    """Only for graphs that change no state: equal ops on equal inputs become one, and only assertions order ops."""

    def __init__(self) -> None:
        self.variables: dict[str, tf.Variable] = {}
        self._nodes: dict[str, node_def_pb2.NodeDef] = {}
        self._names: dict[Any, str] = {}
        self._traced: dict[bytes, tf.types.experimental.ConcreteFunction] = {}
        self._library = graph_pb2.GraphDef().library

    def traced_once(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """For a large step that several signatures take. `inline` can see into it."""
        polymorphic = tf.function(function, autograph=False)

        def call(*arguments: Any) -> Any:
            concrete = polymorphic.get_concrete_function(*arguments)
            self._traced[concrete.name] = concrete
            return concrete(*arguments)

        return call

    def add(self, op: str, inputs: Sequence[str] = (), name: str | None = None, **attributes: Any) -> str:
        """A node's name. `attributes` are `AttrValue`s. Without a `name`, an equal node is reused."""
        values = sorted((key, value.SerializeToString(deterministic=True)) for key, value in attributes.items())
        key = name or (op, *inputs, *values)
        if key not in self._names:
            name = self._names[key] = name or f"{op.replace('>', '')}_{len(self._nodes)}"
            self._nodes[name] = node_def_pb2.NodeDef(name=name, op=op, input=inputs, attr=attributes)
        return self._names[key]

    def constant(self, value: Any, name: str | None = None) -> str:
        proto = tf.make_tensor_proto(value)
        return _tensor(self.add("Const", name=name, dtype=attribute(type=proto.dtype), value=attribute(tensor=proto)))

    def _variable(self, variable: tf.Variable) -> str:
        name = self._names.setdefault(variable.ref(), f"variable_{len(self.variables)}")
        self.variables[name] = variable
        shape, dtype = attribute(shape=variable.shape.as_proto()), attribute(type=variable.dtype.as_datatype_enum)
        return _tensor(
            self.add("VarHandleOp", (), name, shape=shape, dtype=dtype, shared_name=attribute(s=name.encode()))
        )

    def inline(self, function: tf.types.experimental.ConcreteFunction, arguments: Sequence[str]) -> list[str]:
        """Adds the function applied to these tensors, and returns its flat outputs."""
        variables = {id(variable.handle): variable for variable in function.variables}
        captured = [
            self._variable(variables[id(value)]) if id(value) in variables else self.constant(value.numpy())
            for value in function.captured_inputs
        ]
        return self._inline(function, [*arguments, *captured], ())

    def _inline(
        self, function: tf.types.experimental.ConcreteFunction, arguments: Sequence[str], assertions: tuple[str, ...]
    ) -> list[str]:
        outputs = {tensor.op.name: [name] for tensor, name in zip(function.graph.inputs, arguments, strict=True)}
        checks: dict[str, str] = {}

        def renamed(tensor: str) -> str:
            node, _, output = tensor.partition(":")
            found = outputs[node]
            return _tensor(found, int(output or 0)) if isinstance(found, str) else found[int(output or 0)]

        graph = function.graph.as_graph_def()
        for node in graph.node:
            if node.name in outputs or node.op == "NoOp":
                continue
            inputs = [renamed(name) for name in node.input if name[0] != "^"]
            waits = (*assertions, *(checks[name] for name in node.input if name in checks))
            hides_shape = node.op == "PlaceholderWithDefault" and not node.attr["shape"].shape.unknown_rank
            if node.op in _CALLS:
                outputs[node.name] = self._inline(self._traced[node.attr["f"].func.name.encode()], inputs, waits)
            elif (node.op in _HINTS or hides_shape) and not waits:
                outputs[node.name] = inputs
            else:
                # Lowering a branch to switches would put every other op on a slower executor.
                attributes = {key: value for key, value in node.attr.items() if key[0] != "_"}
                inputs += dict.fromkeys(waits if inputs and node.op != "ReadVariableOp" else ())
                outputs[node.name] = name = self.add(node.op, inputs, **attributes)  # type: ignore[assignment]
                if node.op == "Assert":
                    checks[f"^{node.name}"] = f"^{name}"
        known = {each.signature.name for each in self._library.function}
        called = known | {name.decode() for name in self._traced}
        self._library.function.extend(each for each in graph.library.function if each.signature.name not in called)
        return [renamed(tensor.name) for tensor in function.graph.outputs]

    def needed_for(self, tensors: Sequence[str]) -> set[str]:
        """The names of the nodes that these tensors come from."""
        needed, waiting = set(), list(tensors)
        while waiting:
            if (name := waiting.pop().lstrip("^").partition(":")[0]) not in needed:
                needed.add(name)
                waiting += self._nodes[name].input
        return needed

    def graph_def(self, tensors: Sequence[str]) -> graph_pb2.GraphDef:
        needed = self.needed_for(tensors)
        nodes = [node for name, node in self._nodes.items() if name in needed]
        return graph_pb2.GraphDef(node=nodes, library=self._library, versions=tf.Graph().graph_def_versions)


def attribute(**value: Any) -> tf.compat.v1.AttrValue:
    return tf.compat.v1.AttrValue(**value)
