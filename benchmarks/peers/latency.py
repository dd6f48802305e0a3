"""Times single calls."""

import time
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle, islice, product
from typing import Any

import numpy as np

_WARM_UP_CALLS = 10
# A call, and the requests to make it with.
Side = tuple[Callable[[Any], object], Sequence[Any]]


def in_turns(sides: Mapping[str, Side], calls: int, turns: int) -> dict[str, dict[str, float]]:
    """Each side makes `calls` calls in each turn, so that a change in the machine's speed falls on all alike."""
    milliseconds: dict[str, list[float]] = {name: [] for name in sides}
    waiting = {name: cycle(requests) for name, (_, requests) in sides.items()}
    for _, (name, (call, _)) in product(range(turns), sides.items()):
        for at, request in enumerate(islice(waiting[name], _WARM_UP_CALLS + calls)):
            start = time.perf_counter()
            call(request)
            if at >= _WARM_UP_CALLS:
                milliseconds[name].append(1000 * (time.perf_counter() - start))
    return {
        name: {f"p{level}_ms": float(np.percentile(each, level)) for level in (50, 99)}
        for name, each in milliseconds.items()
    }


def latency(call: Callable[[Any], object], requests: Sequence[Any], calls: int) -> dict[str, float]:
    """Makes `calls` calls one after another, going round the requests."""
    return in_turns({"only": (call, requests)}, calls, turns=1)["only"]
