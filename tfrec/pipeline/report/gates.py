"""Reads polarisation from the gates' statistics, and names the setting that remedies it."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from tfrec.pipeline.report.wording import listed

# Rules of thumb. An expert is idle below this fraction of an even share, in every task.
_IDLE_SHARE = 0.2
_DOMINANT_LOAD = 0.8
_POLARISED_ENTROPY, _EVEN_ENTROPY = 0.3, 0.99
_LEAST_OVERLAP = 0.2


@dataclass(frozen=True)
class Finding:
    """`change` is what to do to `setting`, as in "Raise". A finding without one is good news."""

    title: str
    detail: str
    change: str = ""
    setting: str = ""


def _experts(load: np.ndarray) -> Finding:
    faults = []
    for expert in np.flatnonzero(load.min(axis=0) > _DOMINANT_LOAD):
        faults.append(f"Expert {expert + 1} takes over {_DOMINANT_LOAD:.0%} of every task's weight.")
    if idle := [str(expert + 1) for expert in np.flatnonzero(load.max(axis=0) < _IDLE_SHARE / load.shape[1])]:
        faults.append(f"Almost no weight goes to expert{'s' * (len(idle) > 1)} {listed(idle)}, where learning stalls.")
    if faults:
        return Finding("Expert polarisation", " ".join(faults), "Raise", "ranker.gate_dropout")
    return Finding("No expert polarisation", "Every expert is used, and none dominates all tasks.")


def _tasks(names: list[str], entropy: np.ndarray, overlap: np.ndarray) -> Finding:
    faults = []
    if narrow := [name for name, each in zip(names, entropy, strict=True) if each < _POLARISED_ENTROPY]:
        faults.append(f"For {listed(narrow)}, nearly all of a row's weight goes to one expert.")
    for first, second in combinations(range(len(overlap)), 2):
        if overlap[first, second] < _LEAST_OVERLAP:
            shared = overlap[first, second]
            faults.append(
                f"Only {shared:.0%} of the weight of {names[first]} and {names[second]} is on the same experts."
            )
    if faults:
        return Finding("Task polarisation", " ".join(faults), "Raise", "ranker.gate_temperature")
    if (entropy > _EVEN_ENTROPY).all():
        detail = "The gates weigh all experts almost equally, so the model acts like one shared bottom."
        return Finding("Gates barely choose", detail, "To let tasks specialise, lower", "ranker.gate_temperature")
    return Finding("No task polarisation", "Each gate mixes several experts, and no task is cut off from another.")


def findings(gates: dict[str, Any]) -> list[Finding]:
    """Empty if there is one expert, which leaves a gate no choice, or if a figure is unknown."""
    load, entropy, overlap = (np.array(gates.get(name, np.nan), float) for name in ("load", "entropy", "overlap"))
    unknown = not gates.get("tasks") or any(np.isnan(each).any() for each in (load, entropy, overlap))
    if unknown or load.shape[1] < 2:
        return []
    return [_experts(load), _tasks(gates["tasks"], entropy, overlap)]
