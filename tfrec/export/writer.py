"""Writes signatures over a flat graph in the SavedModel format."""

from collections.abc import Callable, Mapping
from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework.variable_pb2 import VariableDef
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef, SignatureDef, TensorInfo
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.core.protobuf.saver_pb2 import SaverDef

from tfrec.export.flat_graph import FlatGraph, attribute
from tfrec.export.inputs import Inputs, checked
from tfrec.layers.base import Tensors

Signature = tuple[Inputs, Callable[[Tensors], Tensors]]


def _info(name: str, like: tf.Tensor | tf.TensorSpec) -> TensorInfo:
    return TensorInfo(name=name, dtype=like.dtype.as_datatype_enum, tensor_shape=like.shape.as_proto())


def _add_signature(graph: FlatGraph, title: str, inputs: Inputs, body: Callable[[Tensors], Tensors]) -> SignatureDef:
    definition = SignatureDef(method_name=tf.saved_model.PREDICT_METHOD_NAME)
    specs = [tf.TensorSpec([None, *each.shape], each.dtype) for each in inputs.values()]
    for at, (name, spec) in enumerate(zip(inputs, specs, strict=True)):
        # A column's name may be any text, which a node's may not.
        dtype, shape = attribute(type=spec.dtype.as_datatype_enum), attribute(shape=spec.shape.as_proto())
        node = graph.add("Placeholder", (), f"{title}/input_{at}", dtype=dtype, shape=shape)
        definition.inputs[name].CopyFrom(_info(f"{node}:0", spec))
        if inputs[name].unset is not None:
            definition.defaults[name].CopyFrom(tf.make_tensor_proto(inputs[name].default()))

    @tf.function(input_signature=specs, autograph=False)
    def function(*values: tf.Tensor) -> Tensors:
        return body(checked(inputs, dict(zip(inputs, values, strict=True))))

    concrete = function.get_concrete_function()
    tensors = graph.inline(concrete, [definition.inputs[name].name for name in inputs])
    for at, ((name, like), tensor) in enumerate(zip(sorted(concrete.structured_outputs.items()), tensors, strict=True)):
        node = graph.add("Identity", [tensor], f"{title}/output_{at}", T=attribute(type=like.dtype.as_datatype_enum))
        definition.outputs[name].CopyFrom(_info(f"{node}:0", like))
    return definition


def _add_restoring(graph: FlatGraph, names: list[str], meta_graph: MetaGraphDef) -> list[str]:
    """The nodes with which loaders read the variables."""
    file, steps, reads = graph.constant("", "variables_file"), [], []
    for name in names:
        number = graph.variables[name].dtype.as_datatype_enum
        dtype, arguments = attribute(type=number), [file, graph.constant([name]), graph.constant([""])]
        value = graph.add("RestoreV2", arguments, dtypes=attribute(list={"type": [number]}))
        steps.append(graph.add("AssignVariableOp", [f"{name}:0", f"{value}:0"], dtype=dtype))
        reads.append(graph.add("ReadVariableOp", [f"{name}:0"], dtype=dtype))
        # `tf.saved_model.load` finds the variables here.
        described = VariableDef(
            variable_name=f"{name}:0", initializer_name=steps[-1], snapshot_name=f"{reads[-1]}:0", is_resource=True
        )
        meta_graph.collection_def["variables"].bytes_list.value.append(described.SerializeToString())
    restore = graph.add("NoOp", [f"^{step}" for step in steps], "restore")
    meta_graph.saver_def.CopyFrom(
        SaverDef(filename_tensor_name=file, save_tensor_name=file, restore_op_name=restore, version=SaverDef.V2)
    )
    return [file, restore, *reads]


def write_saved_model(folder: Path, graph: FlatGraph, signatures: Mapping[str, Signature]) -> None:
    saved = SavedModel(saved_model_schema_version=1)
    meta_graph = saved.meta_graphs.add(meta_info_def={"tags": ["serve"], "tensorflow_version": tf.__version__})
    ends = []
    for name, signature in signatures.items():
        definition = _add_signature(graph, name, *signature)
        meta_graph.signature_def[name].CopyFrom(definition)
        ends += [info.name for info in (*definition.inputs.values(), *definition.outputs.values())]
    needed = graph.needed_for(ends)
    names = [name for name in graph.variables if name in needed]
    # A small model has only constants.
    if names:
        ends += _add_restoring(graph, names, meta_graph)
        values = [tf.convert_to_tensor(graph.variables[name]) for name in names]
        (folder / "variables").mkdir()
        prefix = str(folder / "variables" / "variables")
        tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), tensors=values)
    meta_graph.graph_def.CopyFrom(graph.graph_def(ends))
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString(deterministic=True))
