"""What the embedded server does beyond the conformance cases: limits, refusals, reloads and stopping."""

import gzip
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from tfrec.errors import UserError
from tfrec.export.session import LoadedModel
from tfrec.export.warmup import WARMUP_FILE
from tfrec.online.client import Client
from tfrec.online.limits import Limits
from tfrec.online.metrics import METRICS_PATH
from tfrec.online.server import Server
from tfrec.online.status import ServingError

from .conformance_target import http

PREDICT = "/v1/models/m:predict"
WEIGHTS = "variables/variables.data-00000-of-00001"


class Site:
    """A server of a model that adds 1, with clients."""

    def __init__(self, stack, base, **options):
        self.server = stack.enter_context(Server(base, "m", rest_port=0, poll_seconds=0.02, **options))
        self.client = stack.enter_context(Client(self.server.address, "m", timeout=30))
        self.channel = stack.enter_context(grpc.insecure_channel(self.server.address))
        self.rest = f"127.0.0.1:{self.server.rest_port}"

    def answer(self, version=None):
        outputs, answered_by = self.client.predict_with_version("serving_default", {"x": [0]}, version)
        return answered_by, outputs["y"].item()

    def failure(self, version=None):
        with pytest.raises(ServingError) as caught:
            self.answer(version)
        return caught.value.code.name

    def status(self, version):
        return http(self.rest, f"/v1/models/m/versions/{version}")[1]


@pytest.fixture
def start(tmp_path, adder):
    adder(tmp_path / "1")
    with ExitStack() as stack:
        yield lambda **options: Site(stack, tmp_path, **options)


@pytest.fixture
def hold(monkeypatch):
    """Calling it starts a request, and keeps it in the graph until `hold.release` is set."""
    entered, release, feed = threading.Event(), threading.Event(), LoadedModel.feed

    def held_feed(*arguments):
        if not entered.is_set():
            entered.set()
            release.wait(60)
        return feed(*arguments)

    with ThreadPoolExecutor() as pool:

        def begin(call):
            monkeypatch.setattr(LoadedModel, "feed", held_feed)
            future = pool.submit(call)
            assert entered.wait(60)
            return future

        begin.release = release
        yield begin
        release.set()


def test_swaps_and_broken_versions_fail_no_request(start, tmp_path, adder, eventually):
    site, stop = start(), threading.Event()
    damages = {
        3: lambda folder: shutil.rmtree(folder / "variables"),
        4: lambda folder: (folder / WEIGHTS).write_bytes(b"junk"),
        5: lambda folder: (folder / "saved_model.pb").write_bytes(b"junk"),
        6: lambda folder: (folder / WARMUP_FILE).write_bytes(b"junk" * 10),
    }

    def keep_asking(ask):
        answers = set()
        while not stop.wait(0.002):
            answers.add(ask())
        return answers

    with ThreadPoolExecutor() as pool:
        over_grpc = [pool.submit(keep_asking, site.answer) for _ in range(2)]
        over_rest = pool.submit(keep_asking, lambda: http(site.rest, PREDICT, {"inputs": [0]})[0])
        try:
            for number in range(2, 22 + len(damages)):
                draft = adder(tmp_path / "draft", 2.0 - number % 2)
                damages.get(number, id)(draft)
                draft.rename(tmp_path / str(number))
                eventually(lambda n=number: ("UNKNOWN" if n in damages else "AVAILABLE") in site.status(n))
        finally:
            stop.set()
    answers = set.union(*(future.result() for future in over_grpc))
    assert len(answers) > 1
    assert all(version not in damages and y == 2 - version % 2 for version, y in answers)
    assert over_rest.result() == {200}


def test_a_version_loads_once_its_copy_ends(start, tmp_path, adder, eventually):
    site = start()
    draft = adder(tmp_path / "draft", 2.0)
    (draft / "variables").rename(tmp_path / "late")
    draft.rename(tmp_path / "2")
    eventually(lambda: "incomplete" in site.status(2))
    (tmp_path / "late").rename(tmp_path / "2" / "variables")
    eventually(lambda: site.answer() == (2, 2.0))


def test_deleting_the_newest_version_goes_back(start, tmp_path, adder, eventually):
    adder(tmp_path / "2", 2.0)
    site = start()
    assert site.answer() == (2, 2.0)
    (tmp_path / "2").rename(tmp_path / "withdrawn")
    eventually(lambda: site.answer() == (1, 1.0))


@pytest.mark.parametrize(("options", "served"), [({}, {3}), ({"newest": 2}, {2, 3}), ({"pinned": [1, 2]}, {1, 2})])
def test_version_policies(start, tmp_path, adder, options, served):
    adder(tmp_path / "2")
    adder(tmp_path / "003")
    site = start(**options)
    assert site.answer()[0] == max(served)
    assert {site.answer(version)[0] for version in served} == served
    assert {site.failure(version) for version in {1, 2, 3} - served} == {"NOT_FOUND"}


def test_a_request_outlasts_the_swap_of_its_version(start, tmp_path, adder, hold, eventually):
    site = start(limits=Limits(workers=2))
    request = hold(site.answer)
    adder(tmp_path / "2", 2.0)
    eventually(lambda: "UNLOADING" in site.status(1))
    assert site.answer() == (2, 2.0)
    hold.release.set()
    assert request.result() == (1, 1.0)


