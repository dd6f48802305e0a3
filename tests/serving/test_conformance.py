"""What TensorFlow Serving 2.20 answers, going by its source and its own tests. Any server can be the target."""

import json
import shutil

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, ModelVersionStatus
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from .conformance_target import conformance_target, http

INVALID, NOT_FOUND = "INVALID_ARGUMENT", "NOT_FOUND"
PREDICT = "/v1/models/m:predict"
X = {"x": [1.0, 2.0, 5.0]}


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    with conformance_target(tmp_path_factory.mktemp("m")) as target:
        yield target


@pytest.fixture(scope="module")
def channel(target):
    with grpc.insecure_channel(target.grpc) as channel:
        yield channel


def spec(name="m", version=None, **fields):
    return {"name": name, "version": None if version is None else {"value": version}, **fields}


def predict(channel, inputs=X, only=(), **fields):
    protos = {
        name: value if hasattr(value, "tensor_content") else tf.make_tensor_proto(value)
        for name, value in inputs.items()
    }
    request = PredictRequest(model_spec=spec(**fields), inputs=protos, output_filter=only)
    return PredictionServiceStub(channel).Predict(request, timeout=30)


def metadata(channel, *fields):
    request = GetModelMetadataRequest(model_spec=spec(), metadata_field=fields)
    return PredictionServiceStub(channel).GetModelMetadata(request, timeout=30)


def states(channel, **fields):
    response = ModelServiceStub(channel).GetModelStatus(GetModelStatusRequest(model_spec=spec(**fields)), timeout=30)
    return [(status.version, ModelVersionStatus.State.Name(status.state)) for status in response.model_version_status]


def assert_refused(code, fragment, call, *arguments, **keywords):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **keywords)
    assert caught.value.code().name == code
    assert fragment in caught.value.details()


def floats(size, **fields):
    return type(tf.make_tensor_proto(0.0))(dtype="DT_FLOAT", tensor_shape={"dim": [{"size": size}]}, **fields)


@pytest.mark.parametrize("version", [None, 1])
@pytest.mark.parametrize("x", [floats(3, float_val=X["x"]), floats(3, tensor_content=np.float32(X["x"]).tobytes())])
def test_grpc_reads_both_encodings_and_answers_in_typed_fields(channel, x, version):
    response = predict(channel, {"x": x}, version=version)
    assert response.outputs["y"] == floats(3, float_val=[2.5, 3, 4.5])
    answered_by = response.model_spec
    assert (answered_by.name, answered_by.version.value, answered_by.signature_name) == ("m", 1, "serving_default")


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"inputs": {"x": 2.0}}, {"y": 3.0}),
        ({"inputs": {"x": floats(3, float_val=[2])}}, {"y": [3.0, 3.0, 3.0]}),
        ({"inputs": {"a": [3.0], "b": [1.0]}, "signature_name": "two", "only": ["sum"]}, {"sum": [4.0]}),
        ({"inputs": {"x": [2.0]}, "signature_name": "opt"}, {"y": [3.0]}),
        ({"inputs": {"s": [b"\xff\0"]}, "signature_name": "echo", "only": ["text"]}, {"text": [b"\xff\0"]}),
    ],
)
def test_grpc_answers(channel, request_, expected):
    outputs = predict(channel, **request_).outputs
    assert {name: tf.make_ndarray(proto).tolist() for name, proto in outputs.items()} == expected


