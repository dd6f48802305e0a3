"""Keras `fit` with weight averaging, and early stopping on any validation score."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from tfrec.config.stages import Training
from tfrec.errors import UserError
from tfrec.models.optimizer import is_table, make_optimizer
from tfrec.pipeline.progress import Step, step

_AVERAGED_STEPS, _AVERAGE_EVERY = 100, 4
_FEWEST_STEPS_PER_ROUND, _MOST_STEPS_PER_ROUND = 24, 5000
# A small log gets smaller batches, so that an epoch is still this many updates.
_FEWEST_STEPS_PER_EPOCH, _SMALLEST_BATCH = 32, 64
_MIN_GAIN, _ABSURD_LOSS = 1e-3, 1e4


def batch_size(settings: Training, rows: int) -> int:
    return min(settings.batch_size, max(_SMALLEST_BATCH, rows // _FEWEST_STEPS_PER_EPOCH))


class WeightAverage(keras.callbacks.Callback):
    """Keeps a moving average of the dense weights, and holds it in the model from an epoch's end to the next's start.

    Tables are left out: averaging them would touch every row at every step.
    """

    def __init__(self, decay: float) -> None:
        super().__init__()
        self._decay, self._supports_tf_logs = decay, True
        self._weights: list[tf.Variable] = []
        self._trained: list[np.ndarray] = []

    def _update(self) -> None:
        self._mass.assign(self._decay * self._mass + 1)
        for total, weight in zip(self._totals, self._weights, strict=True):
            total.assign(self._decay * total + weight)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not self._weights:
            self._weights = [weight for weight in self.model.trainable_weights if not is_table(weight)]
            self._totals, self._mass = [tf.Variable(tf.zeros_like(each)) for each in self._weights], tf.Variable(0.0)
            self._update_graph = tf.function(self._update, autograph=False)
        if (batch + 1) % _AVERAGE_EVERY == 0:
            self._update_graph()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._trained = [weight.numpy() for weight in self._weights]
        for weight, total in zip(self._weights, self._totals, strict=True):
            weight.assign(total / self._mass)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        for weight, values in zip(self._weights, self._trained, strict=True):
            weight.assign(values)


class _KeepBest(keras.callbacks.Callback):
    """Scores the model before training and after each round, stops when that stalls, and restores the best."""

    def __init__(self, score: Callable[[], float], patience: int, epochs_per_round: float, progress: Step) -> None:
        super().__init__()
        self._score, self._patience, self._epochs_per_round, self._progress = (
            score,
            patience,
            epochs_per_round,
            progress,
        )
        self._supports_tf_logs = True
        self.curve: list[dict[str, float | None]] = []

    def on_train_begin(self, logs: Any = None) -> None:
        self.best = self._last_gain = self._score()
        self._best_weights, self._stalled = self.model.get_weights(), 0
        self.curve.append({"epoch": 0.0, "loss": None, "validation": self.best})

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._progress.advance()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        loss, score = float(logs["loss"]), self._score()
        # Some ReLU kernels turn NaN into 0, so a ruined model can still give a finite loss.
        finite = all(np.isfinite(weight).all() for weight in self.model.trainable_weights if not is_table(weight))
        if not (finite and loss < _ABSURD_LOSS and math.isfinite(score)):
            raise UserError(f"Training {self.model.name} diverged, so nothing was published. Lower its learning_rate.")
        self.curve.append({"epoch": (epoch + 1) * self._epochs_per_round, "loss": loss, "validation": score})
        if score > self.best:
            self.best, self._best_weights = score, self.model.get_weights()
        self._stalled += 1
        if score > self._last_gain + _MIN_GAIN * abs(self._last_gain):
            self._last_gain, self._stalled = score, 0
        self.model.stop_training = self._stalled >= self._patience
        self._progress.note = f"validation {self.best:.4f} in {self.curve[-1]['epoch']:.3g} epochs"

    def on_train_end(self, logs: Any = None) -> None:
        self.model.set_weights(self._best_weights)


def fit(
    title: str,
    model: keras.Model,
    data: tf.data.Dataset,
    steps_per_epoch: int,
    settings: Training,
    score: Callable[[], float],
) -> list[dict[str, float | None]]:
    """Trains on endless `data` and leaves the weights with the highest `score`. Returns the learning curve."""
    steps = np.clip(steps_per_epoch, _FEWEST_STEPS_PER_ROUND, _MOST_STEPS_PER_ROUND)
    steps = _AVERAGE_EVERY * math.ceil(steps / _AVERAGE_EVERY)
    rounds = math.ceil(settings.epochs * steps_per_epoch / steps)
    model.compile(make_optimizer(settings, steps_per_epoch))
    with step(title, rounds * steps) as progress:
        best = _KeepBest(score, settings.patience, steps / steps_per_epoch, progress)
        average = [WeightAverage(1 - _AVERAGE_EVERY / min(_AVERAGED_STEPS, steps))] if settings.average_weights else []
        model.fit(data, epochs=rounds, steps_per_epoch=steps, callbacks=[*average, best], verbose=0)
    # The optimizer's slots are as large as the model, and would be saved with it.
    model.optimizer = model.train_function = model.train_tf_function = None
    return best.curve
