"""Keras `fit` with early stopping on any validation score, on one device or a cluster, resumable after a kill."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tf_keras as keras

from tfrec.config.stages import Training
from tfrec.errors import UserError
from tfrec.models.base import Model
from tfrec.models.optimizer import is_table, make_optimizer
from tfrec.pipeline.batches import Batches
from tfrec.pipeline.checkpoint import Checkpoint, Curve, Progress, set_aside
from tfrec.pipeline.cluster import Cluster
from tfrec.pipeline.progress import Step, step
from tfrec.pipeline.threads import stop_if_failed

_FEWEST_STEPS_PER_ROUND, _MOST_STEPS_PER_ROUND = 24, 5000
_MIN_GAIN, _ABSURD_LOSS = 1e-3, 1e4
# Full rates would shake a trained model, whose optimizer has forgotten how far each row had settled.
_WARM_RATE = 0.3
Score = Callable[[], float]


def build(model: Model, batches: Batches) -> None:
    if not model.built:
        model.build_for(batches.from_start.element_spec[0])


class _StopIfFailed(keras.callbacks.Callback):
    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        stop_if_failed()


class _Rounds(keras.callbacks.Callback):
    """Scores the model after each round, notes the best weights, stops when that stalls, and keeps a checkpoint."""

    def __init__(self, fit: "_Fit", progress: Progress, epochs_per_round: float, bar: Step) -> None:
        super().__init__()
        self._fit, self._progress, self._epochs_per_round, self._bar = fit, progress, epochs_per_round, bar

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._fit.checkpoint.save_if_due(self._progress, self.model)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        fit, progress = self._fit, self._progress
        fit.cluster.fetch(self.model, fit.model)
        loss, score = float(logs["loss"]), fit.score()
        # Some ReLU kernels turn NaN into 0, so a ruined model can still give a finite loss.
        finite = all(np.isfinite(weight).all() for weight in fit.model.trainable_weights if not is_table(weight))
        if not (finite and loss < _ABSURD_LOSS and math.isfinite(score)):
            raise UserError(f"Training {fit.model.name} diverged, so nothing was published. Lower its learning_rate.")
        progress.curve.append({"epoch": (epoch + 1) * self._epochs_per_round, "loss": loss, "validation": score})
        if fit.validation and score > progress.best:
            progress.best, progress.best_weights = score, set_aside(fit.model)
        progress.stalled += 1
        if score > progress.last_gain + _MIN_GAIN * abs(progress.last_gain):
            progress.last_gain, progress.stalled = score, 0
        if fit.validation:
            self.model.stop_training = progress.stalled >= fit.settings.patience
            self._bar.note = f"validation {progress.best:.4f} in {progress.curve[-1]['epoch']:.3g} epochs"
        self._bar.advance()


@dataclass
class _Fit:
    model: Model
    batches: Batches
    settings: Training
    validation: Score | None
    cluster: Cluster
    checkpoint: Checkpoint

    def score(self) -> float:
        return self.cluster.agreed(self.validation()) if self.validation else 0.0

    def run(self, title: str) -> Curve:
        per_epoch = self.batches.shuffle.steps_per_epoch
        steps = np.clip(per_epoch, _FEWEST_STEPS_PER_ROUND if self.validation else 1, _MOST_STEPS_PER_ROUND)
        rounds = math.ceil(self.settings.epochs * per_epoch / steps)
        # A round is a whole number of calls from Python.
        per_call = Model.steps_per_call
        steps = per_call * math.ceil(min(steps, self.settings.epochs * per_epoch / rounds) / per_call)
        with step(title, rounds) as bar:
            progress = self.checkpoint.progress()
            data = self.cluster.data(self.batches, progress.rounds * steps if progress else 0, rounds * steps)
            build(self.model, self.batches)
            if progress is None:
                start = self.score()
                weights = set_aside(self.model) if self.validation else []
                progress = Progress([{"epoch": 0.0, "loss": None, "validation": start}], start, start, weights)
            if not progress.finished:
                bar.advance(progress.rounds)
                with self.cluster.scope():
                    trainee = self.cluster.place(self.model)
                    at_once = trainee.steps_per_call if self.cluster.loops_over_steps else 1
                    trainee.compile(make_optimizer(self.settings, per_epoch), steps_per_execution=at_once)
                    trainee.optimizer.build(trainee.trainable_weights)
                self.checkpoint.restore(trainee)
                # A cluster has no other fit beside it, and parameter servers refuse such a callback.
                stop = [] if self.cluster.layout else [_StopIfFailed()]
                own = [_Rounds(self, progress, steps / per_epoch, bar), *stop]
                trainee.fit(
                    data, epochs=rounds, initial_epoch=progress.rounds, steps_per_epoch=steps, callbacks=own, verbose=0
                )
                trainee.forget_optimizer()
                progress.finished, progress.best_weights = True, progress.best_weights or set_aside(self.model)
                self.checkpoint.save(progress)
            self.model.set_weights(progress.best_weights)
        return progress.curve


@dataclass
class Fitter:
    """How one training's fits are run.

    Attributes:
        checkpoints: A folder in which fits keep their state, and from which they resume.
        warm: The models were trained before, so their bins and scales stay, and they learn more gently.
        validate: Without it, each fit is one pass over its data.
        suffix: Follows each title in the progress lines.
    """

    cluster: Cluster = field(default_factory=Cluster)
    checkpoints: Path | None = None
    warm: bool = False
    validate: bool = True
    suffix: str = ""

    def checkpoint(self, file: Path | None) -> Checkpoint:
        return Checkpoint(file, write=self.cluster.is_chief)

    def fit(
        self, title: str, model: Model, batches: Batches, settings: Training, score: Score, *, spread: bool = True
    ) -> Curve:
        """Leaves the weights with the highest `score`. Only what is worth it is `spread` over the cluster."""
        changes = {} if self.validate else {"epochs": 1}
        if self.warm:
            changes |= {name: _WARM_RATE * getattr(settings, name) for name in ("learning_rate", "table_learning_rate")}
        return _Fit(
            model,
            batches,
            settings.model_copy(update=changes),
            score if self.validate else None,
            self.cluster if spread else Cluster(),
            self.checkpoint(self.checkpoints and self.checkpoints / f"{title.lower().replace(' ', '-')}.npz"),
        ).run(title + self.suffix)
