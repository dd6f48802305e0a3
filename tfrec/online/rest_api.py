"""TensorFlow Serving's REST API, on aiohttp."""

import asyncio
import json
import re
from collections.abc import Awaitable
from concurrent.futures import Executor
from typing import Any
from urllib.parse import unquote

from aiohttp import web
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from grpc import StatusCode
from tensorflow_serving.apis.model_pb2 import ModelSpec

from tfrec.online.json_tensors import JsonRequest
from tfrec.online.limits import Limits
from tfrec.online.metrics import METRICS_PATH
from tfrec.online.service import Service
from tfrec.online.status import ServingError, invalid, unsupported

_MODEL = r"/v1/models(?:/(?P<name>[^/:?]+))?(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:?]+))?"
_ROUTES = {
    "GET": re.compile(_MODEL + r"(?:/(?P<verb>metadata))?"),
    "POST": re.compile(_MODEL + r":(?P<verb>predict|classify|regress)"),
}
_HTTP_STATUS = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.FAILED_PRECONDITION: 400,
    StatusCode.OUT_OF_RANGE: 400,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.ALREADY_EXISTS: 409,
    StatusCode.ABORTED: 409,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.CANCELLED: 499,
    StatusCode.UNIMPLEMENTED: 501,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.DEADLINE_EXCEEDED: 504,
}


class RestApi:
    def __init__(self, service: Service, executor: Executor) -> None:
        self._service = service
        self._executor = executor

    def application(self) -> web.Application:
        application = web.Application(client_max_size=self._service.limits.message_bytes)
        application.router.add_get(METRICS_PATH, self._metrics)
        application.router.add_route("*", "/v1/{rest:.*}", self._answer)
        return application

    async def _metrics(self, _: web.Request) -> web.Response:
        return web.Response(body=self._service.metrics.render(), content_type="text/plain", charset="utf-8")

    async def _answer(self, request: web.Request) -> web.Response:
        return await json_response(self._dispatch(request))

    async def _dispatch(self, request: web.Request) -> bytes:
        spec, verb = _route(request.method, request.raw_path)
        if verb is None:
            return _encode(_as_json(self._service.status(spec)))
        if verb == "metadata":
            spec, signatures = self._service.metadata(spec)
            return _encode({"model_spec": _as_json(spec), "metadata": {"signature_def": _as_json(signatures)}})
        if verb != "predict":
            raise unsupported(verb.capitalize())
        with self._service.admit("REST"):
            body = await read_body(request, self._service.limits)
            return await asyncio.get_running_loop().run_in_executor(self._executor, self._predict, spec, body)

    def _predict(self, spec: ModelSpec, body: bytes) -> bytes:
        request = JsonRequest.parse(body)
        with self._service.borrow(spec) as (_, model):
            if request.signature not in model.signatures:
                known = ", ".join(model.signatures)
                raise invalid(f'Signature "{request.signature}" not found in signature def. The model has: {known}')
            inputs = request.tensors(model.inputs[request.signature].types)
            outputs = self._service.run(model, request.signature, inputs)
        return _encode(request.reply(outputs))


async def json_response(answer: Awaitable[bytes]) -> web.Response:
    try:
        body, status = await answer, 200
    except ServingError as error:
        body, status = _encode({"error": error.message}), _HTTP_STATUS.get(error.code, 500)
    return web.Response(body=body, status=status, content_type="application/json")


async def read_body(request: web.Request, limits: Limits) -> bytes:
    too_large = invalid(f"The body is larger than the limit of {limits.message_bytes} bytes.")
    if (request.content_length or 0) > limits.message_bytes:
        raise too_large
    try:
        # A stalled upload must not keep its place in the queue.
        async with asyncio.timeout(limits.wait_seconds):
            return await request.read()
    except web.HTTPRequestEntityTooLarge as error:
        raise too_large from error
    except TimeoutError as error:
        raise ServingError(StatusCode.DEADLINE_EXCEEDED, "The body did not arrive in time.") from error
    except (web.RequestPayloadError, ConnectionError) as error:
        raise invalid(f"The body could not be read: {error}") from error


def _route(method: str, path: str) -> tuple[ModelSpec, str | None]:
    match = _ROUTES[method].fullmatch(path) if method in _ROUTES else None
    if not match:
        raise invalid(f"Malformed request: {method} {path}")
    if not match["name"]:
        raise invalid("Missing model name in request")
    spec = ModelSpec(name=unquote(match["name"]).encode(errors="replace"))
    if match["version"]:
        spec.version.value = int(match["version"])
    elif match["label"]:
        spec.version_label = unquote(match["label"]).encode(errors="replace")
    return spec, match["verb"]


def _as_json(message: Message) -> dict[str, Any]:
    return MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)


def _encode(document: dict[str, Any]) -> bytes:
    return json.dumps(document, ensure_ascii=False).encode(errors="replace")
