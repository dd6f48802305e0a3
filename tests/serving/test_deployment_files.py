"""The files in `serving/`. The clients run; the rest is parsed and checked for agreement, with no Docker."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from importlib.metadata import version

import pytest
import yaml
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, wrappers_pb2
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from tfrec.online.client import Client

from .conformance_target import http

# tensorflow-serving-api ships neither of these messages, so the fields in use are declared here.
UNSHIPPED = """
name: "unshipped.proto" syntax: "proto3" dependency: "google/protobuf/wrappers.proto"
message_type { name: "Batching"
  field { number: 1 name: "max_batch_size" type_name: "google.protobuf.Int64Value" }
  field { number: 2 name: "batch_timeout_micros" type_name: "google.protobuf.Int64Value" }
  field { number: 3 name: "max_enqueued_batches" type_name: "google.protobuf.Int64Value" }
  field { number: 4 name: "num_batch_threads" type_name: "google.protobuf.Int64Value" }
  field { number: 7 name: "pad_variable_length_inputs" type: TYPE_BOOL } }
message_type { name: "Prometheus"
  field { number: 1 name: "enable" type: TYPE_BOOL }
  field { number: 2 name: "path" type: TYPE_STRING } }
message_type { name: "Monitoring" field { number: 1 name: "prometheus_config" type_name: "Prometheus" } }
"""


def parse_unshipped(path, message):
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(wrappers_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(text_format.Parse(UNSHIPPED, descriptor_pb2.FileDescriptorProto()))
    return text_format.Parse(path.read_text(), message_factory.GetMessageClass(pool.FindMessageTypeByName(message))())


@pytest.fixture(scope="module")
def top_ten(shop_server):
    with Client(shop_server.address, "shop") as client:
        return client.recommend("u1", "red shoes").item_ids


@pytest.fixture(scope="module")
def pod(examples):
    deployment, _ = yaml.safe_load_all((examples / "kubernetes.yaml").read_text())
    return deployment["spec"]["template"]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_curl_example(examples, shop_server, top_ten):
    output = subprocess.check_output([examples / "clients" / "curl.sh", f"127.0.0.1:{shop_server.rest_port}", "shop"])
    assert json.loads(output)["predictions"][0]["item_id"] == top_ten


@pytest.mark.parametrize("script", ["plain_grpc.py", "typed_client.py"])
def test_the_grpc_examples(examples, shop_server, top_ten, script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script, shop_server.address, "shop"])
    runpy.run_path(str(examples / "clients" / script), run_name="__main__")
    assert [line.split("\t")[0] for line in capsys.readouterr().out.splitlines()] == top_ten


def test_the_three_deployments_start_the_same_server(examples, pod):
    [container] = pod["spec"]["containers"]
    [composed] = yaml.safe_load((examples / "compose.yaml").read_text())["services"].values()
    dockerfile = dict(re.findall(r"^([A-Z]+) (.*)", (examples / "Dockerfile").read_text(), re.MULTILINE))
    assert container["image"] == composed["image"] == dockerfile["FROM"]
    assert container["image"].split(":")[1].split(".")[:2] == version("tensorflow").split(".")[:2]
    command = container["command"] + container["args"]
    assert command == composed["entrypoint"] + composed["command"] == json.loads(dockerfile["ENTRYPOINT"])
    files = re.findall(r"=/(config/\S+)", " ".join(command))
    assert files and all((examples / file).is_file() for file in files)


def test_the_model_config_names_what_is_mounted_and_probed(examples, pod):
    config = text_format.Parse((examples / "config" / "models.pbtxt").read_text(), ModelServerConfig())
    [model], [container] = config.model_config_list.config, pod["spec"]["containers"]
    assert model.model_platform == "tensorflow"
    assert not model.version_labels  # A label in the start-up config stops the server.
    assert model.base_path in [mount["mountPath"] for mount in container["volumeMounts"]]
    assert container["readinessProbe"]["httpGet"]["path"] == f"/v1/models/{model.name}/metadata"


def test_both_servers_have_metrics_where_prometheus_looks(examples, pod, shop_server):
    prometheus = parse_unshipped(examples / "config" / "monitoring.pbtxt", "Monitoring").prometheus_config
    assert prometheus.enable
    assert prometheus.path == pod["metadata"]["annotations"]["prometheus.io/path"]
    assert http(f"127.0.0.1:{shop_server.rest_port}", prometheus.path)[0] == 200


def test_batching_pads_requests_of_different_lengths(examples):
    batching = parse_unshipped(examples / "config" / "batching.pbtxt", "Batching")
    assert batching.pad_variable_length_inputs
