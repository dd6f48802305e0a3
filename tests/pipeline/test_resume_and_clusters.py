"""Training in real processes that are killed on the way."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import yaml

from tfrec.config import load_config
from tfrec.config.root import Distribute
from tfrec.data.run_folder import Run
from tfrec.data.shop import simulate_shop
from tfrec.errors import UserError
from tfrec.export.verify import verify
from tfrec.pipeline.batches import Reader, Shuffle
from tfrec.pipeline.loaded_run import LoadedRun
from tfrec.pipeline.prepare import prepare_into
from tfrec.pipeline.train_run import train_into
from tfrec.pipeline.trained import read_training

TFREC = Path(sys.executable).with_name("tfrec")
LAUNCHER = Path(__file__).parents[2] / "training/local_cluster.py"
# A cluster's tasks listen on all interfaces, so they get a network that has only loopback.
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
CONFIG = {
    "events": {"path": "events.parquet", "item": "item_id", "user": "user_id", "query": "query", "split": "split"},
    "items": {"path": "items.parquet", "title": "title"},
    "tasks": {"click": {"column": "click"}},
    "retrieval": {"epochs": 4, "patience": 9, "granularities": ["words"], "dim": 16, "negatives": 64},
    "ranker": {"epochs": 2, "min_count": 2, "experts": 2, "dropout": 0.1},
    "preranker": {"epochs": 2},
    "distribute": {"min_shard_bytes": 1024},
}


def can_isolate():
    return shutil.which("unshare") and shutil.which("ip") and subprocess.run([*ISOLATED, "true"]).returncode == 0


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    path = simulate_shop(users=100, items=200, requests=900).write(tmp_path_factory.mktemp("cluster"))
    path.write_text(yaml.safe_dump(CONFIG), encoding="utf-8")
    config = load_config(path)
    with Run.open(path.parent / "run", create=True) as run:
        run.commit(config, prepare_into(run, config), None)
    return run.path


@pytest.fixture
def fresh(prepared, tmp_path):
    return shutil.copytree(prepared, tmp_path / "run")


def train_here(path):
    with Run.open(path, write=True) as run:
        train_into(run, run.config(), run.part("prepared", run.config()))
    return run.part("models", run.config())


@pytest.fixture(scope="module")
def alone(prepared, tmp_path_factory):
    return train_here(shutil.copytree(prepared, tmp_path_factory.mktemp("alone") / "run"))


def wait_for_a_checkpoint(run, process):
    while not list(run.glob("unfinished/*/training-retrieval.npz")):
        assert process.poll() is None
        time.sleep(0.01)


def test_training_resumes_after_a_kill_to_the_same_weights(fresh, alone):
    with subprocess.Popen([TFREC, "train", fresh]) as process:
        wait_for_a_checkpoint(fresh, process)
        process.kill()
    [checkpoint] = fresh.glob("unfinished/*/training-retrieval.npz")
    assert '"finished": false' in np.load(checkpoint)["progress"].item()
    resumed = train_here(fresh)
    assert read_training(resumed) == read_training(alone)
    assert not (fresh / "unfinished").exists()
    for name in ("retrieval", "ranker", "matcher", "relevance", "preranker"):
        ours, theirs = (tf.train.load_checkpoint(str(folder / name)) for folder in (resumed, alone))
        for key in (key for key in theirs.get_variable_to_shape_map() if key.startswith("model/")):
            np.testing.assert_array_equal(ours.get_tensor(key), theirs.get_tensor(key), key)


@pytest.mark.skipif(not can_isolate(), reason="Needs `unshare`, `ip` and the right to make a network namespace")
@pytest.mark.parametrize("servers", [0, 2], ids=["multi_worker", "parameter_server"])
def test_a_cluster_survives_a_killed_worker_and_matches_one_process(fresh, alone, servers):
    command = [*ISOLATED, sys.executable, LAUNCHER, fresh, "--servers", str(servers), "--restarts", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as launcher:
        try:
            second_worker = [launcher.stdout.readline() for _ in range(2)][1]
            wait_for_a_checkpoint(fresh, launcher)
            os.kill(int(re.fullmatch(r"worker 1 is process (\d+)\n", second_worker)[1]), signal.SIGKILL)
            assert launcher.wait(600) == 0
        finally:
            if launcher.poll() is None:
                os.killpg(launcher.pid, signal.SIGKILL)
        assert "worker 1 is process" in launcher.stdout.read()
    run = LoadedRun(Run(fresh))
    for stage, tolerance in {"retrieval": 0.03, "ranker": 0.02, "preranker": 0.15}.items():
        spread, single = (curves[stage] for curves in (run.trained.curves, read_training(alone)["curves"]))
        best, expected = (max(point["validation"] for point in curve) for curve in (spread, single))
        assert best > spread[0]["validation"], stage
        assert best == pytest.approx(expected, abs=tolerance), stage
    if servers:
        assert verify(run.export()).ok


def test_mirrored_replicas_learn_what_one_device_does(fresh, alone):
    config = yaml.safe_load((fresh / "config.yaml").read_text(encoding="utf-8"))
    (fresh / "config.yaml").write_text(yaml.safe_dump(config | {"stages": ["ranker"]}), encoding="utf-8")
    code = """if True:
        import sys, tfrec, tensorflow as tf
        from tfrec.cli.runs import Path, train
        from tfrec.config.root import Distribute
        tf.config.set_logical_device_configuration(
            tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
        )
        mirrored = tf.distribute.MirroredStrategy
        tf.distribute.MirroredStrategy = lambda: mirrored(["CPU:0", "CPU:1"])
        Distribute.strategy_in = lambda *_: "mirrored"
        train(Path(sys.argv[1]))
    """
    subprocess.run([sys.executable, "-c", code, fresh], check=True)
    found, expected = LoadedRun(Run(fresh)).trained.curves["ranker"], read_training(alone)["curves"]["ranker"]
    assert found[-1]["validation"] == pytest.approx(expected[-1]["validation"], abs=0.02)
    assert found[-1]["loss"] == pytest.approx(expected[-1]["loss"], rel=0.05)


def take(batches, count):
    return [next(batches)[0].tolist() for _ in range(count)]


def test_workers_read_their_own_rows_and_together_all():
    shuffle = Shuffle(1001, 100, seed=0)
    steps = shuffle.steps_per_epoch
    one, other = (np.concatenate(take(shuffle(0, Reader(worker, 2, 2)), steps)) for worker in (0, 1))
    assert sorted([*one, *other]) == list(range(1001))
    assert one.max() < other.min()


def test_batches_can_be_entered_at_any_step(monkeypatch):
    monkeypatch.setattr("tfrec.pipeline.batches._SHARD_ROWS", 300)
    shuffle = Shuffle(1000, 64, seed=3)
    whole = take(shuffle(0, Reader()), 40)
    assert sorted(np.concatenate(whole[: shuffle.steps_per_epoch])) == list(range(1000))
    for start in (1, 4, 17):
        assert take(shuffle(start, Reader()), 40 - start) == whole[start:]


@pytest.mark.parametrize(
    ("strategy", "tf_config", "message"),
    [("auto", "[", "not a JSON"), ("multi_worker", "", "`worker`"), ("auto", '{"cluster": {"ps": []}}', "`chief`")],
)
def test_a_wrong_cluster_is_explained(strategy, tf_config, message):
    with pytest.raises(UserError, match=message):
        Distribute(strategy=strategy).strategy_in({"TF_CONFIG": tf_config})


def test_the_kubernetes_job_describes_its_own_workers():
    job, service, _ = yaml.safe_load_all(LAUNCHER.with_name("kubernetes.yaml").read_text(encoding="utf-8"))
    tf_config = job["spec"]["template"]["spec"]["containers"][0]["env"][1]["value"].replace("$(INDEX)", "1")
    assert Distribute().strategy_in({"TF_CONFIG": tf_config}) == "multi_worker"
    hosts = [address.split(":")[0] for address in json.loads(tf_config)["cluster"]["worker"]]
    names = job["metadata"]["name"], service["metadata"]["name"]
    assert hosts == [f"{names[0]}-{index}.{names[1]}" for index in range(job["spec"]["completions"])]
