"""tfrec and its peers side by side on the same work, one at a time and in turns.

    python benchmarks/speed.py --work FOLDER [--data DATA] [--only mmoe tables mgdspr search funnel examples]

FOLDER receives the peers and the work, and may be used again. `mgdspr` needs `--data`, a folder with beauty/ inside.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from peers.environment import install, run_script
from peers.work import make_mmoe_work

HERE = Path(__file__).parent
ROUNDS, SECONDS = 3, 5
Row = tuple[str, str, str, str]


class Bench:
    def __init__(self, work: Path, data: Path | None) -> None:
        self.work, self.data = work, data
        install(work / "peers")

    def run(self, script: str, *arguments: object) -> dict[str, Any]:
        return run_script(HERE / f"{script}.py", self.work, self.work / "peers", *arguments)

    def rate(self, script: str, *arguments: object) -> float:
        return self.run(script, "--seconds", SECONDS, *arguments)["examples_per_second"]

    def million(self) -> None:
        if not (self.work / "million/run/serving").exists():
            self.run("ours/million")


def _best_rates(sides: dict[Any, Callable[[], float]]) -> dict[Any, float]:
    """Of a few rounds in turns. Other work on the machine only ever slows a side."""
    rounds = [{name: rate() for name, rate in sides.items()} for _ in range(ROUNDS)]
    return {name: max(each[name] for each in rounds) for name in sides}


def _faster(work: str, peer: str, theirs: float, ours: float) -> Row:
    return work, f"{peer}, {theirs:,.0f}/s", f"{ours:,.0f}/s", f"{ours / theirs:.1f}x"


def _sooner(work: str, peer: str, theirs: dict[str, Any], ours: dict[str, Any]) -> Row:
    def shown(figures: dict[str, Any]) -> str:
        return f"{figures['p50_ms']:.2f} ms" + (f" at {figures['recall']:.3f}" if "recall" in figures else "")

    return work, f"{peer}, {shown(theirs)}", shown(ours), f"{theirs['p50_ms'] / ours['p50_ms']:.1f}x"


def mmoe(bench: Bench) -> Iterator[Row]:
    make_mmoe_work().save(bench.work)
    commands = {
        "tfrec": ["ours/mmoe"],
        "DeepCTR": ["peers/deepctr_mmoe"],
        "DeepCTR in bfloat16": ["peers/deepctr_mmoe", "--bfloat16"],
        "DeepCTR patched": ["peers/deepctr_mmoe", "--patched"],
        "DeepCTR patched, in bfloat16": ["peers/deepctr_mmoe", "--patched", "--bfloat16"],
        "torch-rechub": ["peers/rechub_mmoe"],
    }
    for experts in ((128, 64), (256, 128)):
        rates = _best_rates(
            {name: partial(bench.rate, *each, "--experts", *experts) for name, each in commands.items()}
        )
        ours = rates.pop("tfrec")
        yield from (_faster(f"MMoE training, experts {experts}", name, rate, ours) for name, rate in rates.items())


def tables(bench: Bench) -> Iterator[Row]:
    def rate(scale: int) -> float:
        make_mmoe_work(scale=scale).save(bench.work)
        return bench.rate("ours/mmoe")

    small, large = _best_rates({scale: partial(rate, scale) for scale in (1, 10)}).values()
    yield "A step with tables 10 times larger", "", f"{large:,.0f}/s", f"{small / large:.2f}x the time"


def mgdspr(bench: Bench) -> Iterator[Row]:
    if bench.data:
        scripts = ("peers/keras_mgdspr", "ours/mgdspr")
        rates = _best_rates({each: partial(bench.rate, each, "--data", bench.data) for each in scripts})
        yield _faster("MGDSPR training at the paper's sizes", "Keras transcription", *rates.values())


def search(bench: Bench) -> Iterator[Row]:
    bench.million()
    times = bench.run("ours/search")
    yield _sooner("Top 1,000 of 1M, core ops", "TFRS BruteForce", times["brute_force"], times["partitioned"])
    for name, title in {"tfrs_scann": "TFRS ScaNN", "faiss_pq": "Faiss IVF-PQ", "faiss_flat": "Faiss IVF"}.items():
        yield _sooner("Top 1,000 of 1M, ScaNN's op", title, times[name], times["scann"])


def funnel(bench: Bench) -> Iterator[Row]:
    bench.million()
    times = bench.run("ours/funnel")
    yield _sooner("The whole funnel, 1M items", "BruteForce and DeepCTR", times["stock"], times["in_process"])
    empty, added = times["empty"]["p50_ms"], times["grpc"]["p50_ms"] - times["in_process"]["p50_ms"]
    yield "The embedded server's cost", f"An empty gRPC call, {empty:.2f} ms", f"{added:.2f} ms", ""


def examples(bench: Bench) -> Iterator[Row]:
    from examples import compare

    times = compare(10_000_000)
    theirs, ours = times["pandas_seconds"], times["tfrec_seconds"]
    yield "Point-in-time statistics, 10M events", f"pandas, {theirs:.1f} s", f"{ours:.1f} s", f"{theirs / ours:.1f}x"


PARTS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    part.__name__: part for part in (mmoe, tables, mgdspr, search, funnel, examples)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    bench = Bench(options.work.resolve(), options.data)
    print("| Work | Peer | tfrec | Ratio |\n|---|---|---|---|")
    for name in options.only:
        for row in PARTS[name](bench):
            print("| " + " | ".join(row) + " |", flush=True)
