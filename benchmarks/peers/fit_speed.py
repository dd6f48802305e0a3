"""Times Keras's `fit` in steady state."""

import math
import sys
import time

import tensorflow as tf


class _Stopwatch(tf.keras.callbacks.Callback):
    """Notes when each epoch ends, and stops training `seconds` after the first."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.seconds = seconds
        self.ends: list[float] = []

    def on_epoch_end(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        self.ends.append(time.perf_counter())
        self.model.stop_training = epoch > 0 and self.ends[-1] - self.ends[0] >= self.seconds


def fit_speed(
    model: tf.keras.Model, batches: tf.data.Dataset, batch_size: int, steps_per_epoch: int, seconds: float
) -> dict[str, float]:
    """`batches` must repeat. The first epoch, which traces the step, is not timed."""
    stopwatch = _Stopwatch(seconds)
    history = model.fit(batches, epochs=sys.maxsize, steps_per_epoch=steps_per_epoch, callbacks=[stopwatch], verbose=0)
    losses = history.history["loss"]
    if not math.isfinite(losses[-1]):
        raise RuntimeError("Training diverged, so its speed means nothing.")
    steps = steps_per_epoch * (len(stopwatch.ends) - 1)
    return {
        "examples_per_second": steps * batch_size / (stopwatch.ends[-1] - stopwatch.ends[0]),
        "timed_steps": steps,
        "first_loss": losses[0],
        "last_loss": losses[-1],
    }
