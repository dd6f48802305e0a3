"""Retrieval's behaviour, on the funnel itself: none of these settings needs training."""

import numpy as np
import polars as pl
import pytest
import tensorflow as tf

from tfrec.config import Config
from tfrec.export.signatures import Signatures
from tfrec.funnel.snapshot import Snapshot
from tfrec.pipeline.indexing import add_index
from tfrec.pipeline.trained import assemble, make_inputs


@pytest.fixture(scope="module")
def retrieving(loaded):
    """Settings -> a function from one request's inputs to the retrieved items' rows of the catalogue."""

    def make(**sections):
        settings = loaded.config.model_dump()
        config = Config.model_validate(settings | {name: settings[name] | each for name, each in sections.items()})
        inputs = make_inputs(config, loaded.prepared, loaded.trained.terms, with_test=True)
        funnel = assemble(config, loaded.prepared, loaded.trained, inputs)
        add_index(funnel, loaded.examples)
        signatures = Signatures(funnel, Snapshot(loaded.prepared, inputs, config, with_test=True))

        def retrieve(query, user="", **narrowing):
            state, _ = signatures.state({"user_id": tf.constant([user]), "query": tf.constant([query])})
            options = {name: tf.constant([value]) for name, value in narrowing.items()}
            found, _ = funnel.retriever.retrieve(state, funnel.request(state), options)
            return funnel.inputs.catalogue.table[found["rows"][found["real"]].numpy()]

        return retrieve

    return make


@pytest.fixture(scope="module")
def plain(retrieving):
    return retrieving()


@pytest.mark.parametrize(("query", "same_as"), [("ＲＵＮＮＩＮＧ　Ｓｈｏｅ", "running shoes"), ("連衣裙", "连衣裙")])
def test_spelling_variants_get_one_answer(plain, query, same_as):
    assert plain(query)["id"].to_list() == plain(same_as)["id"].to_list()


def test_a_typo_lands_near_the_right_items(plain):
    assert plain("bakpack")["category"][:3].to_list() == [plain("backpack")["category"][0]] * 3


def test_items_that_no_one_clicked_are_found_by_their_text(plain, shop):
    unclicked = (
        shop.items.filter("available").join(shop.events.filter(click=1), "item_id", "anti").drop_nulls("title")[:10]
    )
    assert all(item in plain(title)["id"][:5] for item, title in unclicked.select("item_id", "title").rows())


def test_placeholder_brands_are_no_key_terms(plain):
    assert plain("other shoes")["brand"].n_unique() > 3
    assert plain("无品牌 shoes")["brand"].n_unique() > 3


def test_a_bad_case_is_fixed_without_training(plain, retrieving):
    best = plain("shoes")["id"][:2].to_list()
    fixed = retrieving(
        relevance={
            "synonyms": [["swoosh", "Nike"]],
            "ignored_terms": ["adidas"],
            "key_terms": ["running"],
            "blocked_items": best[:1],
            "blocked_for": {"shoe": best[1:]},
        }
    )
    assert "Adidas" in plain("swoosh shoes")["brand"]
    assert "Adidas" not in fixed("swoosh shoes")["brand"]
    assert fixed("swoosh shoes")["brand"][0] == "Nike"
    assert "Nike" in fixed("adidas shoes")["brand"]
    running = fixed("running")
    assert pl.concat([running["title"] + running["category"].fill_null("")]).str.contains("(?i)running").all()
    assert not set(best) & set(fixed("shoes")["id"])
    assert best[0] not in fixed("")["id"]
    assert best[1] in fixed("")["id"]


@pytest.mark.parametrize("index", ["partitioned", "scann"])
def test_approximate_indexes_agree_with_exact_search_and_keep_narrow_filters_whole(plain, retrieving, shop, index):
    approximate = retrieving(retrieval={"index": index, "candidates": 50})
    shared = [
        len(set(approximate(query)["id"][:20]) & set(plain(query)["id"][:20])) for query in ("shoes", "dress", "")
    ]
    assert np.mean(shared) >= 17
    brand = (
        shop.items.filter("available")
        .drop_nulls("brand")["brand"]
        .value_counts()
        .sort("count", "brand")
        .filter(pl.col("count") > 3)
    )
    name, count = brand.row(0)
    assert approximate("", brand=[name], exclude=[""])["brand"].to_list() == [name] * count


def test_users_can_be_left_out(plain, retrieving, regulars):
    anonymous, guest = retrieving(export={"users": False}), plain("")["id"].to_list()
    assert plain("", regulars[0])["id"].to_list() != guest
    assert anonymous("", regulars[0])["id"].to_list() == guest
