"""What the embedded server does for a request, whichever protocol brought it."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import tensorflow as tf
from grpc import StatusCode
from tensorflow_serving.apis.get_model_metadata_pb2 import SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse
from tensorflow_serving.apis.model_pb2 import ModelSpec

from tfrec.errors import UserError
from tfrec.export.session import LoadedModel, brief
from tfrec.export.tensors import Tensors
from tfrec.online.limits import Limits
from tfrec.online.manager import VersionManager
from tfrec.online.metrics import Metrics
from tfrec.online.status import ServingError, invalid

_STATUS_CODES = {code.value[0]: code for code in StatusCode}


class Service:
    def __init__(self, manager: VersionManager, limits: Limits) -> None:
        self.limits = limits
        self.metrics = Metrics(manager.name)
        self._manager = manager
        self._places = threading.Semaphore(limits.workers + limits.queue)
        self._workers = threading.Semaphore(limits.workers)

    @contextmanager
    def admit(self, entrypoint: str) -> Iterator[None]:
        """Surrounds one Predict request: refuses it at once if the queue is full, and counts how it ended."""
        start, code = time.perf_counter(), StatusCode.INTERNAL
        admitted = self._places.acquire(blocking=False)
        try:
            if not admitted:
                raise ServingError(StatusCode.UNAVAILABLE, "The server's queue is full. Try again later.")
            try:
                yield
            except UserError as error:
                raise invalid(str(error)) from error
            code = StatusCode.OK
        except ServingError as error:
            code = error.code
            raise
        finally:
            if admitted:
                self._places.release()
            self.metrics.record_request(entrypoint, code, time.perf_counter() - start)

    def borrow(self, spec: ModelSpec) -> AbstractContextManager[tuple[int, LoadedModel]]:
        if not spec.name:
            raise invalid("Missing ModelSpec, or its model name")
        if spec.version_label:
            raise invalid(
                f"Unrecognized servable version label: {spec.version_label}. "
                "The embedded server has no labels: ask for a version by its number."
            )
        return self._manager.borrow(spec.name, spec.version.value if spec.HasField("version") else None)

    def run(self, model: LoadedModel, signature: str, inputs: Tensors, seconds_left: float | None = None) -> Tensors:
        rows = max((len(array) for array in inputs.values() if array.ndim), default=0)
        if rows > self.limits.batch:
            raise invalid(f"The request has {rows} rows; the limit is {self.limits.batch}.")
        patience = self.limits.wait_seconds if seconds_left is None else min(seconds_left, self.limits.wait_seconds)
        if patience <= 0 or not self._workers.acquire(timeout=patience):
            raise ServingError(StatusCode.DEADLINE_EXCEEDED, "The request timed out in the server's queue.")
        try:
            start = time.perf_counter()
            outputs = model.feed(signature, inputs)
            self.metrics.record_run(time.perf_counter() - start)
            return outputs
        except tf.errors.OpError as error:
            raise ServingError(_STATUS_CODES[error.error_code], brief(error)) from error
        finally:
            self._workers.release()

    def metadata(self, spec: ModelSpec) -> tuple[ModelSpec, SignatureDefMap]:
        with self.borrow(spec) as (version, model):
            return ModelSpec(name=spec.name, version={"value": version}), model.signature_map

    def status(self, spec: ModelSpec) -> GetModelStatusResponse:
        if not spec.name:
            raise invalid("Missing ModelSpec, or its model name")
        if spec.name != self._manager.name:
            raise ServingError(StatusCode.NOT_FOUND, f"Could not find any versions of model {spec.name}")
        statuses = self._manager.statuses()
        if spec.HasField("version"):
            statuses = [status for status in statuses if status.version == spec.version.value]
            if not statuses:
                message = f"Could not find version {spec.version.value} of model {spec.name}"
                raise ServingError(StatusCode.NOT_FOUND, message)
        return GetModelStatusResponse(model_version_status=statuses)
