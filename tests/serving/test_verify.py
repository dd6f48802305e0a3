import shutil

import numpy as np
import pytest
import tensorflow as tf

from tfrec.errors import UserError
from tfrec.export.c_process import run_in_c_api
from tfrec.export.compare import differences
from tfrec.export.publish import publish
from tfrec.export.session import LoadedModel
from tfrec.export.verify import verify
from tfrec.export.warmup import WARMUP_FILE

from . import models

WEIGHTS = "variables/variables.data-00000-of-00001"


def test_a_published_export_passes_without_remarks(shop_version):
    report = verify(shop_version)
    assert (report.problems, report.notes) == ([], [])
    assert report.signatures_run == ["recommend", "retrieve", "serving_default"]


@pytest.mark.parametrize(
    ("function", "named", "runtime_error"),
    [
        (lambda x: tf.py_function(lambda x: x, [x], tf.float32), "Python function (EagerPyFunc)", "PyFunc"),
        (tf.function(lambda x: x * 2, jit_compile=True, autograph=False), "forces XLA", "XLA compilation disabled"),
    ],
)
def test_what_only_python_tensorflow_can_run_is_named_and_does_fail(tmp_path, function, named, runtime_error):
    models.save_function(tmp_path, function)
    assert named in str(verify(tmp_path))
    with LoadedModel(tmp_path) as model:
        call = (model.signatures["serving_default"], {"x": np.float32([1])})
    try:
        [error] = run_in_c_api(tmp_path, [call])
    except UserError as load_error:
        error = str(load_error)
    assert runtime_error in error


def test_scann_needs_its_op(tmp_path):
    pytest.importorskip("scann")
    version = publish(models.save_scann_shop, tmp_path, models.SHOP_REQUESTS, keep=1, custom_ops=True)
    [problem] = verify(version).problems
    assert "Scann>ScannSearchBatched" in problem and "index: partitioned" in problem
    with pytest.raises(UserError, match="Op type not registered"):
        run_in_c_api(version, [])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "saved_model.pb").unlink(), "Cannot read"),
        (lambda folder: (folder / "saved_model.pb").write_bytes(b"junk"), "damaged or incomplete"),
        (lambda folder: shutil.rmtree(folder / "variables"), "no variables/variables.index"),
        (lambda folder: (folder / WEIGHTS).write_bytes(b"\0" * 1000), "does not load"),
        (lambda folder: (folder / WARMUP_FILE).write_bytes(b"junk" * 10), "warm-up file"),
    ],
)
def test_damage_is_found(tmp_path, adder, damage, message):
    damage(adder(tmp_path / "1"))
    [problem] = verify(tmp_path / "1").problems
    assert message in problem


def test_other_weights_are_found(tmp_path, adder):
    shutil.copytree(adder(tmp_path / "2", 2.0) / "variables", adder(tmp_path / "1") / "variables", dirs_exist_ok=True)
    assert verify(tmp_path / "1").problems == [
        "serving_default does not answer as it did at export: y[0] is 3.0, not 2.0."
    ]


def test_it_says_what_it_could_not_run(tmp_path, adder):
    (adder(tmp_path / "1") / WARMUP_FILE).unlink()
    report = verify(tmp_path / "1")
    assert report.ok
    assert report.notes == ["Not run, for lack of a warm-up record: serving_default."]


@pytest.mark.parametrize(
    ("function", "obstacle"), [(tf.reduce_sum, "first dimension"), (tf.nn.softmax, "row 0 gets another answer alone")]
)
def test_it_warns_of_signatures_that_batching_would_break(tmp_path, function, obstacle):
    report = verify(publish(lambda folder: models.save_function(folder, function), tmp_path, models.X_REQUESTS, 1))
    assert report.ok
    assert obstacle in report.notes[0]


@pytest.mark.parametrize(
    ("items", "same"), [("abcd", True), ("acbd", True), ("abcz", True), ("bacd", False), ("zbcd", False)]
)
def test_only_tied_items_may_change_places(items, same):
    def answer(items):
        return {
            "item_id": np.array([[item.encode() for item in items]], dtype=object),
            "score": np.float32([[3, 2.000001, 2, 1]]),
            "p_click": np.float32([[ord(item) for item in items]]),
        }

    assert (not differences(answer("abcd"), answer(items))) == same
