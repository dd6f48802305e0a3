"""The feature store's speed, on a small and a large catalogue.

    python benchmarks/store.py [--url redis://127.0.0.1:6379] [--items 10000 1000000]

Each log is synthetic and fills all 14 statistics: pages of 10 items, skewed popularity and 15% clicks. The store is
loaded with it, and then records more of the same. Times include converting the caller's dicts, and the flush to disk.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from live_replay import scratch_store

from tfrec.online.store import FeatureStore

CONFIG = """
events:
  {path: events.parquet, item: item, user: user, time: time, query: query, request: request,
   features: {device: category}}
items: {path: items.parquet, category: category, brand: brand, shop: shop, form: form, price: price}
users: {path: users.parquet, features: {gender: category, age: category}}
tasks: {click: {column: click}, cart: {column: cart, given: click}, buy: {column: buy, given: click}}
"""
USERS, QUERIES, PAGE, BATCH, BATCHES = 20_000, 5000, 10, 1000, 30


def write_log(folder: Path, items: int, logged: int, later: int) -> pl.DataFrame:
    """Writes the tables with `logged` events, and returns the events that follow."""
    random = np.random.default_rng(0)

    def ids(kinds: int, count: int, skew: float = 1, repeat: int = 1) -> pl.Series:
        return pl.Series((kinds * random.random(count // repeat) ** skew).astype(np.int64).repeat(repeat)).cast(
            pl.String
        )

    size = logged + later
    request, chance = np.arange(size) // PAGE, random.random(size)
    events = pl.DataFrame(
        {
            "user": ids(USERS, size, 2, PAGE),
            "query": ids(QUERIES, size, 3, PAGE),
            "device": ids(3, size, 1, PAGE),
            "item": ids(items, size, 3),
            "request": request,
            "time": 1_700_000_000_000 + request * 10_000,
            **{
                task: (chance < rate).astype(np.int8)
                for task, rate in {"click": 0.15, "cart": 0.04, "buy": 0.02}.items()
            },
        }
    )
    events[:logged].write_parquet(folder / "events.parquet")
    kinds = {"category": 300, "brand": 2000, "shop": items // 20, "form": 3, "price": 100}
    attributes = {name: ids(count, items) for name, count in kinds.items()}
    pl.DataFrame({"item": np.arange(items), **attributes}).write_parquet(folder / "items.parquet")
    profiles = {"user": np.arange(USERS), "gender": ids(2, USERS), "age": ids(6, USERS)}
    pl.DataFrame(profiles).write_parquet(folder / "users.parquet")
    (folder / "config.yaml").write_text(CONFIG)
    return events[logged:]


def milliseconds(call: Callable[[Any], object], arguments: Sequence[Any]) -> tuple[np.ndarray, float]:
    """Each call's time on the clock, and this process's mean CPU time."""
    times, started = [], time.process_time()
    for argument in arguments:
        start = time.perf_counter()
        call(argument)
        times.append(time.perf_counter() - start)
    return np.array(times) * 1000, (time.process_time() - started) * 1000 / len(times)


def measure(store: FeatureStore, events: list[dict[str, Any]]) -> list[str]:
    def read(request: tuple[dict[str, Any], list[str]]) -> None:
        event, candidates = request
        store.read_items(store.read_request(event["user"], event["query"], event["device"]), candidates)

    def spread(times: np.ndarray, cpu: float) -> str:
        return f"{np.median(times):.1f} / {np.percentile(times, 99):.1f} (CPU {cpu:.1f})"

    loading, _ = milliseconds(lambda _: store.load(), [None])
    batches, cpu = milliseconds(store.record, [events[at : at + BATCH] for at in range(0, BATCH * BATCHES, BATCH)])
    singles = milliseconds(store.record, events[BATCH * BATCHES :])
    random, shown = np.random.default_rng(0), sorted({event["item"] for event in events})
    requests = [(event, random.choice(shown, 1000, replace=False).tolist()) for event in events[:: PAGE * 10]]
    rate = f"{BATCH * 1000 / batches.mean():,.0f} (CPU {BATCH * 1000 / cpu:,.0f})"
    return [f"{loading[0] / 1000:.1f}", rate, spread(*singles), spread(*milliseconds(read, requests))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", help="also measure this Redis, under a temporary name")
    parser.add_argument("--items", type=int, nargs="+", default=[10_000, 1_000_000])
    parser.add_argument("--events", type=int, default=500_000)
    options = parser.parse_args()
    print("| Items | Store | Load, s | Events/s in batches | One event, ms: median / p99 | A user and 1,000 items |")
    print("|---" * 6 + "|")
    for items in options.items:
        with tempfile.TemporaryDirectory() as folder:
            events = write_log(Path(folder), items, options.events, BATCH * BATCHES + 200).to_dicts()
            for url in dict.fromkeys([None, options.url]):
                with scratch_store(Path(folder, "config.yaml"), url) as store:
                    cells = [f"{items:,}", "Redis" if url else "embedded", *measure(store, events)]
                print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
