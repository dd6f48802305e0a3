import json
import shutil

import polars as pl
import pytest
from typer.testing import CliRunner

from tfrec.cli.files import write_table
from tfrec.cli.main import app
from tfrec.data.run_folder import Run
from tfrec.errors import UserError
from tfrec.pipeline.explain import explain_request


def invoke(*arguments):
    return CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False, env={"COLUMNS": "200"})


@pytest.fixture
def copied(shop_run, tmp_path):
    return shutil.copytree(shop_run.path, tmp_path / "run", ignore=shutil.ignore_patterns("serving"))


def test_the_demo_runs_everything_quietly(command, tmp_path):
    done = command("demo", "--out", tmp_path / "demo", "--requests", 600)
    assert done.returncode == 0, done.stderr
    assert "A guest searches 'adidas shoes'" in done.stdout
    assert not [line for line in done.stderr.splitlines() if " s" not in line or "tensorflow" in line.lower()]
    run = tmp_path / "demo/run"
    assert {"config.yaml", "manifest.json", "metrics.json", "report.html"} <= {path.name for path in run.iterdir()}
    assert (run / "serving/shop/1/saved_model.pb").exists()
    funnel = json.loads((run / "metrics.json").read_bytes())["funnel"]
    assert funnel["live"]["ranker"]["ndcg@10"]["mean"] > 2 * funnel["live"]["popularity"]["ndcg@10"]["mean"]


def test_predict_keeps_the_splits_rows_and_columns(shop, shop_run, tmp_path):
    invoke("predict", shop_run.path, "--split", "valid", "--out", tmp_path / "p.parquet")
    predicted = pl.read_parquet(tmp_path / "p.parquet")
    assert predicted.select(shop.events.columns).equals(shop.events.filter(split="valid"))
    assert predicted["p_click"].mean() == pytest.approx(predicted["click"].mean(), rel=0.15)


def test_recommend_for_a_file_of_queries(shop_run, served, tmp_path):
    (tmp_path / "queries.txt").write_text("\ufeffshoes\r\n连衣裙\r\n", encoding="utf-8")
    invoke("recommend", shop_run.path, "--queries", tmp_path / "queries.txt", "-k", 3, "--out", tmp_path / "top.csv")
    expected = served.run("serving_default", {"query": ["shoes", "连衣裙"]})["item_id"][:, :3]
    assert pl.read_csv(tmp_path / "top.csv")["item_id"].to_list() == [item.decode() for item in expected.ravel()]


def test_explain_follows_results_and_other_items(loaded, shop, regulars):
    available = shop.items.filter("available")
    nike = available.filter(brand="Nike")["item_id"][0]
    table, fate = explain_request(loaded, regulars[0], "adidas shoes", 5, nike)
    assert "relevance control" in fate
    assert table["ranker"].to_list() == [1, 2, 3, 4, 5]
    assert table.select(pl.sum_horizontal("^.* part$")).to_series().to_list() == pytest.approx(
        table["score"].to_list(), rel=1e-4
    )
    gone = shop.items.filter(~pl.col("available"))["item_id"][0]
    assert "before retrieval" in explain_request(loaded, "", "", 5, gone)[1]


def test_csv_text_cannot_become_a_formula(tmp_path):
    write_table(pl.DataFrame({"title": ["=1+1", "plain"], "score": [-1.0, 2.0]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "title,score\n'=1+1,-1.0\nplain,2.0\n"


def test_a_folder_that_is_no_run_is_left_alone(command, shop, write_shop, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    done = command("run", write_shop(shop), "--out", tmp_path)
    assert (done.returncode, "Traceback" in done.stderr, "not a run" in done.stderr) == (2, False, True)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_a_failed_run_leaves_the_last_good_one(shop, write_shop, copied):
    def diverging(config):
        config |= {"stages": ["ranker"], "ranker": {"learning_rate": 1e30}}

    before = {path: path.read_bytes() for path in copied.rglob("*") if path.is_file()}
    with pytest.raises(UserError, match="diverged"):
        invoke("run", write_shop(shop, diverging), "--out", copied)
    assert {path: path.read_bytes() for path in copied.rglob("*") if path.is_file()} == before


def test_a_run_has_one_writer(copied):
    with Run.open(copied), pytest.raises(UserError, match="Another tfrec command"):
        invoke("train", copied)


def test_settings_that_need_training_are_not_served_from_old_weights(copied):
    config = copied / "config.yaml"
    config.write_text(config.read_text(encoding="utf-8").replace("experts: 4", "experts: 8"), encoding="utf-8")
    with pytest.raises(UserError, match=r"`ranker` has changed.*tfrec train"):
        invoke("export", copied)
