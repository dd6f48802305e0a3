import keras_tuner
import pytest

import tfrec


def test_the_defaults_are_the_config_even_outside_the_given_options(data):
    space = {"learning_rate": (0.1, 1.0), "bins": (2, 4), "clip_norm": [1.0], "average_weights": [False]}
    hypermodel, hp = tfrec.RankerHyperModel(data, space), keras_tuner.HyperParameters()
    assert hypermodel.config(hp) == data.config
    [rate] = [each for each in hp.space if each.name == "learning_rate"]
    assert (rate.min_value, rate.max_value, rate.sampling) == (0.002, 1.0, "log")


def test_values_reach_the_config_and_none_removes_a_setting(data):
    space = {"dropout": None, "clip_norm": [1.0], "average_weights": [False], "optimizer": ["adagrad"]}
    hypermodel, hp = tfrec.RankerHyperModel(data, space), keras_tuner.HyperParameters()
    hypermodel.config(hp)
    assert "dropout" not in hp.values
    hp.values |= {"expert": "[64, 32]", "clip_norm": "1.0", "average_weights": "false", "optimizer": "adagrad"}
    changed = {"expert": [64, 32], "clip_norm": 1.0, "average_weights": False, "optimizer": "adagrad"}
    assert hypermodel.config(hp).ranker == data.config.ranker.model_copy(update=changed)


def test_a_nested_setting_with_a_whole_default_takes_fractions(table):
    data = tfrec.Data({"events": {"item": "kind", "split": "split"}}, events=table)
    hypermodel, hp = tfrec.RetrievalHyperModel(data, {"windows.short_term_days": [2.5]}), keras_tuner.HyperParameters()
    hypermodel.config(hp)
    assert [each.values for each in hp.space if each.name.startswith("windows")] == [[2.5, 10]]
    hp.values["windows.short_term_days"] = 2.5
    assert hypermodel.config(hp).retrieval.windows.short_term_days == 2.5


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"learning_rat": (0.1, 1.0)}, "Did you mean 'learning_rate'"),
        ({"dropout": (0.0, 1.5)}, "ranker.dropout"),
        ({"expert": (8, 16)}, "takes a list of choices"),
        ({"dropout": 0.1}, "takes a list of choices"),
        ({"requests": [100]}, "cannot be tuned"),
    ],
)
def test_a_bad_space_is_refused_before_any_trial(data, space, message):
    with pytest.raises(tfrec.UserError, match=message):
        tfrec.RankerHyperModel(data, space)
