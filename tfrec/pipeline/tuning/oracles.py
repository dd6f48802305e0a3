"""keras-tuner's oracles, made to survive a kill at any moment, start from the defaults and delete useless weights."""

import json
import shutil
from pathlib import Path
from typing import Any

import keras_tuner
from keras_tuner import oracles
from keras_tuner.engine.trial import Trial, TrialStatus

from tfrec.data.run_folder import write_atomically
from tfrec.pipeline.tuning.folder import SearchFolder

# Hyperband's own entries in a trial's values.
PARENT, EPOCHS, FIRST_EPOCH = "tuner/trial_id", "tuner/epochs", "tuner/initial_epoch"
_UNFINISHED = (TrialStatus.RUNNING, TrialStatus.INVALID)


class Oracle(keras_tuner.Oracle):
    """The tuner sets the three attributes."""

    folder: SearchFolder
    defaults_first: bool
    keep_models: int

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        if self.defaults_first and not self.trials:
            return {"status": TrialStatus.RUNNING, "values": {hp.name: hp.default for hp in self.hyperparameters.space}}
        return super().populate_space(trial_id)

    def get_best_trials(self, num_trials: int = 1) -> list[Trial]:
        """keras-tuner would fill the list up with failed trials. Of equal ones, the earliest comes first."""
        return [trial for trial in super().get_best_trials(num_trials) if trial.status == TrialStatus.COMPLETED]

    def _trial_file(self, trial_id: str) -> Path:
        return Path(self._get_trial_dir(trial_id)) / "trial.json"

    def _save_trial(self, trial: Trial) -> None:
        write_atomically(self._trial_file(trial.trial_id), json.dumps(trial.get_state()))

    def save(self) -> None:
        write_atomically(self.folder.oracle_file, json.dumps(self.get_state()))

    def reload(self) -> None:
        """Each trial's own file says whether it ended. keras-tuner's list of running ones lags behind."""
        state = json.loads(self.folder.oracle_file.read_bytes())
        self.trials = {name: Trial.load(str(self._trial_file(name))) for name in state["start_order"]}
        self.set_state(state)
        self.ongoing_trials: dict[str, Trial] = {}
        self._retry_queue = [name for name, trial in reversed(self.trials.items()) if trial.status in _UNFINISHED]
        for name in self._retry_queue:
            # Without a score that it may have reported just before the kill.
            self.trials[name] = Trial(self.trials[name].hyperparameters, name)

    def _worth_keeping(self) -> set[str]:
        unfinished = [trial for trial in self.trials.values() if trial.status in _UNFINISHED]
        parents = {trial.hyperparameters.values.get(PARENT) for trial in unfinished}
        return {trial.trial_id for trial in (*unfinished, *self.get_best_trials(self.keep_models))} | parents

    @keras_tuner.synchronized
    def end_trial(self, trial: Trial) -> None:
        super().end_trial(trial)
        for name in self.trials.keys() - self._worth_keeping():
            shutil.rmtree(self.folder.weights(name), ignore_errors=True)


class RandomOracle(Oracle, oracles.RandomSearchOracle):
    pass


class BayesianOracle(Oracle, oracles.BayesianOptimizationOracle):
    pass


class HyperbandOracle(Oracle, oracles.HyperbandOracle):
    def _worth_keeping(self) -> set[str]:
        """Also the trials that may yet be promoted."""
        kept = super()._worth_keeping()
        ranked = [trial.trial_id for trial in self.get_best_trials(len(self.trials))]
        for bracket in self._brackets:
            rounds = bracket["rounds"]
            for number in range(1, len(rounds)):
                entered, promoted = {each["id"] for each in rounds[number - 1]}, {e["past_id"] for e in rounds[number]}
                places = self._get_size(bracket["bracket_num"], number) - len(promoted)
                kept.update([name for name in ranked if name in entered - promoted][:places])
        return kept
