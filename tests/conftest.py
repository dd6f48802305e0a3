"""One small shop, trained and exported once for all the tests that read it."""

import gc
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import tfrec.quiet

tfrec.quiet.import_tensorflow()

from tfrec.config import load_config  # noqa: E402
from tfrec.data.run_folder import Run  # noqa: E402
from tfrec.data.shop import simulate_shop  # noqa: E402
from tfrec.export.session import LoadedModel  # noqa: E402
from tfrec.pipeline.loaded_run import LoadedRun  # noqa: E402
from tfrec.pipeline.prepare import prepare_into  # noqa: E402
from tfrec.pipeline.train_run import train_into  # noqa: E402

QUICK = {stage: {"epochs": 2} for stage in ("retrieval", "preranker", "ranker")}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a trained model go to one process."""
    sharing = {item.path for item in items if "shop_run" in item.fixturenames}
    for item in items:
        item.add_marker(pytest.mark.xdist_group("shop" if item.path in sharing else item.path.stem))


def pytest_sessionfinish():
    gc.freeze()  # Or Python would spend a minute at exit collecting TensorFlow's graphs.


@pytest.fixture(scope="session")
def command():
    """Runs the installed command in a process of its own."""

    def run(*arguments):
        return subprocess.run(
            [Path(sys.executable).with_name("tfrec"), *map(str, arguments)], capture_output=True, text=True
        )

    return run


@pytest.fixture(scope="session")
def shop():
    return simulate_shop(users=200, items=600, requests=2000)


@pytest.fixture(scope="session")
def write_shop(tmp_path_factory):
    """Writes a shop and its config with short training. `change` edits the config."""

    def write(shop, change=lambda config: None):
        path = shop.write(tmp_path_factory.mktemp("shop"))
        config = yaml.safe_load(path.read_text(encoding="utf-8")) | {name: dict(each) for name, each in QUICK.items()}
        change(config)
        path.write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
        return path

    return write


@pytest.fixture(scope="session")
def train():
    """Prepares and trains a config beside its file, and returns the run."""

    def run(config_path):
        config = load_config(config_path)
        with Run.open(config_path.parent / "run", create=True) as folder:
            train_into(folder, config, prepare_into(folder, config))
        return folder

    return run


@pytest.fixture(scope="session")
def shop_run(shop, write_shop, train):
    return train(write_shop(shop))


@pytest.fixture(scope="session")
def loaded(shop_run):
    """The Keras models, with the test rows' state."""
    return LoadedRun(shop_run)


@pytest.fixture(scope="session")
def version(shop_run, command):
    """An export without the test rows, made by another process from the saved weights."""
    done = command("export", shop_run.path, "--before", "test")
    assert done.returncode == 0, done.stderr
    return Path(done.stdout.strip())


@pytest.fixture(scope="session")
def served(version):
    with LoadedModel(version) as model:
        yield model


@pytest.fixture(scope="session")
def regulars(shop):
    """The users with the most training rows."""
    train = shop.events.filter(split="train").drop_nulls("user_id")
    return train["user_id"].value_counts().sort("count", "user_id", descending=True)["user_id"][:8].to_list()
