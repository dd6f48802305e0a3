import shutil
import time
from pathlib import Path

import pytest

from tfrec.export.publish import publish
from tfrec.online.server import Server

from . import models


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "serving"


@pytest.fixture(scope="session")
def shop_version(tmp_path_factory):
    """The published version of a run whose model is called `shop`. Do not change it."""
    run = tmp_path_factory.mktemp("run")
    (run / "manifest.json").write_text("{}")
    return publish(models.save_shop, run / "serving" / "shop", models.SHOP_REQUESTS, keep=2)


@pytest.fixture(scope="session")
def shop_server(shop_version):
    with Server(shop_version.parent, "shop", rest_port=0) as server:
        yield server


@pytest.fixture(scope="session")
def adder(tmp_path_factory):
    """Puts a published model that adds `amount` to x at `path`, in one step."""
    built = {}

    def place(path, amount=1.0):
        if amount not in built:
            base = tmp_path_factory.mktemp("adder")
            built[amount] = publish(lambda draft: models.save_adder(draft, amount), base, models.X_REQUESTS, keep=1)
        return shutil.copytree(built[amount], path.with_suffix(".tmp")).rename(path)

    return place


@pytest.fixture(scope="session")
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, "the condition never held"
            time.sleep(0.02)

    return wait
