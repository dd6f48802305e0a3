"""A keras-tuner tuner for Keras 2 models. The stock `Tuner` takes only those of Keras 3."""

import gc
import time
from pathlib import Path
from typing import Any, ClassVar

import keras_tuner
import tensorflow as tf
from keras_tuner.engine.base_tuner import BaseTuner
from keras_tuner.engine.trial import Trial, TrialStatus
from keras_tuner.errors import FailedTrialError

from tfrec.errors import UserError
from tfrec.pipeline.keras_data import Data
from tfrec.pipeline.progress import console
from tfrec.pipeline.tuning.folder import SearchFolder, worker_id
from tfrec.pipeline.tuning.hypermodel import StageHyperModel
from tfrec.pipeline.tuning.oracles import Oracle
from tfrec.pipeline.tuning.stages import check_tunable
from tfrec.pipeline.tuning.trials import KerasTrials, StageTrials

_WORKER_PAUSE_SECONDS = 0.1


def _objective(hypermodel: Any, given: Any) -> Any:
    if isinstance(hypermodel, StageHyperModel):
        if given is not None:
            raise UserError(f"{type(hypermodel).__name__} has its own objective. Leave `objective` out.")
        return keras_tuner.Objective("score", "max")
    if isinstance(given, str) and given.removeprefix("val_").startswith("auc"):
        return keras_tuner.Objective(given, "max")
    return given or "val_loss"


class Tuner(BaseTuner):
    """Resumes the search in `directory`/`project_name`, if there is one.

    Args:
        hypermodel: One of ours, a `keras_tuner.HyperModel`, or a function `build(hp)` that returns a compiled model.
        objective: For a model of your own. Default: `val_loss`.
        overwrite: Start afresh. A folder that is not a search is never overwritten.
        keep_models: How many of the best trials keep their weights.
        data: For a model of your own, what it trains on, so that the search refuses to resume on other data.
        options: Go to keras-tuner's oracle: `seed`, `hyperparameters` and so on.
    """

    method: ClassVar[str]

    def __init__(
        self,
        hypermodel: Any,
        objective: Any = None,
        *,
        directory: Path | str = ".",
        project_name: str = "untitled_project",
        overwrite: bool = False,
        keep_models: int = 3,
        data: Data | None = None,
        **options: Any,
    ) -> None:
        ours = isinstance(hypermodel, StageHyperModel)
        if ours:
            check_tunable(hypermodel.data.config, hypermodel.stage, self.method)
            if options.get("hyperparameters"):
                raise UserError(f"Change the space of {type(hypermodel).__name__} with its `space` argument.")
            # keras-tuner takes the seed 0 for no seed.
            options.setdefault("seed", hypermodel.data.config.seed + 1)
        # Only trials that diverge or do not fit in memory fail, and several in a row are no reason to stop.
        options = {"max_consecutive_failed_trials": None} | options
        oracle = self._local_oracle = self._make_oracle(hypermodel, _objective(hypermodel, objective), **options)
        self.folder = SearchFolder(Path(directory) / project_name)
        oracle.folder, oracle.defaults_first, oracle.keep_models, oracle.verbose = self.folder, ours, keep_models, 0
        own = hypermodel.facts() if ours else {"stage": None, "data": data and data.prepared.fingerprint}
        self._facts = own | {"method": self.method, "objective": str(oracle.objective)}
        if overwrite and not worker_id():
            self.folder.forget()
        if not overwrite:
            self.folder.check(self._facts)
        super().__init__(oracle, hypermodel, directory, project_name)
        self._trials = (
            StageTrials(hypermodel, self.folder)
            if ours
            else KerasTrials(self.hypermodel, self.folder, oracle.objective)
        )

    def _make_oracle(self, hypermodel: Any, objective: Any, **options: Any) -> Oracle:
        raise NotImplementedError

    def _get_tuner_fname(self) -> str:
        """keras-tuner resumes if this exists. Its own file is per process, and missing until a trial has ended."""
        return str(self.folder.oracle_file)

    def save(self) -> None:
        if not worker_id():
            self._local_oracle.save()

    def reload(self) -> None:
        if self.folder.oracle_file.exists():
            self._local_oracle.reload()

    def search(self, *args: Any, **kwargs: Any) -> None:
        """For a model of your own, the arguments go to its `fit`."""
        with self.folder.searching():
            if not worker_id():
                self.folder.begin(self._facts)
                self.reload()
            super().search(*args, **kwargs)
        if worker_id():
            # The chief now exits, and a question to it would wait for an hour.
            self.oracle = self._local_oracle
            self.reload()

    def pre_create_trial(self) -> None:
        if worker_id():
            # One that Hyperband leaves idle would ask again at full speed.
            time.sleep(_WORKER_PAUSE_SECONDS)

    def run_trial(self, trial: Trial, *args: Any, **kwargs: Any) -> Any:
        # A worker may have started before its chief recorded what the search is.
        self.folder.check(self._facts)
        if self._trials.have_weights:
            # The last trial's model and graphs refer to each other.
            gc.collect()
        return self._trials.run(trial, *args, **kwargs)

    def _try_run_and_update_trial(self, trial: Trial, *args: Any, **kwargs: Any) -> None:
        """Any other error is no fault of the trial's values. It stops the search, which resumes with this trial."""
        try:
            self._run_and_update_trial(trial, *args, **kwargs)
        except (FailedTrialError, tf.errors.ResourceExhaustedError) as error:
            trial.status, trial.message = TrialStatus.FAILED, str(error)
            console.print(f"Trial {trial.trial_id} failed. {error}", soft_wrap=True)
        else:
            trial.status, name = TrialStatus.COMPLETED, self.oracle.objective.name
            score = self.oracle.get_trial(trial.trial_id).metrics.get_best_value(name)
            console.print(f"Trial {trial.trial_id}: {name} {score:.5f}")

    def load_model(self, trial: Trial) -> Any:
        if self._trials.have_weights and not self.folder.weights(trial.trial_id).exists():
            raise UserError(f"Trial {trial.trial_id} has no weights: only the best `keep_models` trials keep theirs.")
        return self._trials.load(trial)
