"""Asks for one user's top ten with tfrec's client. Usage: python typed_client.py [HOST:PORT] [MODEL]"""

import sys

from tfrec.online.client import Client
from tfrec.online.results import Recommendations


def main(address: str = "127.0.0.1:8500", model: str = "tfrec") -> None:
    with Client(address, model, timeout=10) as client:
        outputs = client.predict("serving_default", {"user_id": ["u1"], "query": ["red shoes"]})
    top = Recommendations.from_outputs(outputs)
    for item, score in zip(top.item_ids, top.scores, strict=True):
        print(f"{item}\t{score:.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
