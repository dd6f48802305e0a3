"""The server that the conformance tests call: the embedded one, unless the environment names another.

TFREC_TEST_GRPC and TFREC_TEST_REST are the `host:port` addresses of a server that holds the conformance model as `m`.
TFREC_TEST_BASE_PATH is that model's base path, for the one test that adds versions.
"""

import json
import os
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from tfrec.online.server import Server

from . import models

EXTERNAL = "TFREC_TEST_GRPC" in os.environ


@dataclass
class Target:
    grpc: str
    rest: str
    base: Path | None


@contextmanager
def conformance_target(scratch):
    if EXTERNAL:
        base = os.environ.get("TFREC_TEST_BASE_PATH")
        yield Target(os.environ["TFREC_TEST_GRPC"], os.environ["TFREC_TEST_REST"], base and Path(base))
        return
    models.save_conformance(scratch / "1")
    with Server(scratch, "m", rest_port=0, poll_seconds=0.05) as server:
        yield Target(server.address, f"127.0.0.1:{server.rest_port}", scratch)


def http(address, path, body=None, headers=None):
    """GET, or POST if there is a body. Returns the status and the text."""
    with closing(HTTPConnection(address, timeout=30)) as connection:
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, payload, headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()
