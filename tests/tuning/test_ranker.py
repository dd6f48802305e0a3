"""The ranker's hypermodel, on a table with no item."""

import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tfrec
from tfrec.config import load_config
from tfrec.pipeline.fitting import Fitter
from tfrec.pipeline.train import set_up, train


def only(data, **space):
    return tfrec.RankerHyperModel(data, dict.fromkeys(tfrec.RankerHyperModel(data).space.options) | space)


def trained_by_a_run(config, data):
    bench = set_up(config, data.prepared, Fitter())
    train(bench)
    return bench.trained


@pytest.fixture(scope="module")
def hyperband(data, tmp_path_factory):
    """The config's own, three trials of one epoch, and the best of them taken on."""
    options = {"factor": 3, "max_trials": 5, "directory": tmp_path_factory.mktemp("search"), "keep_models": 5}
    tuner = tfrec.Hyperband(only(data, learning_rate=(0.01, 0.03)), **options)
    tuner.search()
    return tuner


def test_a_promoted_trial_ends_as_the_run_of_its_config_does(hyperband, data):
    [best] = hyperband.oracle.get_best_trials()
    parent = hyperband.oracle.trials[best.hyperparameters["tuner/trial_id"]]
    run = trained_by_a_run(hyperband.hypermodel.config(best.hyperparameters), data)
    scores = [point["validation"] for point in run.curves["ranker"]]
    assert (parent.score, best.score) == (scores[1], max(scores))
    assert parent.score < best.score
    [model] = hyperband.get_best_models()
    for tuned, trained in zip(model.get_weights(), run.models["ranker"].get_weights(), strict=True):
        np.testing.assert_array_equal(tuned, trained)


def test_the_first_trial_is_the_config_at_full_length(hyperband, data):
    first = hyperband.oracle.trials["0"].hyperparameters
    assert hyperband.hypermodel.config(first) == data.config
    assert "tuner/epochs" not in first


def test_a_search_does_not_resume_on_anything_else(hyperband, data, table, write_table):
    hypermodel, where = hyperband.hypermodel, {"directory": hyperband.directory}
    one_label_changed = table.with_columns(buy=pl.col("buy") ^ (pl.int_range(pl.len()) == 1500))
    others = {
        "data": only(tfrec.Data(write_table(one_label_changed)), **hypermodel.space.options),
        "config": only(tfrec.Data(write_table(table, seed=1)), **hypermodel.space.options),
        "space": only(data, learning_rate=(0.01, 0.04)),
    }
    for name, other in others.items():
        with pytest.raises(tfrec.UserError, match=f"whose {name} was different"):
            tfrec.Hyperband(other, **where)
    moved = only(tfrec.Data(write_table(table)), **hypermodel.space.options)
    assert len(tfrec.Hyperband(moved, **where).oracle.trials) == 5


def test_a_diverging_trial_fails_and_the_search_goes_on(data, tmp_path):
    tuner = tfrec.RandomSearch(only(data, learning_rate=[1e12]), directory=tmp_path)
    tuner.search()
    assert [trial.status for trial in tuner.oracle.trials.values()] == ["COMPLETED", "FAILED"]
    assert not tuner.folder.weights("01").exists()


def test_the_example_runs(config_file, tmp_path, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "training/tune.py"))["main"](config_file, tmp_path, "1")
    printed = capsys.readouterr().out
    assert "Score: " in printed and "auc_click" in printed
    assert load_config(tmp_path / "best.yaml") == load_config(config_file)
