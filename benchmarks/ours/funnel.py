"""One request among a million items: the stock funnel, and the export in process and from `tfrec serve` over gRPC."""

import argparse
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import grpc
from empty_grpc import empty_call
from latency import in_turns
from stock_funnel import stock_funnel
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from tfrec.export.session import LoadedModel
from tfrec.export.tensors import write_protos
from tfrec.export.versions import latest

CALLS, TURNS = 50, 30

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    work = parser.parse_args().work
    base = work / "million/run/serving/large"
    command = [Path(sys.executable).with_name("tfrec"), "serve", base, "--port", "0", "--rest-port", "0"]
    with LoadedModel(latest(base)) as model, subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            stub = PredictionServiceStub(grpc.insecure_channel(server.stdout.readline().split()[4].rstrip(",")))
            users = json.loads((work / "users.json").read_text())
            tensors = [model.inputs["serving_default"].complete({"user_id": [user]}) for user in users]
            requests = [PredictRequest(model_spec={"name": "large"}) for _ in users]
            for request, inputs in zip(requests, tensors, strict=True):
                write_protos(inputs, request.inputs)
            with empty_call() as empty:
                sides = {"stock": stock_funnel(work), "in_process": (partial(model.feed, "serving_default"), tensors)}
                print(json.dumps(in_turns(sides | {"grpc": (stub.Predict, requests), "empty": empty}, CALLS, TURNS)))
        finally:
            server.terminate()
