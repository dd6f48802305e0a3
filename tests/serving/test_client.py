import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import grpc
import numpy as np
import pytest
from tensorflow_serving.apis.prediction_service_pb2_grpc import add_PredictionServiceServicer_to_server

from tfrec.errors import UserError
from tfrec.online.client import Client, Tls
from tfrec.online.grpc_api import GrpcApi
from tfrec.online.requests import recommend_inputs
from tfrec.online.results import Recommendations
from tfrec.online.server import Server
from tfrec.online.status import ServingError

from . import models


@pytest.fixture(scope="module")
def client(shop_server):
    with Client(shop_server.address, "shop") as client:
        yield client


def test_recommendations_are_trimmed_and_typed(client):
    everything = client.recommend("u1", "red shoes", k=100)
    assert sorted(everything.item_ids) == sorted(models.ITEMS)
    assert everything.scores == sorted(everything.scores, reverse=True)
    assert everything.probabilities["click"] == pytest.approx(1 / (1 + np.exp(-np.array(everything.scores))), abs=1e-6)
    assert (everything.version, everything.relaxed) == (1, False)

    narrowed = client.recommend("u1", "red shoes", k=2, exclude=everything.item_ids[:1], weights=[2])
    assert narrowed.item_ids == everything.item_ids[1:3]
    assert narrowed.scores == pytest.approx([2 * score for score in everything.scores[1:3]])
    assert client.recommend(exclude=models.ITEMS).item_ids == []


def test_retrieve(client):
    candidates = client.retrieve(query="nothing has this")
    assert (len(candidates.item_ids), candidates.probabilities, candidates.relaxed) == (12, {}, True)
    assert client.retrieve(query="nothing has this", k=3).item_ids == candidates.item_ids[:3]


def test_a_batch_gets_defaults_for_every_row(client):
    outputs = client.predict("recommend", models.SHOP_REQUEST)
    assert Recommendations.from_outputs(outputs, row=1).item_ids == client.recommend("", "手机").item_ids


def test_python_values_become_signature_inputs():
    an_hour_east = timezone(timedelta(hours=1))
    inputs = recommend_inputs(
        time=datetime(1970, 1, 1, 1, 0, 2, tzinfo=an_hour_east),
        scene={"tab": "home"},
        exclude_seen=False,
        category="shoes",
        brand=(),
        min_price=0,
        max_price=None,
    )
    assert inputs == {
        "user_id": [""],
        "query": [""],
        "k": [10],
        "time": [2000],
        "scene_tab": ["home"],
        "exclude_seen": [-1],
        "category": [["shoes"]],
        "min_price": [0],
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 101}, "request: k must be at most 100$"),
        ({"k": 0}, "at least 1"),
        ({"brand": "acme"}, "Unknown input brand"),
    ],
)
def test_a_wrong_request_is_a_user_error(client, arguments, message):
    with pytest.raises(UserError, match=message):
        client.recommend(**arguments)


def test_failures_name_the_server_and_keep_their_code(client):
    with pytest.raises(ServingError, match=r"Specific\(shop, 9\)") as caught:
        client.recommend(version=9)
    assert caught.value.code is grpc.StatusCode.NOT_FOUND
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with Client(address, "shop", timeout=0.1) as waiting, pytest.raises(ServingError, match=f"{address}.*0.1 s"):
            waiting.recommend()


def test_it_follows_a_change_of_signatures(tmp_path, adder, shop_version, eventually):
    adder(tmp_path / "1")
    with Server(tmp_path, "m", poll_seconds=0.02) as server, Client(server.address, "m") as client:
        with pytest.raises(UserError, match="no signature 'recommend'"):
            client.recommend()
        shutil.copytree(shop_version, tmp_path / "new").rename(tmp_path / "2")
        eventually(lambda: "recommend" in client.signatures())
        assert client.recommend().version == 2


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_mutual_tls(tmp_path, shop_server):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    credentials = grpc.ssl_server_credentials(
        [(key.read_bytes(), certificate.read_bytes())], certificate.read_bytes(), require_client_auth=True
    )
    server = grpc.server(ThreadPoolExecutor(2))
    add_PredictionServiceServicer_to_server(GrpcApi(shop_server._service), server)
    address = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', credentials)}"
    server.start()
    try:
        with Client(address, "shop", tls=Tls(certificate, certificate, key)) as client:
            assert len(client.recommend().item_ids) == 10
        for tls in (None, Tls(), Tls(ca=certificate)):
            with Client(address, "shop", tls=tls) as client, pytest.raises(ServingError, match="UNAVAILABLE"):
                client.recommend()
    finally:
        server.stop(0).wait()
