import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tensorflow as tf
import tf_keras as keras

import tfrec
from tfrec.data.shop import simulate_shop
from tfrec.export.session import LoadedModel
from tfrec.layers.lookup import fingerprint
from tfrec.pipeline.metrics import auc

ROOT = Path(__file__).parents[2]
RNG = np.random.default_rng(0)
AGE, PLAN = RNG.uniform(18, 80, 4000), RNG.choice(["a", "b", "c"], 4000)
LEAVES = RNG.logistic(size=4000) < (AGE - 50) / 10 + (PLAN == "b") - 1
TABLE = pl.DataFrame({"age": AGE, "plan": PLAN, "leaves": LEAVES, "weight": np.where(LEAVES, 9.0, 1.0)})
CONFIG = {"events": {"features": {"age": "number", "plan": "category"}}, "tasks": {"leaves": {"column": "leaves"}}}


@keras.saving.register_keras_serializable("tests")
class Squares(keras.layers.Dense):
    def call(self, values):
        return tf.square(super().call(values))


@pytest.fixture(scope="module")
def data():
    return tfrec.Data(CONFIG, events=TABLE.to_pandas())


def test_stock_callbacks_metrics_own_layers_and_saving(data, tmp_path):
    tower = keras.Sequential([keras.layers.Dense(4, "tanh")])
    model = data.model(tfrec.MMoE, experts=2, expert_layer=Squares(5), tower_layer=tower)
    model.compile(keras.optimizers.Adam(0.01), metrics=[keras.metrics.BinaryAccuracy("accuracy")])
    callbacks = [
        keras.callbacks.EarlyStopping("val_auc_leaves", mode="max", restore_best_weights=True),
        keras.callbacks.ModelCheckpoint(str(tmp_path / "best.keras"), save_best_only=True),
        keras.callbacks.TensorBoard(str(tmp_path / "logs")),
    ]
    valid, test = (data.batches(model, split) for split in ("valid", "test"))
    history = model.fit(data.batches(model), validation_data=valid, epochs=3, callbacks=callbacks, verbose=0).history
    assert [type(expert) for expert in model.own_experts] == [Squares] * 2
    assert list((tmp_path / "logs/train").glob("events.*"))
    assert history["accuracy"][-1] > 0.7

    p, labels = model.predict(test, verbose=0)["p_leaves"], data.rows("test")["leaves"].to_numpy()
    measured = model.evaluate(test, return_dict=True, verbose=0)
    assert measured["auc_leaves"] == pytest.approx(auc(labels, p), abs=2e-3)
    assert measured["auc_leaves"] > 0.8
    assert measured["loss"] == pytest.approx(-np.log(np.where(labels, p, 1 - p)).mean(), rel=1e-4)
    reloaded = tfrec.load_model(tmp_path / "best.keras")
    assert reloaded.evaluate(valid, return_dict=True, verbose=0)["loss"] == pytest.approx(min(history["val_loss"]))

    with LoadedModel(data.funnel(model).export(tmp_path / "serving")) as served:
        rows = data.rows("test")
        answer = served.run("serving_default", {"age": rows["age"].to_numpy(), "plan": rows["plan"].to_list()})
    np.testing.assert_allclose(answer["p_leaves"], model.predict(test, verbose=0)["p_leaves"], atol=1e-5)


def test_sample_weights_count(data):
    model = data.model(tfrec.SharedBottom)
    model.compile()
    model.fit(data.batches(model, sample_weight="weight"), epochs=3, verbose=0)
    assert model.predict(data.batches(model, "test"), verbose=0)["p_leaves"].mean() > LEAVES.mean() + 0.2


def test_each_epoch_is_shuffled_anew(data):
    batches = data.batches(data.model(tfrec.SharedBottom))
    first, second = (np.concatenate([inputs["scene_numbers"] for inputs, _, _ in batches]).ravel() for _ in range(2))
    assert len(first) == data.rows("train").height
    assert (first != second).any()
    np.testing.assert_array_equal(np.sort(first), np.sort(second))


@pytest.mark.parametrize("batch", [0, 512])
def test_a_dataset_gives_what_a_frame_does(data, batch):
    rows = tf.data.Dataset.from_tensor_slices({name: TABLE[name].to_numpy() for name in TABLE.columns})
    assert tfrec.Data(CONFIG, events=rows.batch(batch) if batch else rows).schema == data.schema


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda data: data.model(tfrec.MMoE, epoch=2), "Did you mean 'epochs'"),
        (lambda data: data.model(tfrec.MGDSPR), "needs events.item"),
        (lambda data: data.model(keras.Sequential), "Expected MGDSPR"),
        (lambda data: data.rows("validation"), "train, valid, test"),
        (lambda data: data.batches(None, sample_weight="plan"), "sample_weight must"),
        (lambda data: data.batches(None, sample_weight="height"), "sample_weight must"),
        (lambda data: data.funnel(), "at least one model"),
        (lambda data: tfrec.Data(CONFIG, events=TABLE.drop("age")), "'age'"),
    ],
)
def test_mistakes_are_named(data, mistake, message):
    with pytest.raises(tfrec.UserError, match=message):
        mistake(data)


def test_the_wrong_import_order_gives_the_fix():
    code = "import os; del os.environ['TF_USE_LEGACY_KERAS']; import tensorflow as tf; tf.keras.layers"
    code += "; import tfrec; tfrec.MMoE"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "Put `import tfrec` before" in done.stderr


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate_shop(users=60, items=150, requests=500).write(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(encoding="utf-8"), re.DOTALL):
        exec(example, names)
    assert (tmp_path / "serving/shop/1/saved_model.pb").exists()
    assert len(names["p"]["p_click"]) == names["data"].rows("test").height


def test_a_user_deleted_after_the_log_was_prepared_is_not_exported(tmp_path):
    events = simulate_shop(users=60, items=150, requests=500).events
    gone, stays = events.filter(click=1)["user_id"].drop_nulls().value_counts(sort=True)["user_id"][:2]
    events = events.with_columns(query="asked by " + pl.col("user_id"), city="home of " + pl.col("user_id"))
    config = {
        "events": {"item": "item_id", "user": "user_id", "time": "time", "query": "query"},
        "users": {"deleted": tmp_path / "deleted.txt", "features": {"city": "category"}},
        "tasks": {"click": {"column": "click"}},
    }
    data = tfrec.Data(config, events=events)
    funnel = data.funnel(data.model(tfrec.SharedBottom))
    (tmp_path / "deleted.txt").write_text(gone)
    version = funnel.export(tmp_path / "serving")
    stored = b"".join(file.read_bytes() for file in version.rglob("*") if file.is_file())
    for start in ("", "asked by ", "home of "):
        found = [fingerprint(start + user.lower()).numpy().tobytes() in stored for user in (gone, stays)]
        assert found == [False, True], start
    with LoadedModel(version) as served:
        asked = {"user_id": ["", gone, stays], "item_id": [events["item_id"][:5].to_list()] * 3}
        guest, forgotten, known = served.run("rank", asked)["score"]
    np.testing.assert_allclose(forgotten, guest, rtol=1e-6)
    assert not np.allclose(known, guest)


def test_the_keras_example_runs(tmp_path):
    example = runpy.run_path(str(ROOT / "training/keras_funnel.py"))
    funnel = example["train"](requests=500, epochs=1).evaluate()["funnel"]
    assert funnel["live"]["ranker"]["ndcg@10"]["mean"] > 2 * funnel["live"]["popularity"]["ndcg@10"]["mean"]
    assert funnel["consistency"]["preranker"] > 0.9
