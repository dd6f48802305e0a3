"""The time of an empty Python gRPC call on loopback, to a server in a process of its own."""

import argparse
import json
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path

import grpc
from latency import latency


def serve(parent: Connection) -> None:
    """Sends the port, then serves until the parent closes the pipe or dies."""
    server = grpc.server(ThreadPoolExecutor(4))
    methods = {"Call": grpc.unary_unary_rpc_method_handler(lambda request, context: b"")}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Empty", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    parent.send(port)
    parent.poll(None)
    server.stop(None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, nargs="?", help="unused: every peer's script takes it")
    parser.add_argument("--calls", type=int, default=2000)
    arguments = parser.parse_args()

    processes = multiprocessing.get_context("spawn")
    ours, theirs = processes.Pipe()
    processes.Process(target=serve, args=(theirs,)).start()
    theirs.close()
    with ours, grpc.insecure_channel(f"127.0.0.1:{ours.recv()}", [("grpc.enable_http_proxy", 0)]) as channel:
        print(json.dumps(latency(channel.unary_unary("/Empty/Call"), [b""], arguments.calls)))


if __name__ == "__main__":
    main()
