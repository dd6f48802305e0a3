"""Trains a prepared run with every task of a cluster on this machine, and restarts what the strategy needs restarted.

    python training/local_cluster.py RUN --workers 2               # multi-worker, synchronous
    python training/local_cluster.py RUN --workers 2 --servers 1   # parameter servers

TensorFlow's tasks listen on all interfaces, without authentication. On a shared network, run this inside a network
namespace that has only loopback: unshare -rn sh -c 'ip link set lo up && python training/local_cluster.py ...'
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path


def start(run: Path, cluster: dict[str, list[str]], job: str, index: int) -> subprocess.Popen:
    config = json.dumps({"cluster": cluster, "task": {"type": job, "index": index}})
    command = [Path(sys.executable).with_name("tfrec"), "train", run]
    process = subprocess.Popen(command, env=os.environ | {"TF_CONFIG": config})
    print(f"{job} {index} is process {process.pid}", flush=True)
    return process


def attempt(run: Path, cluster: dict[str, list[str]]) -> int:
    """The exit status. Parameter servers outlive a lost worker; any other loss ends the whole group."""
    tasks = {(job, index): start(run, cluster, job, index) for job in cluster for index in range(len(cluster[job]))}
    chief = tasks.get(("chief", 0)) or tasks["worker", 0]
    try:
        while chief.poll() is None:
            for (job, index), process in tasks.items():
                if process.poll() and job == "worker" and "ps" in cluster:
                    tasks[job, index] = start(run, cluster, job, index)
                elif process.poll():
                    return process.returncode
            time.sleep(0.2)
        return chief.returncode
    finally:
        for process in tasks.values():
            process.kill()
            process.wait()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--servers", type=int, default=0)
    parser.add_argument("--first-port", type=int, default=23450)
    parser.add_argument("--restarts", type=int, default=3)
    options = parser.parse_args()
    sizes = {"worker": options.workers} | ({"chief": 1, "ps": options.servers} if options.servers else {})
    ports = itertools.count(options.first_port)
    cluster = {job: [f"127.0.0.1:{next(ports)}" for _ in range(size)] for job, size in sizes.items()}
    for _ in range(options.restarts + 1):
        # Status 2 is a mistake in the run, which a restart would repeat.
        if (status := attempt(options.run, cluster)) in (0, 2):
            break
    return status


if __name__ == "__main__":
    sys.exit(main())
