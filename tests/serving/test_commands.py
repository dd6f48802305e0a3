import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tfrec.cli.main import app
from tfrec.errors import UserError
from tfrec.online.client import Client

from .conformance_target import http

TFREC = Path(sys.executable).with_name("tfrec")


def invoke(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def test_serve_answers_quietly_and_stops_on_sigterm(shop_version):
    command = [TFREC, "serve", shop_version.parents[2], "--port", "0", "--rest-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            address, rest = re.findall(r"127\.0\.0\.1:\d+", process.stdout.readline())
            with Client(address, "shop") as client:
                over_grpc = client.recommend("u1", "shoes").item_ids
                with pytest.raises(UserError):
                    client.recommend(k=101)
            _, text = http(rest, "/v1/models/shop:predict", {"instances": [{"user_id": "u1", "query": "shoes"}]})
        finally:
            process.send_signal(signal.SIGTERM)
        log = process.communicate(timeout=60)[1]
    assert json.loads(text)["predictions"][0]["item_id"] == over_grpc
    assert process.returncode == 0
    assert [line.split(" INFO ")[-1] for line in log.splitlines()] == [
        "Version 1 is available.",
        "Version 1 is unloaded.",
    ]


def test_verify_exits_by_its_verdict(shop_version, tmp_path):
    passed = invoke("verify", shop_version.parents[2])
    assert (passed.exit_code, passed.output[:3]) == (0, "OK:")
    (tmp_path / "1").mkdir()
    failed = invoke("verify", tmp_path / "1")
    assert (failed.exit_code, failed.output[:7]) == (1, "FAILED:")


def test_rollback(tmp_path, adder):
    adder(tmp_path / "1")
    adder(tmp_path / "2")
    assert invoke("rollback", tmp_path).output.startswith("Version 3 is a copy of version 1")


@pytest.mark.parametrize("command", ["serve", "verify", "rollback"])
def test_a_wrong_path_is_explained(command, tmp_path):
    with pytest.raises(UserError, match="is not a folder"):
        invoke(command, tmp_path / "absent")
    with pytest.raises(UserError, match="no numbered model version"):
        invoke(command, tmp_path)
    (tmp_path / "manifest.json").touch()
    with pytest.raises(UserError, match="no export yet"):
        invoke(command, tmp_path)


def test_the_commands_load_without_tensorflow():
    program = "import sys, tfrec.cli.main; print({'tensorflow', 'grpc'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
