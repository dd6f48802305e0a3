"""Times single calls."""

import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np

_WARM_UP_CALLS = 10


def latency(call: Callable[[Any], object], requests: Sequence[Any], calls: int) -> dict[str, float]:
    """Makes `calls` calls one after another, going round the requests."""
    milliseconds = []
    for request in islice(cycle(requests), _WARM_UP_CALLS + calls):
        start = time.perf_counter()
        call(request)
        milliseconds.append(1000 * (time.perf_counter() - start))
    p50, p99 = np.percentile(milliseconds[_WARM_UP_CALLS:], [50, 99])
    return {"p50_ms": float(p50), "p99_ms": float(p99)}