@pytest.mark.parametrize(
    ("request_", "code", "fragment"),
    [
        ({"name": ""}, INVALID, ""),
        ({"name": "nope"}, NOT_FOUND, "Servable not found for request: Latest(nope)"),
        ({"version": 9}, NOT_FOUND, "Specific(m, 9)"),
        ({"version_label": "unknown"}, INVALID, "Unrecognized servable version label"),
        ({"name": "nope", "version_label": "stable"}, INVALID, "Unrecognized servable version label"),
        ({"signature_name": "unknown"}, "FAILED_PRECONDITION", "Serving signature key"),
        ({"signature_name": "长" * 9000}, "FAILED_PRECONDITION", "...TRUNCATED"),
        ({"inputs": {}}, INVALID, "Missing but required: {x}"),
        ({"inputs": X | {"z": [1.0]}}, INVALID, "Sent extra: {z}"),
        ({"inputs": {"z": [1.0]}}, INVALID, "not found in request"),
        ({"inputs": {"x": [True]}}, INVALID, "to be float but bool is provided"),
        ({"inputs": {"x": ["a"]}}, INVALID, ""),
        ({"inputs": {"x": np.float64([1])}}, INVALID, ""),
        ({"inputs": {"x": floats(3, tensor_content=b"1234")}}, INVALID, "tensor parsing error: x"),
        ({"only": ["q"]}, INVALID, "alias not found in signature"),
        ({"only": ["y", "y"]}, INVALID, "duplicate output tensor alias"),
        ({"inputs": X | {"z": [1.0]}, "signature_name": "opt"}, INVALID, "invalid name"),
        ({"inputs": {"a": X["x"], "b": [1.0, 2.0]}, "signature_name": "two"}, INVALID, "Incompatible shapes"),
    ],
)
def test_grpc_refusals(channel, request_, code, fragment):
    assert_refused(code, fragment, predict, channel, **request_)


def test_grpc_needs_a_model_spec(channel):
    assert_refused(INVALID, "Missing ModelSpec", PredictionServiceStub(channel).Predict, PredictRequest(), timeout=30)


def test_grpc_metadata(channel):
    response = metadata(channel, "signature_def")
    signatures = SignatureDefMap()
    assert response.metadata["signature_def"].Unpack(signatures)
    assert set(signatures.signature_def["two"].outputs) == {"sum", "diff"}
    assert response.model_spec.version.value == 1
    assert_refused(INVALID, "", metadata, channel)
    assert_refused(INVALID, "", metadata, channel, "foo")


def test_grpc_status(channel):
    assert states(channel) == [(1, "AVAILABLE")]
    assert_refused(NOT_FOUND, "any versions", states, channel, name="nope")
    assert_refused(NOT_FOUND, "", states, channel, version=9)


def to(signature, **body):
    return {"signature_name": signature, **body}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"instances": [1, 2.0, 5]}, {"predictions": [2.5, 3.0, 4.5]}),
        ({"instances": [{"x": 1}, {"x": 2}]}, {"predictions": [2.5, 3.0]}),
        ({"instances": [[1, 2], [3, 4]]}, {"predictions": [[2.5, 3.0], [3.5, 4.0]]}),
        ({"inputs": [3, 4]}, {"outputs": [3.5, 4.0]}),
        ({"inputs": {"x": [3, 4], "z": 1}}, {"outputs": [3.5, 4.0]}),
        ({"inputs": 2}, {"outputs": 3.0}),
        ({"inputs": []}, {"outputs": []}),
        ({"inputs": [0.2, 2 / 3]}, {"outputs": [2.1, 2.33333325]}),
        ({"instances": [np.nan, np.inf, -np.inf]}, {"predictions": [np.nan, np.inf, -np.inf]}),
        (to("two", instances=[{"a": 3, "b": 1}]), {"predictions": [{"sum": 4.0, "diff": 2.0}]}),
        (to("two", inputs={"a": [3], "b": [1]}), {"outputs": {"sum": [4.0], "diff": [2.0]}}),
        (to("ids", instances=[9007199254740993]), {"predictions": [9007199254740993]}),
        (to("echo", instances=[{"b64": "aGk="}]), {"predictions": [{"text": "hi", "raw_bytes": {"b64": "aGk="}}]}),
        (to("total", inputs=[1, 2]), {"outputs": 3.0}),
    ],
)
def test_rest_answers(target, body, expected):
    status, text = http(target.rest, PREDICT, body)
    assert status == 200
    # As text, so that 3 differs from 3.0 and NaN equals NaN.
    assert json.dumps(json.loads(text), sort_keys=True) == json.dumps(expected, sort_keys=True)


