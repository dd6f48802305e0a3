"""Measures `tfrec serve`: its cost over an in-process call, then failures and memory while versions change.

    python benchmarks/version_swaps.py [--swaps 20] [--items 100000] [--clients 4]

Exits 1 if any request fails. Memory is read from the server's metrics, which have it on Linux only.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from tfrec.quiet import import_tensorflow

import_tensorflow()

import tensorflow as tf  # noqa: E402

from tfrec.export.publish import publish  # noqa: E402
from tfrec.export.session import LoadedModel  # noqa: E402
from tfrec.export.versions import versions  # noqa: E402
from tfrec.online.client import Client  # noqa: E402
from tfrec.online.metrics import METRICS_PATH  # noqa: E402

REQUEST = {"user_id": ["u1"], "query": ["red shoes"]}
WEIGHTS = "variables/variables.data-00000-of-00001"


def save_model(path: Path, items: int) -> None:
    """A 64-wide table of `items` rows. A request scores 1,000 of them and gets ten, as from `serving_default`."""
    module = tf.Module()
    module.table = tf.Variable(tf.random.normal([items, 64]))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)] * 2)
    def top_ten(user_id: tf.Tensor, query: tf.Tensor) -> dict[str, tf.Tensor]:
        vectors = tf.gather(module.table, tf.strings.to_hash_bucket_fast(user_id + query, items))
        score, rows = tf.math.top_k(tf.matmul(vectors, tf.gather(module.table, tf.range(1000)), transpose_b=True), 10)
        count = tf.fill(tf.shape(query), 10)
        return {"item_id": tf.strings.as_string(rows), "score": score, "p_click": tf.sigmoid(score), "count": count}

    tf.saved_model.save(module, str(path), top_ten)


@contextmanager
def serving(base: Path) -> Iterator[tuple[str, str]]:
    """Runs the command in a process of its own, and yields its gRPC and REST addresses."""
    command = [str(Path(sys.executable).with_name("tfrec")), "serve", str(base), "--port", "0", "--rest-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            grpc_address, rest_address = re.findall(r"127\.0\.0\.1:\d+", process.stdout.readline())
            yield grpc_address, rest_address
        finally:
            process.terminate()


def http(connection: HTTPConnection, path: str, body: object = None) -> str:
    connection.request("POST" if body else "GET", path, json.dumps(body).encode() if body else None)
    response = connection.getresponse()
    text = response.read().decode()
    if response.status != 200:
        raise RuntimeError(f"HTTP {response.status}: {text}")
    return text


def caller(protocol: str, address: str) -> Callable[[], object]:
    if protocol == "gRPC":
        return partial(Client(address, "m").predict, "serving_default", REQUEST)
    return partial(http, HTTPConnection(address, timeout=10), "/v1/models/m:predict", {"inputs": REQUEST})


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def describe(times: list[float]) -> str:
    return f"median {statistics.median(times):.2f} ms, p99 {statistics.quantiles(times, n=100)[-1]:.2f} ms"


def await_state(rest: HTTPConnection, version: int, state: str) -> None:
    for _ in range(1200):
        statuses = json.loads(http(rest, "/v1/models/m"))["model_version_status"]
        if any(status["version"] == str(version) and status["state"] == state for status in statuses):
            return
        time.sleep(0.05)
    raise TimeoutError(f"Version {version} never reached {state}.")


def resident_mb(rest: HTTPConnection) -> int:
    found = re.search(r"^process_resident_memory_bytes (\S+)", http(rest, METRICS_PATH), re.MULTILINE)
    return round(float(found[1]) / 1e6) if found else 0


def add_broken(base: Path, damage: Callable[[Path], object]) -> int:
    newest = versions(base)[-1]
    copy = shutil.copytree(base / str(min(versions(base))), base / "broken")
    damage(copy)
    return int(copy.rename(base / str(newest + 1)).name)


def swap_versions(base: Path, rest: HTTPConnection, swaps: int, publish_next: Callable[[], Path]) -> list[int]:
    """Returns the server's memory after each swap. Halfway, a half-written version and a corrupt one appear."""
    memory, previous = [], 1
    for swap in range(swaps):
        if swap == swaps // 2:
            await_state(rest, add_broken(base, lambda copy: shutil.rmtree(copy / "variables")), "END")
            await_state(rest, add_broken(base, lambda copy: (copy / WEIGHTS).write_bytes(b"corrupt")), "END")
        current = int(publish_next().name)
        await_state(rest, current, "AVAILABLE")
        await_state(rest, previous, "END")
        previous = current
        memory.append(resident_mb(rest))
    return memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--swaps", type=int, default=20)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--clients", type=int, default=4, help="half over gRPC, half over REST")
    arguments = parser.parse_args()
    failures: list[str] = []
    times: list[float] = []
    stop = threading.Event()

    def load(call: Callable[[], object]) -> None:
        while not stop.wait(0.01):
            try:
                times.append(milliseconds(call))
            except Exception as error:
                failures.append(repr(error))

    with tempfile.TemporaryDirectory() as folder:
        base = Path(folder, "m")
        write = partial(save_model, items=arguments.items)
        publish_next = partial(publish, write, base, [("serving_default", REQUEST)], keep=3)
        with LoadedModel(publish_next()) as model, serving(base) as (grpc_address, rest_address):
            protocols = [("gRPC", grpc_address), ("REST", rest_address)]
            calls = {"In process": partial(model.run, "serving_default", REQUEST)}
            for label, call in (calls | {name: caller(name, address) for name, address in protocols}).items():
                print(f"{label}: {describe([milliseconds(call) for _ in range(2200)][200:])}", flush=True)
            threads = [
                threading.Thread(target=load, args=[caller(*protocols[n % 2])]) for n in range(arguments.clients)
            ]
            for thread in threads:
                thread.start()
            try:
                memory = swap_versions(base, HTTPConnection(rest_address, timeout=10), arguments.swaps, publish_next)
            finally:
                stop.set()
                for thread in threads:
                    thread.join()
    print(f"During {arguments.swaps} swaps: {len(times)} answered ({describe(times)}), {len(failures)} failed")
    print(f"Server memory after each swap, MB: {' '.join(map(str, memory))}")
    if failures:
        sys.exit(f"Failures: {Counter(failures).most_common(5)}")


if __name__ == "__main__":
    main()
