"""Warm starts, the fit on the newest rows, catalogue refreshes, deletion and the gate, on one run over two days."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
import yaml

from tfrec.config import load_config
from tfrec.data.deleted import note_deleted
from tfrec.data.log import PAST, TEST, TRAIN
from tfrec.data.prepared import Prepared
from tfrec.data.requests import sample_requests
from tfrec.data.run_folder import Run
from tfrec.data.shop import simulate_shop
from tfrec.errors import HeldBack, UserError
from tfrec.export.session import LoadedModel
from tfrec.export.versions import versions
from tfrec.layers.lookup import string_tensor
from tfrec.pipeline.inheritance import INHERITED
from tfrec.pipeline.loaded_run import LoadedRun
from tfrec.pipeline.prepare import prepare_into, refresh_into
from tfrec.pipeline.served import Served
from tfrec.pipeline.train_run import train_into
from tfrec.pipeline.trained import Trained, make_inputs
from tfrec.pipeline.warm_start import inherited_models

SHOP = simulate_shop(users=100, items=200, requests=900)
YESTERDAY = SHOP.events.filter(pl.col("time") < pl.col("time").quantile(0.7))
NOVELTY = SHOP.items[0].with_columns(item_id=pl.lit("new"), title=pl.lit("Xylophone mallets"), available=True)
CONFIG = {
    "stages": ["retrieval", "ranker"],
    "events": {"path": "events.parquet", "item": "item_id", "user": "user_id", "time": "time", "query": "query"},
    "items": {"path": "items.parquet", "title": "title", "price": "price"},
    "tasks": {"click": {"column": "click"}},
    "retrieval": {"epochs": 1, "branches": [], "granularities": ["words"], "dim": 32, "word_weight": 2},
    "ranker": {"epochs": 1, "min_count": 2},
}


def write(folder, events, items=SHOP.items, **changes):
    events.write_parquet(folder / "events.parquet")
    items.write_parquet(folder / "items.parquet")
    (folder / "config.yaml").write_text(yaml.safe_dump(CONFIG | changes, sort_keys=False), encoding="utf-8")
    return load_config(folder / "config.yaml")


def trained(folder, config, start_from=None):
    with Run.open(folder / "run", create=True) as run:
        return LoadedRun(run, bench=train_into(run, config, prepare_into(run, config, start_from)))


@pytest.fixture(scope="module")
def yesterday(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yesterday")
    return trained(folder, write(folder, YESTERDAY))


@pytest.fixture(scope="module")
def in_service(yesterday):
    return yesterday.export()


@pytest.fixture(scope="module")
def today(yesterday, tmp_path_factory):
    folder = tmp_path_factory.mktemp("today")
    return trained(folder, write(folder, SHOP.events, pl.concat([SHOP.items, NOVELTY])), yesterday.run)


def test_what_is_published_has_also_learned_from_the_held_out_days(yesterday, in_service):
    assert yesterday.prepared.fitted_until > YESTERDAY["time"].dt.epoch("ms").quantile(0.99)
    evaluated, published = (
        each.ranker.joined.blocks["item"].codes.table.embeddings for each in (yesterday.funnel, yesterday.published[0])
    )
    log = yesterday.prepared.log
    code = yesterday.inputs.catalogue.column("codes", log.column("item")[log.rows(TEST)])[:, 0].numpy().min()
    assert (evaluated[code] != published[code]).numpy().all()


def test_a_warm_start_trains_on_the_new_days_only(yesterday, today):
    log = today.prepared.log
    assert log.column("time")[log.rows(TRAIN)].min() >= yesterday.prepared.fitted_until
    assert len(log.rows(PAST)) == YESTERDAY.height
    untrained, start = (each.trained.curves["ranker"][0]["validation"] for each in (yesterday, today))
    assert start > untrained + 0.01


def test_known_ids_and_words_keep_their_weights_in_grown_tables(yesterday, today, tmp_path):
    grown = inherited_models(today.config, today.prepared, today.prepared.folder / INHERITED, tmp_path)
    earlier = Trained.load(
        yesterday.run.part("models", yesterday.config), yesterday.config, yesterday.prepared, newest=True
    )
    ids = YESTERDAY.group_by("item_id").len().filter(pl.col("len") > 20)["item_id"]

    def vectors(trained, run):
        inputs = make_inputs(run.config, run.prepared, trained.terms, with_test=False)
        codes = inputs.catalogue.column("codes", inputs.catalogue.rows(string_tensor(ids)))
        words = inputs.tokenizer.item(np.array(["running shoes"], object))["words"]
        embedding = trained.models["ranker"].joined.blocks["item"].codes
        return codes.numpy(), embedding.table.rows, embedding(codes), trained.models["retrieval"].text(words)

    (old_codes, old_rows, *old), (new_codes, new_rows, *new) = vectors(earlier, yesterday), vectors(grown, today)
    assert (old_codes != new_codes).any()
    assert new_rows > old_rows
    assert grown.terms.vocabulary.size > earlier.terms.vocabulary.size
    for before, after in zip(old, new, strict=True):
        np.testing.assert_array_equal(before, after)


def test_a_warm_start_refuses_other_shapes(yesterday, tmp_path):
    config = write(tmp_path, SHOP.events, ranker=CONFIG["ranker"] | {"experts": 2})
    with pytest.raises(UserError, match="`ranker` differs"):
        trained(tmp_path, config, yesterday.run)


def test_the_gate_gives_the_served_version_the_state_that_training_had(yesterday, in_service):
    funnel, examples = yesterday.published[0], yesterday.examples
    expected = type(yesterday.evaluation)(funnel, examples, None)
    with LoadedModel(in_service) as model:
        served = Served(model, examples, funnel.inputs)
        np.testing.assert_allclose(served.probabilities(expected.rows), expected.probabilities, atol=1e-5)
        pages = served.lists(sample_requests(examples.log, TEST, 2000, 0))
    assert (pages == expected.lists.live["ranker"][:, :10]).mean() > 0.98


@pytest.mark.parametrize("log", ["yesterday", "today"])
def test_a_worse_model_is_held_back(log, request, in_service, monkeypatch):
    """On the same held-out rows as the version in service, and on later ones."""
    run = request.getfixturevalue(log)
    ruined = LoadedRun(run.run)
    ruined.funnel, ruined.examples, ruined.index = run.funnel, run.examples, run.index
    ruined.evaluation.lists = run.evaluation.lists
    ruined.evaluation.probabilities = np.full_like(run.evaluation.probabilities, 0.9)
    monkeypatch.setattr(ruined, "_models", ruined._models.with_name("other"))
    with pytest.raises(HeldBack, match=r"worse than version 1: .*log loss \d\.\d+ against 0\."):
        ruined.export(in_service.parent)
    assert versions(in_service.parent) == [1]


def test_a_refresh_adds_changes_and_removes_items_and_forgets_deleted_users(yesterday, in_service, tmp_path):
    path = shutil.copytree(yesterday.run.path, tmp_path / "run")
    user = YESTERDAY.filter(click=1)["user_id"].drop_nulls().mode().sort()[0]
    with LoadedModel(in_service) as model:
        guest, own = model.run("serving_default", {"user_id": ["", user]})["item_id"]
    assert (guest != own).any()
    removed, repriced = (item.decode() for item in guest[:2])
    items = SHOP.items.filter(pl.col("item_id") != removed)
    items = items.with_columns(price=pl.when(item_id=repriced).then(0.01).otherwise("price"))
    pl.concat([items, NOVELTY]).write_parquet(tmp_path / "new.parquet")
    note_deleted(path, yesterday.config, [user])
    with Run.open(path, write=True) as run:
        refresh_into(run, tmp_path / "new.parquet")
        version = LoadedRun(run).export()
    with LoadedModel(version) as model:
        assert model.run("serving_default", {"query": ["xylophone"]})["item_id"][0, 0] == b"new"
        assert removed.encode() not in model.run("retrieve", {"query": [""]})["item_id"]
        cheap = model.run("recommend", {"max_price": [0.02]})
        assert cheap["item_id"][0, : cheap["count"][0]].tolist() == [repriced.encode()]
        np.testing.assert_array_equal(*model.run("serving_default", {"user_id": ["", user]})["score"])
    records = [json.loads((each / "assets.extra/held_out.json").read_bytes()) for each in (in_service, version)]
    assert (version.name, records[0]["models"]) == ("2", records[1]["models"])

    (tmp_path / "next").mkdir()
    config = write(tmp_path / "next", SHOP.events)
    with Run.open(tmp_path / "next/run", create=True) as following:
        assert user not in Prepared(prepare_into(following, config, run), config).log.users["id"]
