"""Running a trial, and getting its model back: for our hypermodels, and for a user's own."""

import copy
import math
import shutil
from pathlib import Path
from typing import Any

import keras_tuner
import numpy as np
import tf_keras as keras
from keras_tuner.engine.trial import Trial
from keras_tuner.errors import FailedTrialError

from tfrec.errors import UserError
from tfrec.pipeline.repeatable import repeatable
from tfrec.pipeline.tuning.folder import SearchFolder
from tfrec.pipeline.tuning.hypermodel import StageHyperModel
from tfrec.pipeline.tuning.oracles import EPOCHS, FIRST_EPOCH, PARENT
from tfrec.pipeline.tuning.trial_fitter import TrialFitter


class StageTrials:
    """A trial's weights are its fits' checkpoints, so resuming, promoting and loading all are to fit once more."""

    def __init__(self, hypermodel: StageHyperModel, folder: SearchFolder) -> None:
        self._hypermodel, self._folder = hypermodel, folder
        self.have_weights = hypermodel.stage != "fusion"

    @repeatable()
    def _fit(self, trial: Trial) -> tuple[Any, float]:
        hp = trial.hyperparameters
        self._hypermodel.train_upstream(self._folder.upstream)
        try:
            model = self._hypermodel.build(hp)
        except UserError as error:
            # Values that each are valid may not go together.
            raise FailedTrialError(str(error)) from error
        fitter = TrialFitter(checkpoints=self._folder.weights(trial.trial_id), pause_at=hp.values.get(EPOCHS, math.inf))
        return model, self._hypermodel.fit(hp, model, fitter)

    def run(self, trial: Trial, *args: Any, **kwargs: Any) -> float:
        if args or kwargs.keys() - {"verbose"}:
            raise UserError("This hypermodel has its data and its recipe, so `search` takes no arguments.")
        weights, parent = self._folder.weights(trial.trial_id), trial.hyperparameters.values.get(PARENT)
        if parent and not weights.exists():
            shutil.copytree(self._folder.weights(parent), weights.with_suffix(".draft"), dirs_exist_ok=True)
            weights.with_suffix(".draft").rename(weights)
        return self._fit(trial)[1]

    def load(self, trial: Trial) -> Any:
        model = self._fit(trial)[0]
        self._hypermodel.finish(model)
        return model


class _BestEpoch(keras.callbacks.Callback):
    """Saves the best epoch's weights and notes its figures. keras-tuner's own callback is one of Keras 3."""

    def __init__(self, objective: keras_tuner.Objective, file: Path) -> None:
        super().__init__()
        self._objective, self._file = objective, file
        self.logs: dict[str, float] = {}

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        # Some ReLU kernels turn NaN into 0, so a ruined model can still give a finite loss.
        if not all(np.isfinite(each).all() for each in (logs.get("loss", 0), *self.model.trainable_weights)):
            raise FailedTrialError("Training diverged.")
        objective = self._objective
        if objective.has_value(logs):
            value = objective.get_value(logs)
            if not self.logs or objective.better_than(value, self.logs[objective.name]):
                self.logs = {name: each for name, each in logs.items() if np.ndim(each) == 0} | {objective.name: value}
                self.model.save_weights(self._file)


class KerasTrials:
    """As keras-tuner's `Tuner` runs them: `build(hp)`, then `fit` with the arguments of `search`."""

    have_weights = True

    def __init__(
        self, hypermodel: keras_tuner.HyperModel, folder: SearchFolder, objective: keras_tuner.Objective
    ) -> None:
        self._hypermodel, self._folder, self._objective = hypermodel, folder, objective

    def _file(self, trial_id: str) -> Path:
        return self._folder.weights(trial_id) / "best"

    def _build(self, trial: Trial, weights_of: str | None) -> keras.Model:
        model = self._hypermodel.build(trial.hyperparameters)
        if not isinstance(model, keras.Model):
            raise UserError(f"`build` must return a compiled Keras 2 (tf_keras) model, not {model!r}.")
        if weights_of:
            model.load_weights(self._file(weights_of)).expect_partial()
        return model

    def run(self, trial: Trial, *args: Any, callbacks: Any = None, **kwargs: Any) -> Any:
        values = trial.hyperparameters.values
        model, best = self._build(trial, values.get(PARENT)), _BestEpoch(self._objective, self._file(trial.trial_id))
        if EPOCHS in values:
            kwargs |= {"epochs": values[EPOCHS], "initial_epoch": values[FIRST_EPOCH]}
        # Callbacks have state, such as the best loss so far.
        callbacks = copy.deepcopy(list(callbacks or []))
        for callback in callbacks:
            if isinstance(callback, keras.callbacks.TensorBoard):
                callback.log_dir = str(Path(callback.log_dir) / trial.trial_id)
        result = self._hypermodel.fit(trial.hyperparameters, model, *args, callbacks=[*callbacks, best], **kwargs)
        if not isinstance(result, keras.callbacks.History):
            if not best.logs:
                model.save_weights(self._file(trial.trial_id))
            return result
        if not best.logs:
            raise UserError(
                f"The objective {self._objective.name!r} is not among what `fit` reports: {', '.join(result.history)}. "
                "Names that start with val_ need `validation_data`."
            )
        return best.logs

    def load(self, trial: Trial) -> keras.Model:
        return self._build(trial, trial.trial_id)
