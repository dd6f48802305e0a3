import runpy
import shutil
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
import yaml

from tfrec.config import load_config
from tfrec.data.run_folder import Run
from tfrec.data.shop import simulate_shop
from tfrec.data.storage import map_frame, write_frame
from tfrec.export.warmup import WARMUP_FILE
from tfrec.online.models import LocalModels
from tfrec.online.recommender import Recommender
from tfrec.online.server import Server
from tfrec.online.store import FeatureStore
from tfrec.pipeline.prepare import prepare_into

from .redis_server import RedisServer


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(params=["embedded", "redis"])
def store_settings(request):
    if request.param == "embedded":
        return {}
    server = request.getfixturevalue("redis_server")
    server.client.flushall()
    return {"url": server.url, "timeout_seconds": 30}


@pytest.fixture(scope="session")
def replaying():
    """The functions of the benchmark that compares a store with the training examples."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/live_replay.py")))


@pytest.fixture(scope="session")
def prepare():
    """Prepares a config into the folder `run` beside it, with no training."""

    def into_run(path):
        config = load_config(path)
        with Run.open(path.parent / "run", create=True) as run:
            run.commit(config, prepare_into(run, config), None)
        return run.path

    return into_run


@pytest.fixture(scope="session")
def small_shop():
    return simulate_shop(users=40, items=120, requests=400)


@pytest.fixture(scope="session")
def small_run(small_shop, prepare, tmp_path_factory):
    return prepare(small_shop.write(tmp_path_factory.mktemp("small")))


@pytest.fixture(scope="session")
def copy_run(tmp_path_factory):
    """A copy of a run with its own store settings. It shares the export."""

    def copy(run, store):
        path = tmp_path_factory.mktemp("copy") / "run"
        shutil.copytree(run, path, ignore=shutil.ignore_patterns("serving", "store", "deleted-users.txt"))
        (path / "serving").symlink_to(run / "serving")
        config = yaml.safe_load((path / "config.yaml").read_text(encoding="utf-8"))
        (path / "config.yaml").write_text(yaml.safe_dump(config | {"store": store}, sort_keys=False), encoding="utf-8")
        return path

    return copy


@pytest.fixture
def run(small_run, copy_run, store_settings):
    return copy_run(small_run, store_settings)


@pytest.fixture
def store(run):
    with closing(FeatureStore.of_run(run)) as opened:
        opened.load()
        yield opened


@pytest.fixture
def rewrite(small_shop, prepare, tmp_path):
    """Prepares the small shop with other events or settings. Each call prepares the same run again."""

    def prepared(events=None, change=lambda config: None):
        path = small_shop.write(tmp_path)
        if isinstance(events, pl.DataFrame):
            events.write_parquet(tmp_path / "events.parquet")
        config = yaml.safe_load(path.read_text(encoding="utf-8"))
        change(config)
        path.write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
        return prepare(path)

    return prepared


@pytest.fixture(scope="session")
def models(version):
    with closing(LocalModels(version.parent, "shop")) as loaded:
        yield loaded


@pytest.fixture
def recommender_on(shop_run, copy_run, models):
    """A recommender of the trained shop, with a store of its own."""
    with ExitStack() as stack:

        def make(settings):
            made = Recommender(copy_run(shop_run.path, settings), poll_seconds=None, models=models)
            if "url" in settings:
                made.store.load()
            return stack.enter_context(made)

        yield make


@pytest.fixture
def recommender(recommender_on, store_settings):
    return recommender_on(store_settings)


@pytest.fixture(scope="session")
def live_server(shop_run, version, copy_run):
    """The server of a run, whose titles all hold markup, and that run."""
    run = copy_run(shop_run.path, {})
    (run / "serving").unlink()
    base = shutil.copytree(version, run / "serving/shop/1").parent
    (base / "1" / WARMUP_FILE).unlink()  # It would prepare every signature.
    [items] = run.glob("prepared-*/items.arrow")
    write_frame(map_frame(items).with_columns(pl.col("title") + " <b>new</b>"), run / "items")
    (run / "items").replace(items)
    with Server(base, "shop", rest_port=0, run=run, host_names=["shop.example"], poll_seconds=3600) as server:
        yield server, run
