"""An empty Python gRPC call on loopback, to a server in a process of its own."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection

import grpc
from latency import Side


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


@contextmanager
def empty_call() -> Iterator[Side]:
    processes = multiprocessing.get_context("spawn")
    ours, theirs = processes.Pipe()
    processes.Process(target=serve, args=(theirs,)).start()
    theirs.close()
    with ours, grpc.insecure_channel(f"127.0.0.1:{ours.recv()}", [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel.unary_unary("/Empty/Call"), [b""]
