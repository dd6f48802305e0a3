"""A gRPC client for TensorFlow Serving and for the embedded server."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import grpc
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from tfrec.errors import UserError
from tfrec.export.graph import callable_signatures
from tfrec.export.session import brief
from tfrec.export.tensors import Inputs, Tensors, read_protos, write_protos
from tfrec.online.requests import recommend_inputs
from tfrec.online.results import Recommendations
from tfrec.online.status import ServingError

_REJECTED = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.FAILED_PRECONDITION)
_CHANNEL_OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.max_reconnect_backoff_ms", 2000)]


class RequestRejected(ServingError, UserError):
    """The server found the request itself wrong, so sending it again will not help."""


@dataclass(frozen=True)
class Tls:
    """PEM files. Without `ca`, gRPC's own roots are trusted. `certificate` and `key` are for mutual TLS."""

    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        if (self.certificate is None) != (self.key is None):
            raise UserError("Mutual TLS needs both a certificate and its key.")
        try:
            ca, key, certificate = (
                path.read_bytes() if path else None for path in (self.ca, self.key, self.certificate)
            )
        except OSError as error:
            raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error
        return grpc.ssl_channel_credentials(ca, key, certificate)


class Client:
    """Calls the model `name` at `address` (`host:port`). Threads may share one.

    Every call has a deadline of `timeout` seconds. A wrong request raises UserError; any other failure raises
    ServingError, whose `code` is the gRPC status. A `version` pins a call; without one the newest answers.
    """

    def __init__(self, address: str, name: str, timeout: float = 10.0, tls: Tls | None = None) -> None:
        self.address = address
        self.name = name
        self.timeout = timeout
        if tls:
            self._channel = grpc.secure_channel(address, tls.credentials(), _CHANNEL_OPTIONS)
        else:
            self._channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        self._stub = PredictionServiceStub(self._channel)
        self._described: tuple[int, dict[str, Inputs]] | None = None

    def recommend(
        self,
        user: str = "",
        query: str = "",
        k: int = 10,
        *,
        time: datetime | int | None = None,
        scene: Mapping[str, Any] | None = None,
        exclude: Sequence[str] = (),
        exclude_seen: bool | None = None,
        category: str | Sequence[str] = (),
        brand: str | Sequence[str] = (),
        min_price: float | None = None,
        max_price: float | None = None,
        include_unavailable: bool = False,
        weights: Sequence[float] | None = None,
        exponents: Sequence[float] | None = None,
        version: int | None = None,
    ) -> Recommendations:
        """The whole funnel. `docs/signatures.md` gives each argument's meaning."""
        inputs = recommend_inputs(
            user,
            query,
            k,
            time=time,
            scene=scene,
            exclude_seen=exclude_seen,
            exclude=exclude,
            category=category,
            brand=brand,
            min_price=min_price,
            max_price=max_price,
            include_unavailable=include_unavailable or None,
            weights=weights,
            exponents=exponents,
        )
        outputs, answered_by = self.predict_with_version("recommend", inputs, version)
        return Recommendations.from_outputs(outputs, version=answered_by)

    def retrieve(
        self, user: str = "", query: str = "", k: int | None = None, *, version: int | None = None
    ) -> Recommendations:
        """The first stage alone: all its candidates, or the best `k`."""
        if k is not None and k < 1:
            raise UserError(f"k must be at least 1, not {k}.")
        outputs, answered_by = self.predict_with_version("retrieve", {"user_id": [user], "query": [query]}, version)
        return Recommendations.from_outputs(outputs, version=answered_by, limit=k)

    def predict(self, signature: str, inputs: Mapping[str, Any], version: int | None = None) -> Tensors:
        """Any signature. Inputs are cast to its types, and its defaults are repeated for each row."""
        return self.predict_with_version(signature, inputs, version)[0]

    def predict_with_version(
        self, signature: str, inputs: Mapping[str, Any], version: int | None = None
    ) -> tuple[Tensors, int]:
        """Also returns the version that answered, to which a following call can be pinned."""
        described = self._described
        if described is None or version not in (None, described[0]):
            return self._predict(self.describe(version)[1], signature, inputs, version)
        try:
            return self._predict(described[1], signature, inputs, version)
        except UserError:
            # The signatures may have changed with the version.
            current, signatures = self.describe(version)
            if current == described[0]:
                raise
            return self._predict(signatures, signature, inputs, version)

    def describe(self, version: int | None = None) -> tuple[int, dict[str, Inputs]]:
        """The number of that version, or of the newest, and its signatures' inputs."""
        number, signatures = self._metadata(version)
        self._described = described = number, {name: Inputs(signature) for name, signature in signatures.items()}
        return described

    def signatures(self, version: int | None = None) -> dict[str, SignatureDef]:
        return self._metadata(version)[1]

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _predict(
        self, signatures: Mapping[str, Inputs], signature: str, inputs: Mapping[str, Any], version: int | None
    ) -> tuple[Tensors, int]:
        if signature not in signatures:
            raise UserError(f"The model {self.name} has no signature {signature!r}. It has: {', '.join(signatures)}.")
        request = PredictRequest(model_spec=self._spec(version, signature))
        tensors = signatures[signature].complete(inputs)
        # The server fills in the defaults of a lone request itself, from the version that answers.
        defaults = signatures[signature].defaults
        write_protos(
            {name: array for name, array in tensors.items() if array is not defaults.get(name)}, request.inputs
        )
        response = self._call(self._stub.Predict, request)
        return read_protos(response.outputs), response.model_spec.version.value

    def _metadata(self, version: int | None) -> tuple[int, dict[str, SignatureDef]]:
        request = GetModelMetadataRequest(model_spec=self._spec(version), metadata_field=["signature_def"])
        response = self._call(self._stub.GetModelMetadata, request)
        signatures = SignatureDefMap.FromString(response.metadata["signature_def"].value)
        return response.model_spec.version.value, callable_signatures(signatures)

    def _spec(self, version: int | None, signature: str = "") -> ModelSpec:
        pin = None if version is None else {"value": version}
        return ModelSpec(name=self.name, signature_name=signature, version=pin)

    def _call(self, method: Callable[..., Any], request: Any) -> Any:
        try:
            return method(request, timeout=self.timeout)
        except grpc.RpcError as error:
            code, details = error.code(), error.details()
        if code in _REJECTED:
            raise RequestRejected(code, f"{self.name} refused the request: {brief(details)}")
        if code is grpc.StatusCode.DEADLINE_EXCEEDED:
            details = f"no answer within {self.timeout:g} s"
        raise ServingError(code, f"Calling {self.name} at {self.address} failed ({code.name}): {details}")
