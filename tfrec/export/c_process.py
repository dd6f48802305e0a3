"""Calls an export in a process of its own, whose memory is given back afterwards."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tensorflow.core.protobuf.config_pb2 import ConfigProto
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef

from tfrec.errors import UserError
from tfrec.export import c_api
from tfrec.export.session import brief
from tfrec.export.tensors import Tensors


def run_in_c_api(
    version_dir: Path, calls: Sequence[tuple[SignatureDef, Tensors]], scann: bool = False, optimize: bool = True
) -> list[Tensors | str]:
    """Each call's outputs, or its error, from a process without Python TensorFlow or XLA."""
    config = ConfigProto(graph_options={"rewrite_options": {"disable_meta_optimizer": not optimize}})
    by_tensor_name = [
        (
            {signature.inputs[name].name: array for name, array in inputs.items()},
            [signature.outputs[name].name for name in sorted(signature.outputs)],
        )
        for signature, inputs in calls
    ]
    with tempfile.TemporaryDirectory() as folder:
        answer_file = Path(folder, "answers")
        process = subprocess.run(
            [sys.executable, "-P", c_api.__file__, str(answer_file)],
            input=pickle.dumps((str(version_dir), scann, config.SerializeToString(), by_tensor_name)),
            capture_output=True,
        )
        if not answer_file.exists():
            last_words = process.stderr.decode(errors="replace").strip()[-500:]
            raise UserError(f"The loader's process ended with status {process.returncode}: {last_words}")
        answers = pickle.loads(answer_file.read_bytes())
    if isinstance(answers, str):
        raise UserError(f"It does not load: {brief(answers)}")
    return [
        brief(answer) if isinstance(answer, str) else dict(zip(sorted(signature.outputs), answer, strict=True))
        for (signature, _), answer in zip(calls, answers, strict=True)
    ]
