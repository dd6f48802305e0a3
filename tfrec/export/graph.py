"""Reads a SavedModel's graph, and finds what the stock TensorFlow Serving image cannot run."""

from collections.abc import Iterator
from pathlib import Path

from google.protobuf.message import DecodeError
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef, SignatureDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.get_model_metadata_pb2 import SignatureDefMap

from tfrec.errors import UserError

_SCANN = "Scann>"
_MUST_COMPILE = "_XlaMustCompile"


def read_meta_graph(version_dir: Path) -> MetaGraphDef:
    path = version_dir / "saved_model.pb"
    try:
        saved = SavedModel.FromString(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except DecodeError as error:
        raise UserError(f"{path} is damaged or incomplete.") from error
    for meta_graph in saved.meta_graphs:
        if list(meta_graph.meta_info_def.tags) == ["serve"]:
            # TensorFlow Serving would load such a folder and serve it with nothing restored.
            if meta_graph.HasField("saver_def") and not (version_dir / "variables" / "variables.index").is_file():
                raise UserError(f"{version_dir} is incomplete: it has no variables/variables.index.")
            return meta_graph
    raise UserError(f"{path} has no graph tagged `serve`.")


def callable_signatures(holder: MetaGraphDef | SignatureDefMap) -> dict[str, SignatureDef]:
    """Leaves out those that TensorFlow adds for its loader."""
    signatures = holder.signature_def
    return {name: signatures[name] for name in sorted(signatures) if not name.startswith("__saved_model_")}


def needs_scann(meta_graph: MetaGraphDef) -> bool:
    return any(node.op.startswith(_SCANN) for node in _nodes(meta_graph))


def stock_server_problems(meta_graph: MetaGraphDef, allow_scann: bool = False) -> list[str]:
    """Each names the cause and the way out."""
    ops = sorted({node.op for node in _nodes(meta_graph)})
    scann = [op for op in ops if op.startswith(_SCANN)]
    problems = []
    if scann and not allow_scann:
        problems.append(
            f"It needs ScaNN's ops ({', '.join(scann)}), which the stock image lacks. Export with "
            "`retrieval: {index: partitioned}`, or serve it with `tfrec serve` or a server built with those ops."
        )
    if custom := [op for op in ops if ">" in op and op not in scann]:
        problems.append(f"It needs custom ops ({', '.join(custom)}). Use core ops, or build a server with them.")
    if python := [op for op in ops if "PyFunc" in op]:
        problems.append(
            f"It calls a Python function ({', '.join(python)}), and a server has no interpreter. "
            "Replace tf.py_function and tf.numpy_function with TensorFlow ops."
        )
    compiled = [
        function.signature.name
        for function in meta_graph.graph_def.library.function
        if _MUST_COMPILE in function.attr and function.attr[_MUST_COMPILE].b
    ] + [op for op in ops if op == "XlaCallModule"]
    if compiled:
        problems.append(
            f"It forces XLA ({', '.join(compiled)}), which the stock server switches off. "
            "Export without jit_compile=True."
        )
    return problems


def _nodes(meta_graph: MetaGraphDef) -> Iterator[NodeDef]:
    yield from meta_graph.graph_def.node
    for function in meta_graph.graph_def.library.function:
        yield from function.node_def
