"""One request through the million-item export: in process, and over gRPC from `tfrec serve` in a process of its own."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import grpc
from latency import latency
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from tfrec.export.session import LoadedModel
from tfrec.export.tensors import write_protos
from tfrec.export.versions import latest

CALLS, TURNS = 200, 5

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
            # Taking turns keeps a change in the machine's speed out of the difference.
            turns = [
                (
                    latency(lambda inputs: model.feed("serving_default", inputs), tensors, CALLS),
                    latency(stub.Predict, requests, CALLS),
                )
                for _ in range(TURNS)
            ]
        finally:
            server.terminate()
    here, remote = (sorted(side, key=lambda each: each["p50_ms"])[TURNS // 2] for side in zip(*turns, strict=True))
    print(json.dumps({"in_process": here, "grpc": remote}))
