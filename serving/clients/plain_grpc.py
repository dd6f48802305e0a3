"""Asks for one user's top ten with the stock gRPC stubs, as a client in any language would.

Usage: python plain_grpc.py [HOST:PORT] [MODEL]
"""

import sys

import grpc
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub


def main(address: str = "127.0.0.1:8500", model: str = "tfrec") -> None:
    request = PredictRequest(
        model_spec={"name": model, "signature_name": "serving_default"},
        inputs={"user_id": tf.make_tensor_proto(["u1"]), "query": tf.make_tensor_proto(["red shoes"])},
    )
    with grpc.insecure_channel(address) as channel:
        outputs = PredictionServiceStub(channel).Predict(request, timeout=10).outputs
    items, scores, count = (tf.make_ndarray(outputs[name])[0] for name in ("item_id", "score", "count"))
    for item, score in zip(items[:count], scores[:count], strict=True):
        print(f"{item.decode()}\t{score:.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
