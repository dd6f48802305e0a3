"""Checks that the stock TensorFlow Serving loader can load an export, and gets the answers recorded at export."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef

from tfrec.errors import UserError
from tfrec.export.c_process import run_in_c_api
from tfrec.export.compare import differences
from tfrec.export.graph import callable_signatures, needs_scann, read_meta_graph, stock_server_problems
from tfrec.export.tensors import Inputs, Tensors
from tfrec.export.warmup import Record, read_warmup

# Sums are added in another order on another CPU, or at another batch size.
_TOLERANCE = 1e-4
_ROWS_TRIED_ALONE = 4


@dataclass
class Report:
    """`problems` would stop a server. `notes` say what was not checked, or what rules out server-side batching."""

    version_dir: Path
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    answered: list[Record] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def signatures_run(self) -> list[str]:
        return sorted({record.signature for record in self.answered})

    def __str__(self) -> str:
        if self.ok:
            verdict = f"OK: TensorFlow Serving's loader loaded {self.version_dir}"
            verdict += f" and ran {', '.join(self.signatures_run) or 'no signature'}."
        else:
            verdict = f"FAILED: {self.version_dir} is not fit for stock TensorFlow Serving."
        details = [f"- {problem}" for problem in self.problems] + [f"Note: {note}" for note in self.notes]
        return "\n".join([verdict, *dict.fromkeys(details)])


def verify(version_dir: Path, custom_ops: bool = False, *, optimize: bool = True) -> Report:
    """With `custom_ops`, checks for a server that has ScaNN's ops.

    A stock server also optimises each signature's graph, which takes most of this check's time.
    """
    report = Report(version_dir)
    try:
        meta_graph = read_meta_graph(version_dir)
        report.problems += stock_server_problems(meta_graph, allow_scann=custom_ops)
        if report.ok:
            scann = needs_scann(meta_graph)
            if scann:
                report.notes.append("ScaNN's ops were loaded for this check. The stock image lacks them.")
            _replay(report, callable_signatures(meta_graph), scann, optimize)
    except UserError as error:
        report.problems.append(str(error))
    return report


def _replay(report: Report, signatures: Mapping[str, SignatureDef], scann: bool, optimize: bool) -> None:
    records = read_warmup(report.version_dir)
    calls = []
    for record in records:
        if record.signature not in signatures:
            raise UserError(f"A warm-up record calls {record.signature}, which is not one of its signatures.")
        signature = signatures[record.signature]
        inputs = Inputs(signature)
        inputs.complete(record.inputs)  # Only for its errors: a server neither casts nor repeats.
        calls += [(signature, inputs.defaults | tensors) for tensors in (record.inputs, *_lone_rows(record.inputs))]
    answers = iter(run_in_c_api(report.version_dir, calls, scann, optimize))
    for record in records:
        together = next(answers)
        alone = [next(answers) for _ in _lone_rows(record.inputs)]
        if isinstance(together, str):
            report.problems.append(f"{record.signature} fails: {together}")
            continue
        report.answered.append(replace(record, outputs=together))
        if not record.outputs:
            report.notes.append(f"{record.signature} has no recorded answer to compare with.")
        for difference in differences(record.outputs, together, _TOLERANCE):
            report.problems.append(f"{record.signature} does not answer as it did at export: {difference}.")
        if obstacle := _batching_obstacle(record, together, alone):
            report.notes.append(f"Do not serve {record.signature} with --enable_batching: {obstacle}.")
    if cold := sorted(signatures.keys() - {record.signature for record in records}):
        report.notes.append(f"Not run, for lack of a warm-up record: {', '.join(cold)}.")


def _batch_size(tensors: Tensors) -> int | None:
    sizes = {len(array) if array.ndim else None for array in tensors.values()}
    return sizes.pop() if len(sizes) == 1 else None


def _lone_rows(tensors: Tensors) -> list[Tensors]:
    size = _batch_size(tensors) or 0
    rows = range(min(size, _ROWS_TRIED_ALONE) if size > 1 else 0)
    return [{name: array[row : row + 1] for name, array in tensors.items()} for row in rows]


def _batching_obstacle(record: Record, together: Tensors, alone: Sequence[Tensors | str]) -> str | None:
    size = _batch_size(record.inputs)
    if size is None or _batch_size(together) != size:
        return "its inputs and outputs do not share their first dimension"
    for row, (expected, answer) in enumerate(zip(_lone_rows(together), alone, strict=True)):
        if found := [answer] if isinstance(answer, str) else differences(expected, answer, _TOLERANCE):
            return f"row {row} gets another answer alone ({found[0]})"
    return None
