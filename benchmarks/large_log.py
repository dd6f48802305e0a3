"""Writes a large simulated log, and measures preparing it, training each stage for an epoch, exporting and serving.

python benchmarks/large_log.py --events 30000000 --out FOLDER
"""

import argparse
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

STEPS = ["prepare", "train", "export"]
SILENT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
DAYS, SHOWN = 30, 5
START, DAY = 1_767_225_600_000, 86_400_000
EVENTS_PER_USER, EVENTS_PER_ITEM, ITEMS_PER_CATEGORY = 6, 15, 1000
STYLES = 8
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
CONFIG = """\
name: large
events:
  path: events
  item: item_id
  user: user_id
  time: time
  query: query
  request: request_id
  position: position
  features: {device: category}
items: {path: items.parquet, title: title, category: category, brand: brand, shop: shop, price: price}
users: {path: users.parquet, features: {gender: category, age: number}}
tasks:
  click: {column: click}
  cart: {column: cart, given: click}
  buy: {column: buy, given: click, known_at: bought_at}
retrieval: {epochs: 1}
ranker: {epochs: 1}
export: {fit_newest: false}
"""


def _words(numbers: np.ndarray) -> pl.Series:
    syllables, base = pl.Series(SYLLABLES), len(SYLLABLES)
    return syllables[numbers % base] + syllables[numbers // base % base] + syllables[numbers // base**2 % base]


def _ids(prefix: str, numbers: np.ndarray) -> pl.Series:
    return prefix + pl.Series(numbers).cast(pl.String)


def _skewed(rng: np.random.Generator, count: int, size: int | tuple[int, int]) -> np.ndarray:
    """Numbers below `count`, the low ones far more often."""
    return (count * rng.random(size) ** 2).astype(np.int64)


def write_log(folder: Path, events: int, seed: int = 0, items: int | None = None) -> Path:
    """Returns the config's path. Clicks depend on an item's quality, the user's style, the query and the position."""
    rng = np.random.default_rng(seed)
    users, items = max(events // EVENTS_PER_USER, 10), items or max(events // EVENTS_PER_ITEM, 100)
    categories = max(items // ITEMS_PER_CATEGORY, 10)
    (folder / "events").mkdir(parents=True, exist_ok=True)

    category, style, quality = np.arange(items) % categories, rng.integers(STYLES, size=items), rng.normal(size=items)
    brand = _skewed(rng, items // 100, items)
    title = _words(STYLES + categories + brand) + " " + _words(style) + " " + _words(STYLES + category)
    pl.DataFrame(
        {
            "item_id": _ids("i", np.arange(items)),
            "title": title,
            "category": _ids("c", category),
            "brand": _ids("b", brand),
            "shop": _ids("s", _skewed(rng, items // 20, items)),
            "price": np.exp(rng.normal(3, 1, items)).round(2),
        }
    ).write_parquet(folder / "items.parquet")
    taste, interest = rng.integers(STYLES, size=users), _skewed(rng, categories, users)
    profiles = {"gender": pl.Series(["f", "m"])[taste % 2], "age": 18 + 5 * taste + rng.integers(10, size=users)}
    pl.DataFrame({"user_id": _ids("u", np.arange(users))} | profiles).write_parquet(folder / "users.parquet")

    for day, requests in enumerate(np.array_split(np.arange(events // SHOWN), DAYS)):
        count, shape = len(requests), (len(requests), SHOWN)
        user = _skewed(rng, users, count)
        wanted = np.where(rng.random(count) < 0.6, interest[user], _skewed(rng, categories, count))
        asked_style = np.where(rng.random(count) < 0.5, taste[user], rng.integers(STYLES, size=count))
        shown_from = np.where(rng.random(shape) < 0.8, wanted[:, None], rng.integers(categories, size=shape))
        item = _skewed(rng, items // categories, shape) * categories + shown_from
        appeal = 0.6 * quality[item] + (style[item] == taste[user, None]) + (style[item] == asked_style[:, None])
        logit = appeal + 2 * (shown_from == wanted[:, None]) - 0.15 * np.arange(SHOWN) - 3.5
        click = rng.logistic(size=shape) < logit
        cart, buy = (click & (rng.logistic(size=shape) < 0.5 * appeal - bar) for bar in (1.5, 2.5))
        of_request = {
            "request_id": _ids("r", requests),
            "user_id": _ids("u", user),
            "time": START + day * DAY + np.sort(rng.integers(DAY, size=count)),
            "query": _words(asked_style) + " " + _words(STYLES + wanted),
            "device": pl.Series(["phone", "desktop", "tablet"])[_skewed(rng, 3, count)],
        }
        labels = {
            name: each.ravel().astype(np.int8) for name, each in {"click": click, "cart": cart, "buy": buy}.items()
        }
        delay = pl.Series(rng.exponential(DAY / 24, item.size).astype(np.int64))
        pl.DataFrame(of_request)[np.repeat(np.arange(count), SHOWN)].with_columns(
            item_id=_ids("i", item.ravel()), position=np.tile(np.arange(1, SHOWN + 1, dtype=np.int8), count), **labels
        ).with_columns(bought_at=pl.when(pl.col("buy") == 1).then(pl.col("time") + delay)).write_parquet(
            folder / "events" / f"day-{day + 1:02}.parquet"
        )
    (folder / "config.yaml").write_text(CONFIG, encoding="utf-8")
    return folder / "config.yaml"


def measure(*arguments: str | Path, quiet: bool = False) -> dict[str, float]:
    """Runs a tfrec command, on Linux. Anonymous memory is sampled; the rest of the resident memory is mapped files."""
    # `ru_maxrss` would be at least this process's own size.
    began, peaks = time.perf_counter(), {"RssAnon": 0, "VmHWM": 0}
    process = subprocess.Popen([Path(sys.executable).with_name("tfrec"), *arguments], **(SILENT if quiet else {}))
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        for name, size in re.findall(r"(RssAnon|VmHWM):\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peaks[name] = max(peaks[name], int(size))
        time.sleep(0.02)
    _, status, usage = ended
    if status:
        raise SystemExit(f"tfrec {arguments[0]} failed.")
    return {
        "seconds": time.perf_counter() - began,
        "CPU seconds": usage.ru_utime + usage.ru_stime,
        "peak anonymous GB": peaks["RssAnon"] * 1024 / 1e9,
        "peak resident GB": peaks["VmHWM"] * 1024 / 1e9,
    }


def serving_memory(run: Path) -> float:
    """Resident GB of `tfrec serve` on the export alone, once it answers."""
    command = [
        Path(sys.executable).with_name("tfrec"),
        "serve",
        run / "serving/large",
        "--port",
        "0",
        "--rest-port",
        "0",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout and server.stdout.readline().startswith("Serving")
        lines = Path(f"/proc/{server.pid}/status").read_text().splitlines()
        server.terminate()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) * 1024 / 1e9


def gigabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*")) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--out", type=Path, required=True, help="Receives the log, config.yaml and run/.")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    options = parser.parse_args()
    run = options.out / "run"
    for name in options.steps:
        arguments = [write_log(options.out, options.events), "--out", run] if name == "prepare" else [run]
        figures = measure(name, *arguments) | {"GB on disk": gigabytes(run / "serving" if name == "export" else run)}
        if name == "export":
            figures["GB resident in the server"] = serving_memory(run)
        print(f"{name}: " + ", ".join(f"{value:.2f} {unit}" for unit, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
