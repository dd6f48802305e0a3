"""The tuners' mechanics, on hypermodels that cost next to nothing."""

import keras_tuner
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from keras_tuner.errors import FailedTrialError

import tfrec


@pytest.fixture(autouse=True)
def without_collecting_garbage(monkeypatch):
    """It would be most of these trials' cost."""
    monkeypatch.setattr("gc.collect", lambda: 0)


class Parabola(keras_tuner.HyperModel):
    """Least at x = 0.3. `trouble` may raise, given how many fits there have been."""

    def __init__(self, trouble=lambda fits: None):
        super().__init__()
        self.trouble, self.fitted = trouble, []

    def build(self, hp):
        hp.Float("x", 0, 1)
        return keras.Sequential()

    def fit(self, hp, model, **_):
        self.fitted.append(hp["x"])
        self.trouble(len(self.fitted))
        model.build([None, 1])
        return {"val_loss": (hp["x"] - 0.3) ** 2}


def raising(error, at):
    def trouble(fits):
        if fits in at:
            raise error

    return trouble


def with_weights(tuner):
    return {name for name in tuner.oracle.trials if tuner.folder.weights(name).exists()}


def test_bayesian_search_leaves_its_random_start_and_keeps_only_the_best_weights(tmp_path):
    hypermodel = Parabola()
    tuner = tfrec.BayesianOptimization(hypermodel, max_trials=7, directory=tmp_path, seed=1, keep_models=2)
    tuner.search()
    assert abs(tuner.get_best_hyperparameters()[0]["x"] - 0.3) < 0.03 < min(abs(x - 0.3) for x in hypermodel.fitted[:3])
    assert with_weights(tuner) == {trial.trial_id for trial in tuner.oracle.get_best_trials(2)}
    with pytest.raises(tfrec.UserError, match="keep_models"):
        tuner.load_model(tuner.oracle.get_best_trials(3)[-1])


def test_failed_trials_neither_stop_the_search_nor_count_among_the_best(tmp_path):
    hypermodel = Parabola(raising(FailedTrialError(), range(1, 5)))
    tuner = tfrec.RandomSearch(hypermodel, max_trials=5, directory=tmp_path)
    tuner.search()
    assert [hp["x"] for hp in tuner.get_best_hyperparameters(5)] == hypermodel.fitted[4:]


def test_another_error_stops_the_search_and_its_trial_is_run_again(tmp_path):
    broken, mended = Parabola(raising(KeyError("bug"), [2])), Parabola()
    with pytest.raises(KeyError):
        tfrec.RandomSearch(broken, max_trials=3, directory=tmp_path).search()
    tfrec.RandomSearch(mended, max_trials=3, directory=tmp_path).search()
    assert len(mended.fitted) == 2 and mended.fitted[0] == broken.fitted[1]


def test_overwrite_clears_a_search_and_nothing_else(tmp_path):
    hypermodel = Parabola()
    for trials, overwrite in ((2, False), (2, False), (1, True)):
        tfrec.RandomSearch(hypermodel, max_trials=trials, directory=tmp_path, overwrite=overwrite).search()
    assert len(hypermodel.fitted) == 3 and len(list(tmp_path.glob("*/trial_*"))) == 1
    with pytest.raises(tfrec.UserError, match="not a search"):
        tfrec.RandomSearch(hypermodel, directory=tmp_path.parent, project_name=tmp_path.name, overwrite=True)
    assert (tmp_path / "untitled_project" / "oracle.json").exists()


def test_two_searches_cannot_share_a_folder(tmp_path):
    second = tfrec.RandomSearch(Parabola(), directory=tmp_path)
    with pytest.raises(tfrec.UserError, match="Another search"):
        tfrec.RandomSearch(Parabola(lambda _: second.search()), directory=tmp_path).search()


ONES = np.ones((1, 1), np.float32)


def line(rate):
    """Each epoch closes the share 2 * rate of the gap between its one weight and 1."""
    model = keras.Sequential([keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros", input_shape=[1])])
    model.compile(keras.optimizers.legacy.SGD(rate), "mse", run_eagerly=True)
    return model


def test_hyperband_continues_a_model_of_your_own_from_its_weights(tmp_path):
    options = {"max_epochs": 2, "factor": 2, "max_trials": 3, "directory": tmp_path, "keep_models": 1}
    tuner = tfrec.Hyperband(lambda hp: line(hp.Float("rate", 0.05, 0.2)), **options)
    rows = tf.data.Dataset.from_tensors((ONES, ONES))
    tuner.search(rows, validation_data=rows, verbose=0)
    [hp], [model] = tuner.get_best_hyperparameters(), tuner.get_best_models()
    assert hp["tuner/initial_epoch"] == 1
    assert model.get_weights()[0].item() == pytest.approx(1 - (1 - 2 * hp["rate"]) ** 2)
    assert with_weights(tuner) == {"2"}


def test_a_model_of_your_own_keeps_its_best_epoch_or_fails_if_it_diverges(tmp_path):
    tuner = tfrec.RandomSearch(lambda hp: line(hp.Choice("rate", [0.25, 1e30])), directory=tmp_path)
    tuner.search(ONES, ONES, validation_data=(ONES, ONES / 2), epochs=3, verbose=0)
    assert sorted(trial.status for trial in tuner.oracle.trials.values()) == ["COMPLETED", "FAILED"]
    assert [model.get_weights()[0].item() for model in tuner.get_best_models(2)] == [0.5]


def test_an_objective_that_fit_does_not_report_is_explained(tmp_path):
    with pytest.raises(tfrec.UserError, match="validation_data"):
        tfrec.RandomSearch(lambda hp: line(hp.Float("rate", 0.1, 0.2)), directory=tmp_path).search(
            ONES, ONES, verbose=0
        )
