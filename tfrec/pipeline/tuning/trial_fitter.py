"""The default recipe, for a trial: it can pause part of the way, and its divergence does not end the search."""

import math
from dataclasses import dataclass
from pathlib import Path

import tf_keras as keras
from keras_tuner.errors import FailedTrialError

from tfrec.config.stages import Training
from tfrec.errors import UserError
from tfrec.models.base import Model
from tfrec.pipeline.batches import Batches
from tfrec.pipeline.checkpoint import Checkpoint, Curve, Progress
from tfrec.pipeline.fitting import Fitter, Score


class _Paused(Exception):
    def __init__(self, progress: Progress) -> None:
        self.progress = progress


class _PausingCheckpoint(Checkpoint):
    def __init__(self, file: Path | None, pause_at: float) -> None:
        super().__init__(file, write=True)
        self._pause_at = pause_at

    def save_if_due(self, progress: Progress, trainee: keras.Model) -> None:
        if (progress.curve[-1]["epoch"] or 0) >= self._pause_at:
            self.save(progress, trainee)
            raise _Paused(progress)
        super().save_if_due(progress, trainee)


@dataclass
class TrialFitter(Fitter):
    """Stops after `pause_at` epochs as if killed. A fit from these checkpoints ends as one that never stopped."""

    pause_at: float = math.inf

    def checkpoint(self, file: Path | None) -> Checkpoint:
        return _PausingCheckpoint(file, self.pause_at)

    def fit(
        self, title: str, model: Model, batches: Batches, settings: Training, score: Score, *, spread: bool = True
    ) -> Curve:
        try:
            return super().fit(title, model, batches, settings, score, spread=spread)
        except _Paused as paused:
            model.forget_optimizer()
            model.set_weights(paused.progress.best_weights)
            return paused.progress.curve
        except UserError as error:
            raise FailedTrialError(f"{title} diverged.") from error
