"""TensorFlow Serving's gRPC services. Checks come in its order, with its codes and key phrases."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import grpc
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, GetModelMetadataResponse
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, GetModelStatusResponse
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceServicer
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceServicer

from tfrec.export.tensors import Inputs, Tensors, read_proto, type_name, write_protos
from tfrec.export.warmup import DEFAULT_SIGNATURE
from tfrec.online.service import Service
from tfrec.online.status import ServingError, invalid, unsupported

_MAX_ERROR_BYTES = 1024  # The message travels in a header, and clients drop large ones.


def _rpc(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def answer(self: Any, request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return method(self, request, context)
        except ServingError as error:
            message = error.message.encode(errors="replace")
            if len(message) > _MAX_ERROR_BYTES:
                message = message[:_MAX_ERROR_BYTES] + b"...TRUNCATED"
            context.abort(error.code, message.decode(errors="ignore"))

    return answer


def _declined(what: str) -> Callable[..., Any]:
    def decline(*_: object) -> None:
        raise unsupported(what)

    return _rpc(decline)


class GrpcApi(PredictionServiceServicer, ModelServiceServicer):
    def __init__(self, service: Service) -> None:
        self._service = service

    @_rpc
    def Predict(self, request: PredictRequest, context: grpc.ServicerContext) -> PredictResponse:
        service, spec = self._service, request.model_spec
        with service.admit("GRPC"), service.borrow(spec) as (version, model):
            signature = spec.signature_name or DEFAULT_SIGNATURE
            if signature not in model.signatures:
                message = f'Serving signature key "{signature}" not found. The model has {_set(model.signatures)}.'
                raise ServingError(grpc.StatusCode.FAILED_PRECONDITION, message)
            inputs = _read_inputs(request, model.inputs[signature], service.limits.message_bytes)
            wanted = _output_names(request, model.signatures[signature])
            outputs = service.run(model, signature, inputs, context.time_remaining())
            response = PredictResponse()
            response.model_spec.name = spec.name
            response.model_spec.version.value = version
            response.model_spec.signature_name = signature
            write_protos({name: outputs[name] for name in wanted or outputs}, response.outputs)
            return response

    @_rpc
    def GetModelMetadata(self, request: GetModelMetadataRequest, _: grpc.ServicerContext) -> GetModelMetadataResponse:
        if set(request.metadata_field) != {"signature_def"}:
            raise invalid("metadata_field must hold signature_def, and nothing else")
        spec, signatures = self._service.metadata(request.model_spec)
        response = GetModelMetadataResponse(model_spec=spec)
        response.metadata["signature_def"].Pack(signatures)
        return response

    @_rpc
    def GetModelStatus(self, request: GetModelStatusRequest, _: grpc.ServicerContext) -> GetModelStatusResponse:
        return self._service.status(request.model_spec)

    Classify = _declined("Classify")
    Regress = _declined("Regress")
    MultiInference = _declined("MultiInference")
    # It would let any caller make the server load a path.
    HandleReloadConfigRequest = _declined("reloading its config remotely")


def _read_inputs(request: PredictRequest, expected: Inputs, max_bytes: int) -> Tensors:
    sent = set(request.inputs)
    extra, missing = sent - expected.types.keys(), expected.types.keys() - sent - expected.defaults.keys()
    if extra or missing:
        details = f"Sent extra: {_set(extra)}. Missing but required: {_set(missing)}."
        if len(sent) != len(expected.types) and not (expected.defaults and len(sent) < len(expected.types)):
            raise invalid(f"input size does not match signature. {details}")
        if missing:
            raise invalid(f"A required input was not found in request. {details}")
        raise invalid(f"An input has an invalid name. {details}")
    inputs = dict(expected.defaults)
    for name, proto in request.inputs.items():
        if proto.dtype != expected.types[name]:
            wanted, given = type_name(expected.types[name]), type_name(proto.dtype)
            raise invalid(f"Expects input {name} to be {wanted} but {given} is provided")
        try:
            inputs[name] = read_proto(proto, max_bytes)
        except ValueError as error:
            raise invalid(f"tensor parsing error: {name}: {error}") from error
    return inputs


def _output_names(request: PredictRequest, signature: SignatureDef) -> list[str]:
    names = list(request.output_filter)
    if unknown := [name for name in names if name not in signature.outputs]:
        raise invalid(f"output tensor alias not found in signature: {_set(unknown)}. It has {_set(signature.outputs)}.")
    if len(set(names)) < len(names):
        raise invalid(f"duplicate output tensor alias in {_set(names)}")
    return names


def _set(names: Iterable[str]) -> str:
    return "{" + ",".join(sorted(names)) + "}"
