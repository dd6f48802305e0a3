"""The hypermodels that need retrieval, on the smallest log that has it."""

import numpy as np
import polars as pl
import pytest

import tfrec
from tfrec.data.log import VALID
from tfrec.data.requests import sample_requests
from tfrec.pipeline import metrics
from tfrec.pipeline.evaluate_funnel import FunnelEvaluation

CONFIG = {
    "events": {"item": "item", "user": "user", "request": "list", "split": "split"},
    "tasks": {"click": {"column": "click"}, "buy": {"column": "buy"}},
    "retrieval": {"epochs": 1, "dim": 8, "negatives": 16},
    "preranker": {"epochs": 1},
    "ranker": {"epochs": 1, "model": "shared_bottom", "expert": [8], "tower": [], "cross_rank": 0},
}


@pytest.fixture(scope="module")
def events(table):
    item = pl.col("kind") + pl.Series(np.random.default_rng(0).integers(8, size=table.height)).cast(pl.String)
    return table.with_columns(item=item, user=(pl.col("list") % 20).cast(pl.String))


@pytest.fixture(scope="module")
def log(events):
    return tfrec.Data(CONFIG, events=events)


def search(hypermodel, folder, trials=1):
    tuner = tfrec.RandomSearch(hypermodel, max_trials=trials, directory=folder)
    tuner.search()
    return tuner


def scores(tuner):
    return [trial.score for trial in tuner.oracle.trials.values()]


def test_no_test_row_can_move_a_score(events, log, table, write_table, data, tmp_path):
    def with_other_test_rows(rows, **more):
        changed = rows.filter(split="test").with_columns(click=~pl.col("click"), buy=True, kind=pl.lit("z"), **more)
        return pl.concat([rows.filter(pl.col("split") != "test"), changed])

    other_log = tfrec.Data(CONFIG, events=with_other_test_rows(events, item="new" + pl.col("item")))
    other_table = tfrec.Data(write_table(with_other_test_rows(table)))
    # Fusion's score rests on a ranker that was trained, stopped and calibrated as in a trial.
    for kind, pair in ((tfrec.RetrievalHyperModel, (log, other_log)), (tfrec.FusionHyperModel, (data, other_table))):
        [one], [other] = (scores(search(kind(each), tmp_path / f"{kind.stage}{at}")) for at, each in enumerate(pair))
        assert 0 < one == other < 1


@pytest.fixture(scope="module")
def preranker(log, tmp_path_factory):
    return search(tfrec.PrerankerHyperModel(log), tmp_path_factory.mktemp("search"), trials=2)


def test_preranker_trials_differ_in_their_distance_from_the_ranker(preranker):
    own, drawn = scores(preranker)
    assert own != drawn and max(own, drawn) < 0


def test_fusion_scores_the_lists_that_are_served_from_stored_upstream_stages(preranker, log, tmp_path, monkeypatch):
    tuner = tfrec.RandomSearch(tfrec.FusionHyperModel(log, gains={"click": 1}), max_trials=1, directory=tmp_path)
    tuner.folder.upstream = preranker.folder.upstream
    monkeypatch.setattr("tfrec.models.base.Model.fit", lambda *_, **__: pytest.fail("A stage was trained again."))
    tuner.search()
    bench, requests = preranker.hypermodel.upstream, sample_requests(log.prepared.log, VALID, 2000, 0)
    evaluation = FunnelEvaluation(bench.funnel, bench.examples, requests)
    served = evaluation.lists("Serving", bench.examples.times(requests.rows), baselines=False)["ranker"]
    ndcg = metrics.ndcg(metrics.hits(served, requests.wanted), requests.totals)
    ideals = np.cumsum(1 / np.log2(np.arange(10) + 2))[requests.totals - 1]
    assert scores(tuner) == [pytest.approx(np.average(ndcg, weights=ideals))]
