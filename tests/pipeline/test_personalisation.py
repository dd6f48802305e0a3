"""Retrieval at its default settings, on the full simulated shop."""

import numpy as np
import polars as pl
import pytest
import tensorflow as tf

from tfrec.data.shop import simulate_shop
from tfrec.export.signatures import Signatures
from tfrec.pipeline.loaded_run import LoadedRun


@pytest.fixture(scope="module")
def full_shop():
    return simulate_shop()


@pytest.fixture(scope="module")
def run(full_shop, write_shop, train):
    return LoadedRun(train(write_shop(full_shop, lambda config: config.update(stages=["retrieval"], retrieval={}))))


def state_of(run, users, query):
    given = {"user_id": tf.constant(users), "query": tf.constant([query] * len(users))}
    return Signatures(run.funnel, run.snapshot).state(given)[0]


def top_ten(run, state):
    rows = run.funnel.retriever.retrieve(state, run.funnel.request(state), {})[0]["rows"][:, :10]
    return run.funnel.inputs.catalogue.table["id"].to_numpy()[rows].tolist()


@pytest.mark.parametrize("query", ["shoes", ""])
def test_users_get_results_nearer_their_own_taste_than_each_others(run, full_shop, query):
    clicks = full_shop.events.filter(click=1).drop_nulls("user_id")["user_id"].value_counts()
    users = clicks.sort("count", "user_id", descending=True)["user_id"][:60].to_list()
    lists = top_ten(run, state_of(run, users, query))
    assert len({tuple(each) for each in lists}) > 55
    taste = np.array([full_shop.taste(user, np.ravel(lists).tolist()).reshape(-1, 10).mean(1) for user in users])
    advantage = np.diag(taste) - taste.mean(axis=1)
    assert advantage.mean() > 2 * advantage.std() / len(users) ** 0.5


def test_an_unrelated_history_goes_to_the_zero_vector_and_leaves_the_results_alone(run):
    retriever, items = run.funnel.retriever, run.funnel.inputs.catalogue.table
    guest = state_of(run, [""], "adidas running shoes")

    def after_browsing(column, value):
        history = items.filter(pl.col(column) == value)["number"].to_numpy()[None, :8].astype(np.int32)
        times = guest["time"][:, None] - 3_600_000 * tf.range(1, 9, dtype=tf.int64)
        state = guest | {
            "history_items": tf.constant(history),
            "history_times": times,
            "history_tasks": tf.ones_like(history),
        }
        request, model = run.funnel.inputs.request(state), retriever.model
        shares = model.pooled_history.shares(
            model.query_direction(request), *model.recent(request, retriever.past(request))
        )
        return 1 - float(tf.reduce_sum(shares[0, 0])), top_ten(run, state)[0]

    on_zero, results = after_browsing("top_category", "electronics")
    assert on_zero > 0.7
    assert after_browsing("category", "running shoes")[0] < 0.3
    assert len(set(results) & set(top_ten(run, guest)[0])) >= 8
