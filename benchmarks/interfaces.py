"""What a user waits for, through each interface, on exported runs.

    python benchmarks/interfaces.py RUN...

Requests are those of the run's own test split. Clients and server share the machine. The run is left as it was, but
for its embedded store.
"""

import argparse
import http.client
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import Run, print_table
from large_log import measure
from peers.latency import latency

import tfrec
from tfrec.data.log import TEST
from tfrec.data.prepared import Prepared
from tfrec.data.requests import sample_requests
from tfrec.export.versions import latest
from tfrec.export.warmup import read_warmup

CALLS, CLIENTS, BATCH_REQUESTS = 200, 4, 2000
TFREC = Path(sys.executable).with_name("tfrec")


def logged_requests(run: Run) -> list[tuple[str, str]]:
    log = Prepared(run.part("prepared", run.config()), run.config()).log
    rows = sample_requests(log, TEST, BATCH_REQUESTS, 0).rows
    users, queries = (
        table["id"].fill_null("")[log.column(role)[rows]]
        for table, role in ((log.users, "user"), (log.queries, "query"))
    )
    return list(zip(users, queries, strict=True))


def timed(call: Callable[[Any], object], requests: Sequence[Any], *, crowd: bool = False) -> str:
    figures = latency(call, requests, CALLS)
    text = f"{figures['p50_ms']:.1f} / {figures['p99_ms']:.1f} ms"
    if crowd:
        start = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(call, (requests[at % len(requests)] for at in range(2 * CALLS))))
        text += f"; {2 * CALLS / (time.perf_counter() - start):.0f}/s with {CLIENTS} clients"
    return text


def post(address: str, path: str, body: Callable[[Any], dict], request: Any) -> None:
    connection = http.client.HTTPConnection(address)
    connection.request("POST", path, json.dumps(body(request)), {"Content-Type": "application/json"})
    response = connection.getresponse()
    if response.status != 200 or not response.read():
        raise RuntimeError(f"{path} answered {response.status}.")
    connection.close()


def signatures(client: tfrec.Client, version: Path, requests: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Each on its warm-up request, with logged users and queries, and 100 retrieved candidates where it takes some."""
    found = client.predict("retrieve", {"user_id": [requests[0][0]], "query": [requests[0][1]]})["item_id"][:, :100]
    for record in read_warmup(version):
        inputs = {name: values[:1] for name, values in record.inputs.items()}
        if record.signature.startswith(("rank", "prerank")):
            listed = [
                name
                for name, values in inputs.items()
                if name == "item_id" or values.shape[1:2] == inputs["item_id"].shape[1:]
            ]
            inputs |= {
                name: inputs[name][:, :1].repeat(found.shape[1], axis=1)
                for name in listed
                if name not in ("weights", "exponents")
            }
            inputs["item_id"] = found
        asked = [
            inputs | {name: [value] for name, value in zip(("user_id", "query"), each, strict=True) if name in inputs}
            for each in requests[:CALLS]
        ]
        yield (
            f"gRPC `{record.signature}`",
            timed(partial(client.predict, record.signature), asked, crowd=record.signature == "serving_default"),
        )


def served(run: Run, requests: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    config, start = run.config(), time.perf_counter()
    with subprocess.Popen(
        [TFREC, "serve", run.path, "--port", "0", "--rest-port", "0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            words = server.stdout.readline().split()
            yield "`tfrec serve` starts", f"{time.perf_counter() - start:.1f} s"
            rest = words[7].split("/")[2]
            with tfrec.Client(words[4].rstrip(","), config.name) as client:
                yield from signatures(client, latest(run.serving_base(config)), requests)
            plain = partial(
                post,
                rest,
                f"/v1/models/{config.name}:predict",
                lambda each: {"instances": [{"user_id": each[0], "query": each[1]}]},
            )
            yield "REST `serving_default`", timed(plain, requests, crowd=True)
            live = partial(post, rest, "/live/recommend", lambda each: {"user": each[0], "query": each[1]})
            yield "HTTP `/live/recommend`", timed(live, requests, crowd=True)
            status = Path(f"/proc/{server.pid}/status").read_text().splitlines()
            yield (
                "The server's peak memory",
                f"{next(int(line.split()[1]) for line in status if line.startswith('VmHWM')) / 1e6:.1f} GB",
            )
        finally:
            server.terminate()


def commands(run: Run, requests: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, lines in zip(
            ("users", "queries"), zip(*np.resize(requests, (BATCH_REQUESTS, 2)), strict=True), strict=True
        ):
            (folder / file).write_text("\n".join(lines), encoding="utf-8")
        batch = ["--users", folder / "users"] + (
            ["--queries", folder / "queries"] if all(query for _, query in requests) else []
        )
        for title, arguments in {
            "--help": ["--help"],
            "check": ["check", run.path / "config.yaml"],
            "recommend": ["recommend", run.path, "--user", requests[0][0]],
            f"recommend` for {BATCH_REQUESTS:,} `--users": [
                "recommend",
                run.path,
                *batch,
                "--out",
                folder / "top.parquet",
            ],
            "predict": ["predict", run.path, "--out", folder / "p.parquet"],
            "export": ["export", run.path, "--to", folder / "base"],
            "verify": ["verify", folder / "base"],
        }.items():
            figures = measure(*arguments, quiet=True)
            yield f"`tfrec {title}`", f"{figures['seconds']:.1f} s, {figures['peak resident GB']:.1f} GB"


def column(path: Path) -> dict[str, str]:
    run = Run(path)
    requests = logged_requests(run)
    with tfrec.Recommender(path) as recommender:
        figures = {"`Recommender.recommend`": timed(lambda each: recommender.recommend(*each), requests, crowd=True)}
    return dict(served(run, requests)) | figures | dict(commands(run, requests))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="+")
    runs = parser.parse_args().runs
    columns = [column(path) for path in runs]
    print_table(
        ["p50 / p99", *map(str, runs)], ([name, *(each.get(name, "") for each in columns)] for name in columns[0])
    )
