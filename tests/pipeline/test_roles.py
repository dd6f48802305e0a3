"""Every role but the item is optional."""

import json

import numpy as np
import polars as pl
import pytest
import tensorflow as tf
import yaml

import tfrec
from tfrec.export.session import LoadedModel
from tfrec.export.verify import verify
from tfrec.pipeline.loaded_run import LoadedRun


@pytest.fixture
def run_of(tmp_path, train):
    def make(events, config):
        events.write_parquet(tmp_path / "events.parquet")
        config["events"]["path"] = "events.parquet"
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
        return LoadedRun(train(tmp_path / "config.yaml"))

    return make


def test_a_feed_of_purchases_gives_scores_and_leaves_out_what_was_bought(shop, run_of):
    events = (
        shop.events.filter(click=1)
        .drop_nulls("user_id")
        .unique(["user_id", "item_id"], keep="first", maintain_order=True)
    )
    quick = {stage: {"epochs": 1} for stage in ("retrieval", "ranker", "preranker")}
    run = run_of(events, {"events": {"item": "item_id", "user": "user_id", "time": "time"}} | quick)
    measured = run.evaluate()
    assert "tasks" not in measured
    assert set(measured["funnel"]["live"]) == {"popularity", "retrieval", "preranker", "ranker"}
    assert run.predict("test")["score"].is_finite().all()
    user = events["user_id"].mode().sort()[0]
    with LoadedModel(run.export()) as model:
        assert "fuse" not in model.signatures
        assert set(model.run("serving_default", {"user_id": [user]})) == {"item_id", "score", "count", "relaxed"}
        retrieved = {item.decode() for item in model.run("retrieve", {"user_id": [user]})["item_id"][0]}
    assert retrieved - {""} == set(events["item_id"]) - set(events.filter(user_id=user)["item_id"])
    with tfrec.Recommender(run.run.path) as recommender:
        best = recommender.recommend(user=user).item_ids[0]
        recommender.record({"user_id": user, "item_id": best})
        assert best not in recommender.recommend(user=user).item_ids


@pytest.mark.parametrize("index", ["partitioned", "scann"])
def test_plain_search_on_an_approximate_index(shop, run_of, index):
    events = shop.events.filter(pl.col("query") != "", click=1).join(shop.items, "item_id", maintain_order="left")
    only_in_test = events[-1].with_columns(
        item_id=pl.lit("late"), title=pl.lit("Xylophone mallets"), split=pl.lit("test")
    )
    config = {
        "stages": ["retrieval"],
        "events": {"item": "item_id", "query": "query", "split": "split"},
        "items": {"title": "title"},
        "retrieval": {"epochs": 1, "index": index, "candidates": 50, "word_weight": 2},
    }
    run = run_of(pl.concat([events, only_in_test]), config)
    version = run.export()
    assert json.loads((version / "assets.extra/index.json").read_bytes())["recall"] >= 0.95
    with LoadedModel(version) as model:
        assert set(model.signatures) == {
            "serving_default",
            "retrieve",
            "recommend",
            "retrieve_live",
            "query_vector",
            "item_vector",
        }
        assert model.run("serving_default", {"query": ["xylophone"]})["item_id"][0, 0] == b"late"
    with tfrec.Recommender(run.run.path) as recommender:
        assert recommender.recommend(query="xylophone").item_ids[0] == "late"
    if index == "partitioned":
        eager = tf.saved_model.load(str(version))
        answer = eager.signatures["serving_default"](user_id=tf.constant([""]), query=tf.constant(["xylophone"]))
        assert answer["item_id"][0, 0] == b"late"
    report = verify(version)
    assert report.ok == (index == "partitioned")
    assert ("index: partitioned" in str(report)) == (index == "scann")


def test_any_labelled_table_with_sampled_negatives(run_of):
    rng = np.random.default_rng(0)
    age, plan = rng.uniform(18, 80, 30_000), rng.choice(["a", "b", "c"], 30_000)
    truth = 1 / (1 + np.exp(-((age - 50) / 15 + (plan == "b") - 3)))
    leaves = rng.random(len(age)) < truth
    table = pl.DataFrame(
        {
            "年龄": age,
            "price plan": plan,
            "leaves": leaves,
            "angry": leaves & (rng.random(len(age)) < 0.3),
            "truth": truth,
        }
    )
    config = {
        "stages": ["ranker"],
        "events": {"features": {"年龄": "number", "price plan": "category"}},
        "tasks": {"leaves": {"column": "leaves"}, "angry": {"column": "angry", "given": "leaves"}},
        "sampling": {"keep_negatives": 0.2},
        "ranker": {"model": "shared_bottom"},
    }
    run = run_of(table, config)
    predicted = run.predict("test")
    assert predicted.columns == [*table.columns, "p_leaves", "p_angry"]
    assert predicted["p_leaves"].mean() == pytest.approx(predicted["truth"].mean(), rel=0.08)
    assert predicted["p_angry"].mean() == pytest.approx(0.3, abs=0.06)
    assert np.corrcoef(predicted["p_leaves"], predicted["truth"])[0, 1] > 0.95
    assert run.evaluate()["tasks"]["angry"]["rows"] == predicted["leaves"].sum()
    with LoadedModel(run.export()) as model:
        served = model.run(
            "serving_default", {"年龄": predicted["年龄"].to_numpy(), "price plan": predicted["price plan"].to_list()}
        )
    np.testing.assert_allclose(served["p_leaves"], predicted["p_leaves"], atol=1e-5)


def test_a_ranker_alone_scores_candidates_with_their_own_columns(shop, run_of):
    noise = np.random.default_rng(0).normal(size=shop.events.height)
    events = shop.events.with_columns(discount=2 * pl.col("click") + noise)
    config = {
        "stages": ["ranker"],
        "events": {"item": "item_id", "user": "user_id", "candidate_features": {"discount": "number"}},
        "tasks": {"click": {"column": "click"}},
    }
    with LoadedModel(run_of(events, config).export()) as model:
        p = model.run("serving_default", {"item_id": [["i1"] * 3], "candidate_discount": [[-1, np.nan, 3]]})["p_click"][
            0
        ]
    assert p[0] < p[1] < p[2]


def test_the_papers_settings_train(shop, write_shop, train):
    def paper(config):
        config |= {"stages": ["retrieval"], "retrieval": {"preset": "paper", "epochs": 1}}

    run = LoadedRun(train(write_shop(shop, paper)))
    assert (run.config.retrieval.temperature, run.config.retrieval.hard_negatives) == (2, 684)
    before, after = (point["validation"] for point in run.trained.curves["retrieval"][:2])
    assert after > before
