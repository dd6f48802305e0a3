import keras_tuner
import numpy as np
import polars as pl
import pytest

import tfrec

GAINS = {"click": 1, "buy": 10}


@pytest.fixture(scope="module")
def tuner(table, write_table, tmp_path_factory):
    data = tfrec.Data(write_table(table, ranker={"learning_rate": 0.03}))
    tuner = tfrec.RandomSearch(tfrec.FusionHyperModel(data, gains=GAINS), directory=tmp_path_factory.mktemp("search"))
    tuner.search()
    return tuner


def test_a_valuable_task_gets_more_weight(tuner):
    [fusion] = tuner.get_best_models()
    assert fusion.settings.weights["click"] == 1 < fusion.settings.weights["buy"]
    assert tuner.oracle.get_best_trials()[0].score > tuner.oracle.trials["00"].score + 0.05


def test_the_score_is_the_pooled_ndcg_of_the_validation_lists(tuner, table):
    data, ranker = tuner.hypermodel.data, tuner.hypermodel.upstream.funnel.ranker
    p = ranker.predict(data.batches(ranker, "valid"), verbose=0)
    rows = data.rows("valid").with_columns(
        score=p["p_click"] + p["p_buy"], gain=sum(gain * pl.col(task).cast(pl.Int8) for task, gain in GAINS.items())
    )

    def discounted(by):
        lists = rows.sort("list", by, descending=True, maintain_order=True)["gain"].to_numpy().reshape(-1, 8)
        return (lists / np.log2(np.arange(8) + 2)).sum()

    assert tuner.oracle.trials["00"].score == pytest.approx(discounted("score") / discounted("gain"))


@pytest.mark.parametrize(
    ("fusion", "ranges", "gains"),
    [
        ({"weights": {"click": 1, "buy": -3}}, {"weights.buy": (-90, -0.1)}, [1, -1]),
        ({"formula": "click_weighted", "weights": {"buy": 3}}, {"weights.buy": (0.1, 90)}, [1, 1]),
        ({"formula": "power_product", "exponents": {"buy": 0}}, {"exponents.click": (0.1, 2)}, [1, 0]),
    ],
)
def test_the_space_and_the_gains_follow_the_formula_and_keep_signs(table, write_table, fusion, ranges, gains):
    hypermodel = tfrec.FusionHyperModel(tfrec.Data(write_table(table, fusion=fusion)))
    hp = keras_tuner.HyperParameters()
    hypermodel.config(hp)
    assert {each.name: (each.min_value, each.max_value) for each in hp.space} == ranges
    assert list(hypermodel.gains.values()) == gains
