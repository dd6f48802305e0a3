"""Warm-up records: requests that a server runs before it serves a version, stored with the answers given at export."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from tfrec.errors import UserError
from tfrec.export.graph import callable_signatures, read_meta_graph
from tfrec.export.tensors import Inputs, Tensors, read_protos, write_protos

WARMUP_FILE = Path("assets.extra", "tf_serving_warmup_requests")
DEFAULT_SIGNATURE = "serving_default"
MAX_RECORDS = 1000  # One more fails the load in TensorFlow Serving.

Requests = Sequence[tuple[str, Mapping[str, Any]]]


@dataclass(frozen=True)
class Record:
    signature: str
    inputs: Tensors
    outputs: Tensors  # Empty before the first run, or if another tool wrote the record without its response.


def unanswered(version_dir: Path, requests: Requests) -> list[Record]:
    """The requests, with their defaults filled in."""
    if len(requests) > MAX_RECORDS:
        raise ValueError(f"TensorFlow Serving takes at most {MAX_RECORDS} warm-up requests, not {len(requests)}.")
    signatures = callable_signatures(read_meta_graph(version_dir))
    # An op that a server lacks may go unnoticed until its signature runs.
    if cold := signatures.keys() - {name for name, _ in requests}:
        raise ValueError(f"Every signature needs a warm-up request. These have none: {', '.join(sorted(cold))}.")
    return [Record(name, Inputs(signatures[name]).complete(inputs), {}) for name, inputs in requests]


def write_warmup(version_dir: Path, records: Sequence[Record]) -> None:
    path = version_dir / WARMUP_FILE
    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records:
            log = PredictionLog()
            write_protos(record.outputs, log.predict_log.response.outputs)
            write_protos(record.inputs, log.predict_log.request.inputs)
            log.predict_log.request.model_spec.signature_name = record.signature
            writer.write(log.SerializeToString())


def read_warmup(version_dir: Path) -> list[Record]:
    """The Predict records. Raises UserError for a file that would fail TensorFlow Serving's load."""
    path = version_dir / WARMUP_FILE
    if not path.exists():
        return []
    try:
        logs = [PredictionLog.FromString(record) for record in tf.compat.v1.io.tf_record_iterator(str(path))]
        records = [
            Record(
                log.predict_log.request.model_spec.signature_name or DEFAULT_SIGNATURE,
                read_protos(log.predict_log.request.inputs),
                read_protos(log.predict_log.response.outputs),
            )
            for log in logs
            if log.HasField("predict_log")
        ]
    except (tf.errors.OpError, DecodeError, ValueError) as error:
        raise UserError(f"The warm-up file {path} is damaged: {error}") from error
    if len(logs) > MAX_RECORDS:
        raise UserError(f"The warm-up file {path} holds {len(logs)} records; the limit is {MAX_RECORDS}.")
    return records
