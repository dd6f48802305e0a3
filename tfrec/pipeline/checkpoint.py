"""One fit's state on disk. With it, a killed training goes on to the same result."""

import json
import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras

Curve = list[dict[str, float | None]]
# Saving waits until training has taken this many times as long as the last save did.
_WORK_PER_SAVE = 20
_MOST_BYTES_IN_MEMORY = 2**26


@dataclass
class Progress:
    """`last_gain` is the score at the last clear improvement, which was `stalled` rounds ago."""

    curve: Curve
    best: float
    last_gain: float
    best_weights: list[np.ndarray]
    stalled: int = 0
    finished: bool = False

    @property
    def rounds(self) -> int:
        return len(self.curve) - 1


def set_aside(model: keras.Model) -> list[np.ndarray]:
    """A copy of the weights. Large tables go to temporary files, so that they are not in memory twice."""
    copies = []
    for values in (weight.numpy() for weight in model.weights):
        if values.nbytes > _MOST_BYTES_IN_MEMORY:
            with tempfile.TemporaryFile() as file:
                values.tofile(file)
                values = np.memmap(file, values.dtype, "r", shape=values.shape)
        copies.append(values)
    return copies


def _variables(trainee: keras.Model) -> list[tf.Variable]:
    # Metrics start afresh in each round, and reading one would need every worker to take part.
    weights = [each for each in trainee.weights if each.synchronization != tf.VariableSynchronization.ON_READ]
    return [*weights, *trainee.optimizer.variables()]


class Checkpoint:
    """Without a `file` it keeps nothing."""

    def __init__(self, file: Path | None, *, write: bool) -> None:
        self._file, self._write, self._due = file, write, 0.0
        self._stored = np.load(file) if file and file.exists() else None

    def _arrays(self, kind: str) -> list[np.ndarray]:
        return [self._stored[name] for name in self._stored if name.startswith(kind)] if self._stored else []

    def progress(self) -> Progress | None:
        if not self._stored:
            return None
        return Progress(**json.loads(self._stored["progress"].item()), best_weights=self._arrays("best"))

    def restore(self, trainee: keras.Model) -> None:
        if self._stored:
            keras.backend.batch_set_value(list(zip(_variables(trainee), self._arrays("state"), strict=True)))

    def save_if_due(self, progress: Progress, trainee: keras.Model) -> None:
        if progress.rounds and time.monotonic() >= self._due:
            start = time.monotonic()
            self.save(progress, trainee)
            self._due = time.monotonic() + _WORK_PER_SAVE * (time.monotonic() - start)

    def save(self, progress: Progress, trainee: keras.Model | None = None) -> None:
        if not (self._file and self._write):
            return
        figures = {name: value for name, value in vars(progress).items() if name != "best_weights"}
        arrays = {f"best_{at}": values for at, values in enumerate(progress.best_weights)}
        arrays |= {f"state_{at}": each.numpy() for at, each in enumerate(_variables(trainee) if trainee else ())}
        self._file.parent.mkdir(parents=True, exist_ok=True)
        draft = self._file.with_suffix(".draft")
        with draft.open("wb") as file:
            np.savez(file, allow_pickle=False, progress=json.dumps(figures), **arrays)
            os.fsync(file.fileno())
        draft.replace(self._file)
