"""`tfrec tune`, with real processes where they matter."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

import tfrec
from tfrec.cli.main import app
from tfrec.config import load_config


def arguments(config, out, stage="ranker", trials=2, *more):
    return ["tune", str(config), "--stage", stage, "--trials", str(trials), "--out", str(out), *more]


def tune(*given):
    return CliRunner().invoke(app, arguments(*given), catch_exceptions=False).stdout


@contextmanager
def process(*given, cwd=None):
    command = [Path(sys.executable).with_name("tfrec"), *arguments(*given)]
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, text=True) as running:
        try:
            yield running
        finally:
            running.kill()


def trials_in(folder):
    stored = [json.loads(file.read_bytes()) for file in sorted(folder.glob("trial_*/trial.json"))]
    return [(trial["status"], trial["hyperparameters"]["values"], trial["score"]) for trial in stored]


@pytest.fixture(scope="module")
def slow_learner(table, write_table):
    """It never stops early, which leaves time to kill it."""
    return write_table(table, ranker={"learning_rate": 1e-4, "epochs": 8, "patience": 8})


@pytest.fixture(scope="module")
def resumed(slow_learner, tmp_path_factory):
    """A search that was killed in its second trial: its folder, and what it printed in the end."""
    out = tmp_path_factory.mktemp("search")
    with process(slow_learner.name, out, cwd=slow_learner.parent) as running:
        while running.poll() is None and not any(out.glob("trial_1/weights/*.npz")):
            time.sleep(0.002)
    assert [status for status, *_ in trials_in(out)] == ["COMPLETED", "RUNNING"]
    first = (out / "trial_0/trial.json").stat()
    printed = tune(slow_learner, out)
    assert (out / "trial_0/trial.json").stat().st_mtime_ns == first.st_mtime_ns
    return out, printed


def test_best_yaml_has_the_best_trial_and_absolute_paths(resumed, slow_learner):
    out, printed = resumed
    (*_, own_score), (_, values, score) = trials_in(out)
    assert score > own_score and f"{own_score:.4f}" in printed and f"{score:.4f}" in printed
    best, own = load_config(out / "best.yaml"), load_config(slow_learner)
    assert best.ranker.learning_rate == values["learning_rate"] != own.ranker.learning_rate
    assert best.model_copy(update={"ranker": own.ranker}) == own
    assert not any(out.glob("processes/*/scratch/*"))


def test_a_chief_and_its_worker_find_what_the_killed_search_did(resumed, slow_learner, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    for name, value in {"ORACLE_IP": "127.0.0.1", "ORACLE_PORT": port, "TUNER_ID": "chief"}.items():
        monkeypatch.setenv(f"KERASTUNER_{name}", value)
    monkeypatch.setattr("keras_tuner.src.distribute.oracle_client.TIMEOUT", 300)
    with process(slow_learner, tmp_path) as chief:
        os.environ["KERASTUNER_TUNER_ID"] = "tuner0"
        tune(slow_learner, tmp_path)
        assert "2 of 2 trials" in chief.communicate(timeout=300)[0]
    assert trials_in(tmp_path) == trials_in(resumed[0])
    assert (tmp_path / "best.yaml").read_text() == (resumed[0] / "best.yaml").read_text()


def test_mistakes_are_found_before_tensorflow_is_needed(resumed, slow_learner, config_file, tmp_path, monkeypatch):
    monkeypatch.setattr("tfrec.cli.tune.start_tensorflow", lambda: pytest.fail("It got as far as TensorFlow."))
    mistakes = {
        "needs `retrieval` in `stages`": (config_file, tmp_path, "retrieval"),
        "fusion trials train nothing": (config_file, tmp_path, "fusion", 2, "--method", "hyperband"),
        "is not a search": (config_file, config_file.parent),
        "is a file": (config_file, config_file),
        "whose config was different": (config_file, resumed[0]),
        "whose stage was different": (slow_learner, resumed[0], "fusion"),
        "whose method was different": (slow_learner, resumed[0], "ranker", 2, "--method", "bayesian"),
    }
    for message, given in mistakes.items():
        with pytest.raises(tfrec.UserError, match=message):
            tune(*given)
    assert {file.name for file in config_file.parent.iterdir()} == {"config.yaml", "events.parquet"}
