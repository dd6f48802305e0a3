"""One graph for all signatures, with no function calls and no node twice.

TensorFlow takes time by the node to save, load and optimise a graph, and optimises every function again on its first
call. A traced function is half constants and repeats much of the rest, so this graph is far smaller.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import graph_pb2, node_def_pb2

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
# A variable up to this size becomes a constant, which costs nothing to read.
_MOST_CONSTANT_VALUES = 2**14
_HINTS = ("Identity", "IdentityN", "EnsureShape", "StopGradient")
_MASKS = ("begin", "end", "ellipsis", "new_axis")
_INT32, _FLOAT = (tf.compat.v1.AttrValue(type=each.as_datatype_enum) for each in (tf.int32, tf.float32))


def _tensor(node: str, output: int = 0) -> str:
    return f"{node}:{output}"


class FlatGraph:
    """Only for graphs that change no state: equal ops on equal inputs become one, and only assertions order ops."""

    def __init__(self) -> None:
        self.variables: dict[str, tf.Variable] = {}
        self._nodes: dict[str, node_def_pb2.NodeDef] = {}
        self._names: dict[Any, str] = {}
        self._traced: dict[bytes, tf.types.experimental.ConcreteFunction] = {}
        self._values: dict[str, str] = {}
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
            elif not waits and (simpler := self._simpler(node, inputs, function.graph)):
                outputs[node.name] = [simpler]
            else:
                # Lowering a branch to switches would put every other op on a slower executor.
                attributes = {key: value for key, value in node.attr.items() if key[0] != "_"}
                inputs += dict.fromkeys(waits)
                outputs[node.name] = name = self.add(node.op, inputs, **attributes)  # type: ignore[assignment]
                if node.op == "Assert":
                    checks[f"^{node.name}"] = f"^{name}"
        known = {each.signature.name for each in self._library.function}
        called = known | {name.decode() for name in self._traced}
        self._library.function.extend(each for each in graph.library.function if each.signature.name not in called)
        return [renamed(tensor.name) for tensor in function.graph.outputs]

    def _simpler(self, node: node_def_pb2.NodeDef, inputs: list[str], traced: tf.Graph) -> str | None:
        """A tensor equal to the node's output that takes less work, if there is one."""
        if node.op == "ReadVariableOp" or (node.op == "ResourceGather" and not node.attr["batch_dims"].i):
            variable = self.variables[inputs[0].partition(":")[0]]
            if variable.shape.num_elements() > _MOST_CONSTANT_VALUES:
                return None
            values = self._values.get(inputs[0]) or self._values.setdefault(inputs[0], self.constant(variable.numpy()))
            if node.op == "ReadVariableOp":
                return values
            types = {"Tparams": node.attr["dtype"], "Tindices": node.attr["Tindices"], "Taxis": _INT32}
            return _tensor(self.add("GatherV2", [values, inputs[1], self.constant(0)], **types))
        # oneDNN takes over these three, and wakes its threads however small they are. It leaves the others alone.
        if node.op == "BatchMatMulV2":
            types = dict.fromkeys(("Ta", "Tb", "Tout"), node.attr["T"])
            return _tensor(
                self.add("BatchMatMulV3", inputs, adj_x=node.attr["adj_x"], adj_y=node.attr["adj_y"], **types)
            )
        if node.op == "Softmax":
            logs = self.add("LogSoftmax", inputs, T=node.attr["T"])
            return _tensor(self.add("Exp", [_tensor(logs)], T=node.attr["T"]))
        if node.op == "Transpose" and node.attr["T"] == _FLOAT:
            bits = _tensor(self.add("Bitcast", inputs[:1], T=_FLOAT, type=_INT32))
            moved = _tensor(self.add("Transpose", [bits, inputs[1]], T=_INT32, Tperm=node.attr["Tperm"]))
            return _tensor(self.add("Bitcast", [moved], T=_INT32, type=_FLOAT))
        if node.op == "StridedSlice":
            return self._simpler_slice(traced.get_operation_by_name(node.name), inputs[0])
        return None

    def _simpler_slice(self, op: tf.Operation, source: str) -> str | None:
        """One unpacking gives all of a shape's sizes, and `x[:, None]` only changes a shape."""
        values, begin = op.inputs[0], tf.get_static_value(op.inputs[1])
        kind = attribute(type=values.dtype.as_datatype_enum)
        masks = {name: op.get_attr(f"{name}_mask") for name in _MASKS}
        if begin is None or values.shape.rank is None:
            return None
        if values.op.type == "Shape" and values.shape[0] and op.outputs[0].shape.rank == 0:
            axis = int(begin[0]) % values.shape[0]
            if (known := values.op.inputs[0].shape[axis]) is not None:
                return self.constant(values.dtype.as_numpy_dtype(known))
            return _tensor(self.add("Unpack", [source], T=kind, num=attribute(i=values.shape[0])), axis)
        new = masks["new_axis"]
        whole = (masks["begin"] & masks["end"]) | masks["ellipsis"] | new
        if (
            new.bit_count() == 1
            and whole == 2 ** len(begin) - 1
            and max(abs(tf.get_static_value(op.inputs[3]) - 1)) == 0
        ):
            axis = new.bit_length() - 1 - (len(begin) if 0 < masks["ellipsis"] < new else 0)
            return _tensor(self.add("ExpandDims", [source, self.constant(axis)], T=kind, Tdim=_INT32))
        return None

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