@pytest.mark.parametrize(
    ("body", "fragment"),
    [
        (to("two", instances=[1, 2]), "plain"),
        (to("two", inputs=[1, 2]), "plain"),
        (to("opt", inputs={"x": [2]}), "Missing named input: w"),
        (to("opt", instances=[{"x": 2}]), "keys must be equal to"),
        ({"instances": [{"x": 1, "z": 1}]}, "does not have named input: z"),
        ({"instances": [[1, 2], [3]]}, ""),
        ({"inputs": [[1, 2], [3]]}, ""),
        ({"instances": ["a"]}, "not of expected type: float"),
        ({"instances": [None]}, "not of expected type: float"),
        ({"instances": [True]}, "not of expected type: float"),
        (to("ids", instances=[1.0]), ""),
        (to("ids", instances=["1"]), ""),
        (to("ids", instances=[2**63]), ""),
        (to("total", instances=[1, 2]), "no shape information"),
        (b"", "JSON Parse error"),
        (b"not json", "JSON Parse error"),
        ({}, ""),
        ({"instances": []}, ""),
        ({"instances": [1], "inputs": [1]}, ""),
        ([1], ""),
        (to(100, instances=[1]), "must be a string value"),
        (to("unknown", instances=[1]), "not found in signature def"),
    ],
)
def test_rest_refuses_bodies(target, body, fragment):
    status, text = http(target.rest, PREDICT, body)
    assert status == 400
    assert fragment in json.loads(text)["error"]


@pytest.mark.parametrize(
    ("method", "path", "status", "fragment"),
    [
        ("POST", "/v1/models/m/versions/1:predict", 200, "2.5"),
        ("POST", "/v1/models/%6D:predict", 200, "2.5"),
        ("POST", "/v1/models/nope:predict", 404, "error"),
        ("POST", "/v1/models/m/versions/9:predict", 404, "error"),
        ("POST", "/v1/models/m/labels/unknown:predict", 400, "error"),
        ("GET", "/v1/models/nope/metadata", 404, "error"),
        ("GET", "/v1/models", 400, "Missing model name"),
        ("GET", PREDICT, 400, "Malformed request"),
        ("POST", "/v1/models/m/metadata", 400, "Malformed request"),
        ("POST", "/v1/models/m/versions/abc:predict", 400, "Malformed request"),
        ("GET", "/v1/foo", 400, "Malformed request"),
    ],
)
def test_rest_paths(target, method, path, status, fragment):
    answer = http(target.rest, path, {"instances": [1]} if method == "POST" else None)
    assert answer[0] == status
    assert fragment in answer[1]


@pytest.mark.parametrize("suffix", ["", "/versions/1", "/labels/anything"])
def test_rest_status(target, suffix):
    available = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert json.loads(http(target.rest, "/v1/models/m" + suffix)[1]) == {"model_version_status": [available]}


def test_rest_metadata(target):
    body = json.loads(http(target.rest, "/v1/models/m/metadata")[1])
    assert body["model_spec"] == {"name": "m", "signature_name": "", "version": "1"}
    signatures = body["metadata"]["signature_def"]["signature_def"]
    assert "__saved_model_init_op" in signatures
    assert signatures["serving_default"]["method_name"] == "tensorflow/serving/predict"
    assert signatures["serving_default"]["defaults"] == {}
    assert signatures["serving_default"]["inputs"]["x"] == {
        "dtype": "DT_FLOAT",
        "tensor_shape": {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False},
        "name": "serving_default_x:0",
    }


def test_rest_has_nothing_outside_v1(target):
    status, text = http(target.rest, "/healthz")
    assert status == 404
    assert not text.startswith("{")


def test_a_new_version_replaces_the_old_and_unfinished_ones_do_not(target, channel, eventually):
    """Last in this file, because it retires version 1."""
    if not target.base:
        pytest.skip("TFREC_TEST_BASE_PATH is not set")
    shutil.copytree(target.base / "1", target.base / "2.tmp").rename(target.base / "2")
    eventually(lambda: states(channel) == [(2, "AVAILABLE"), (1, "END")])
    assert predict(channel).model_spec.version.value == 2
    assert_refused(NOT_FOUND, "Specific(m, 1)", predict, channel, version=1)

    shutil.copytree(target.base / "1", target.base / "3.tmp")
    (target.base / "3").mkdir()
    eventually(lambda: states(channel)[0][0] == 3)
    assert predict(channel).model_spec.version.value == 2
