"""tfrec and its peers side by side on the same work, each in a process of its own, one at a time.

    python benchmarks/speed.py --work FOLDER [--data DATA] [--only mmoe tables mgdspr search funnel examples]

FOLDER receives the peers and the work, and may be used again. `mgdspr` needs `--data`, a folder with beauty/ inside.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from peers.environment import install, run_peer, run_script
from peers.work import make_mmoe_work

HERE = Path(__file__).parent
Row = tuple[str, str, str, str]


class Bench:
    def __init__(self, work: Path, data: Path | None) -> None:
        self.work, self.data = work, data
        install(work / "peers")

    def peer(self, name: str, *arguments: object) -> dict[str, Any]:
        return run_peer(name, self.work, self.work / "peers", *arguments)

    def ours(self, name: str, *arguments: object) -> dict[str, Any]:
        return run_script(HERE / "ours" / f"{name}.py", self.work, HERE / "peers", *arguments)

    def million(self) -> None:
        if not (self.work / "million/run/serving").exists():
            self.ours("million")


def _rate(figures: dict[str, Any]) -> float:
    return figures["examples_per_second"]


def _faster(work: str, peer: str, theirs: float, ours: float) -> Row:
    return work, f"{peer}, {theirs:,.0f}/s", f"{ours:,.0f}/s", f"{ours / theirs:.1f}x"


def _sooner(work: str, peer: str, theirs: dict[str, Any], ours: dict[str, Any]) -> Row:
    def shown(figures: dict[str, Any]) -> str:
        return f"{figures['p50_ms']:.2f} ms" + (f" at {figures['recall']:.3f}" if "recall" in figures else "")

    return work, f"{peer}, {shown(theirs)}", shown(ours), f"{theirs['p50_ms'] / ours['p50_ms']:.1f}x"


def mmoe(bench: Bench) -> Iterator[Row]:
    make_mmoe_work().save(bench.work)
    for experts in ((128, 64), (256, 128)):
        options = "--experts", *experts
        ours = _rate(bench.ours("mmoe", *options))
        peers = {
            "DeepCTR": bench.peer("deepctr_mmoe", *options),
            "DeepCTR in bfloat16": bench.peer("deepctr_mmoe", *options, "--bfloat16"),
            "torch-rechub": bench.peer("rechub_mmoe", *options),
        }
        yield from (
            _faster(f"MMoE training, experts {experts}", name, _rate(each), ours) for name, each in peers.items()
        )


def tables(bench: Bench) -> Iterator[Row]:
    rates = []
    for scale in (1, 10):
        make_mmoe_work(scale=scale).save(bench.work)
        rates.append(_rate(bench.ours("mmoe")))
    yield "A step with tables 10 times larger", "", f"{rates[1]:,.0f}/s", f"{rates[0] / rates[1]:.2f}x the time"


def mgdspr(bench: Bench) -> Iterator[Row]:
    if bench.data:
        theirs, ours = bench.peer("keras_mgdspr", "--data", bench.data), bench.ours("mgdspr", "--data", bench.data)
        yield _faster("MGDSPR training at the paper's sizes", "Keras transcription", _rate(theirs), _rate(ours))


def search(bench: Bench) -> Iterator[Row]:
    bench.million()
    theirs, ours = bench.peer("search"), bench.ours("search")
    yield _sooner("Top 1,000 of 1M, core ops", "TFRS BruteForce", theirs["brute_force"], ours["partitioned"])
    for name, title in (("scann", "TFRS ScaNN"), ("faiss", "Faiss")):
        if theirs[name]:
            yield _sooner("Top 1,000 of 1M, ScaNN's op", title, theirs[name], ours["scann"])


def funnel(bench: Bench) -> Iterator[Row]:
    bench.million()
    ours = bench.ours("funnel")
    yield _sooner(
        "The whole funnel, 1M items", "BruteForce and DeepCTR", bench.peer("stock_funnel"), ours["in_process"]
    )
    empty, added = bench.peer("empty_grpc")["p50_ms"], ours["grpc"]["p50_ms"] - ours["in_process"]["p50_ms"]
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