def test_overload_is_refused_while_health_still_answers(start, hold):
    site = start(limits=Limits(workers=1, queue=0))
    request = hold(site.answer)
    assert site.failure() == "UNAVAILABLE"
    assert http(site.rest, PREDICT, {"inputs": [0]})[0] == 503
    assert HealthStub(site.channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING
    hold.release.set()
    assert request.result() == site.answer() == (1, 1.0)
    metrics = http(site.rest, METRICS_PATH)[1]
    assert ':tensorflow:serving:request_count{model_name="m",status="UNAVAILABLE"} 2.0' in metrics
    assert ':tensorflow:serving:request_count{model_name="m",status="OK"} 2.0' in metrics
    assert ":tensorflow:serving:runtime_latency_count" in metrics


def test_a_queued_request_does_not_wait_for_ever(start, hold):
    site = start(limits=Limits(workers=1, queue=1, wait_seconds=0.1))
    hold(site.answer)
    assert http(site.rest, PREDICT, {"inputs": [0]})[0] == 504
    hold.release.set()


@pytest.mark.parametrize("protocol", ["grpc", "rest"])
def test_stopping_lets_a_request_finish(start, hold, eventually, protocol):
    site = start()
    if protocol == "grpc":
        request, port, expected = hold(site.answer), site.server.port, (1, 1.0)
    else:
        request = hold(lambda: http(site.rest, PREDICT, {"inputs": [0]}))
        port, expected = site.server.rest_port, (200, '{"outputs": [1.0]}')

    def closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) != 0

    stopping = threading.Thread(target=site.server.__exit__)
    stopping.start()
    eventually(closed)
    hold.release.set()
    assert request.result() == expected
    stopping.join()


def test_size_limits(start):
    site = start(limits=Limits(message_bytes=2000, batch=4))
    assert site.client.predict("serving_default", {"x": np.zeros(4)})["y"].tolist() == [1] * 4
    with pytest.raises(UserError, match="5 rows; the limit is 4"):
        site.client.predict("serving_default", {"x": np.zeros(5)})
    with pytest.raises(ServingError, match="RESOURCE_EXHAUSTED"):
        site.client.predict("serving_default", {"x": np.ones((1, 600))})

    padded = b'{"inputs": [0]}' + b" " * 3000
    for body, headers in [(padded, None), (gzip.compress(padded), {"Content-Encoding": "gzip"})]:
        status, text = http(site.rest, PREDICT, body, headers)
        assert (status, "limit of 2000 bytes" in text) == (400, True)

    huge = {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": 1}, {"size": 10**12}]}, "float_val": [1]}
    with pytest.raises(grpc.RpcError, match="over the size limit"):
        PredictionServiceStub(site.channel).Predict(PredictRequest(model_spec={"name": "m"}, inputs={"x": huge}))


@pytest.mark.parametrize(
    "body",
    [
        b"[" * 100_000,
        b"\xff\xfe\xfd",
        b'{"inputs": {"user_id": ["\\ud800"], "query": [""]}}',
        b'{"signature_name": "\\ud800", "inputs": 1}',
        {"inputs": {"user_id": [{"b64": "!"}], "query": [""]}},
        {"inputs": {"user_id": [{"b64": 1}], "query": [""]}},
        {"inputs": {"user_id": [{}], "query": [""]}},
        {"inputs": {"user_id": ["a", ["b"]], "query": ["", ""]}},
        {"instances": [{"user_id": "", "query": ""}, 1]},
    ],
    ids=range(9),
)
def test_odd_json_is_the_callers_fault(shop_server, body):
    status, text = http(f"127.0.0.1:{shop_server.rest_port}", "/v1/models/shop:predict", body)
    assert (status, text[:9]) == (400, '{"error":')


def test_what_it_lacks_is_declined_clearly(shop_server):
    calls = [f"PredictionService/{name}" for name in ("Classify", "Regress", "MultiInference")]
    with grpc.insecure_channel(shop_server.address) as channel:
        for call in [*calls, "ModelService/HandleReloadConfigRequest"]:
            with pytest.raises(grpc.RpcError, match="does not support") as caught:
                channel.unary_unary(f"/tensorflow.serving.{call}")(b"")
            assert caught.value.code() is grpc.StatusCode.UNIMPLEMENTED
    rest = f"127.0.0.1:{shop_server.rest_port}"
    assert http(rest, "/v1/models/shop:classify", {})[0] == 501
    assert "has no labels" in http(rest, "/v1/models/shop/labels/stable:predict", {"inputs": 1})[1]


def test_it_does_not_start_without_a_port_or_a_model(start, tmp_path, shop_server):
    for ports in ({"port": shop_server.port}, {"rest_port": shop_server.rest_port}):
        with pytest.raises(UserError, match=r"Cannot listen on 127\.0\.0\.1"), Server(tmp_path, "m", **ports):
            pass
    with pytest.raises(UserError, match="has no version 7"):
        start(pinned=[7])
    (tmp_path / "1" / "saved_model.pb").unlink()
    with pytest.raises(UserError, match=r"saved_model\.pb"):
        start()
