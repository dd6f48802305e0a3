"""One contract for exact, partitioned and ScaNN search."""

from functools import cache, partial

import numpy as np
import pytest
import tensorflow as tf

from tfrec.errors import UserError
from tfrec.index import build, scann_index
from tfrec.index.build import build_index
from tfrec.index.partitioned import PartitionedIndex
from tfrec.index.query_space import QuerySpace
from tfrec.index.scann_index import ScannIndex, scann_installed
from tfrec.index.vectors import ExactIndex

needs_scann = pytest.mark.skipif(not scann_installed(), reason="ScaNN exists only for Linux")
APPROXIMATE = [pytest.param(kind, marks=needs_scann) for kind in ("partitioned", "scann")]
every_kind = pytest.mark.parametrize("kind", ["exact", *APPROXIMATE])
approximate_kinds = pytest.mark.parametrize("kind", APPROXIMATE)


def clustered(count, seed, dim=16):
    rng = np.random.default_rng(seed)
    points = np.random.default_rng(0).normal(size=(12, dim))[rng.integers(12, size=count)] + rng.normal(
        size=(count, dim)
    )
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)


QUERIES = clustered(40, seed=9)


SPACE = QuerySpace.of(clustered(100, seed=8))
CLASSES = {"partitioned": PartitionedIndex, "scann": ScannIndex}
INDEXES = {"exact": ExactIndex} | {kind: partial(each, space=SPACE) for kind, each in CLASSES.items()}


def corpus(count=1200, seed=1):
    """Every fifth row is unlisted, row 0 among them, and would win if it were not."""
    listed = np.arange(count) % 5 > 0
    return tf.Variable(clustered(count, seed) * np.where(listed, 1, 10)[:, None], dtype=tf.float32), listed


@cache
def indexed(kind, count=1200, seed=1):
    vectors, listed = corpus(count, seed)
    return INDEXES[kind](vectors, listed), vectors.numpy(), listed


def true_top(vectors, listed, k, queries=QUERIES):
    return np.argsort(-np.where(listed, queries @ vectors.T, -np.inf), axis=1)[:, :k]


def recall(found, truth):
    return np.mean([np.isin(best, row).mean() for best, row in zip(truth, np.asarray(found), strict=True)])


@every_kind
def test_at_full_effort_it_finds_the_best_listed_rows_best_first(kind):
    index, vectors, listed = indexed(kind)
    found = index.search(tf.constant(QUERIES), 10).numpy()
    assert (found.shape, found.dtype) == ((40, 10), np.int32)
    assert listed[found].all()
    assert recall(found, true_top(vectors, listed, 10)) >= (0.99 if kind == "scann" else 1)
    rounding = 2e-4 if isinstance(index, PartitionedIndex) else 1e-6
    assert (np.diff(np.take_along_axis(QUERIES @ vectors.T, found, axis=1)) <= rounding).all()


@every_kind
@pytest.mark.parametrize("count", [21, 90])
def test_k_above_the_corpus_gives_each_row_once_and_then_padding(kind, count):
    index, _, listed = indexed(kind, count)
    for found in index.search(tf.constant(QUERIES[:3]), 200).numpy():
        assert sorted(found[: listed.sum()]) == np.flatnonzero(listed).tolist()
        assert found[listed.sum() :].tolist() == [0] * (200 - listed.sum())


@every_kind
def test_a_zero_query_gets_k_distinct_listed_rows(kind):
    index, _, listed = indexed(kind)
    (found,) = index.search(tf.zeros([1, 16]), 10).numpy()
    assert listed[found].all()
    assert len(set(found)) == 10


@every_kind
def test_one_graph_serves_any_batch_size(kind):
    index, _, _ = indexed(kind)
    search = tf.function(lambda queries: index.search(queries, 5), [tf.TensorSpec([None, 16])], autograph=False)
    together = index.search(tf.constant(QUERIES), 5)
    for size in (0, 1, 7):
        np.testing.assert_array_equal(search(QUERIES[:size]), together[:size])


@every_kind
def test_two_indexes_in_one_process_answer_for_themselves(kind):
    one, other = indexed(kind, 90), indexed(kind, 90, seed=2)
    for index, vectors, listed in (one, other, one):
        assert recall(index.search(tf.constant(QUERIES), 5), true_top(vectors, listed, 5)) == 1


@approximate_kinds
def test_too_little_effort_pads_and_never_repeats_a_row(kind, monkeypatch):
    index, _, listed = indexed(kind)
    monkeypatch.setattr(index, "effort", 1)
    for found in index.search(tf.constant(QUERIES), 300).numpy():
        count = np.count_nonzero(found)
        assert 0 < len(set(found[:count])) == count < 300
        assert listed[found[:count]].all()


@approximate_kinds
def test_identical_vectors_can_be_indexed(kind):
    listed = np.arange(200) > 0
    index = INDEXES[kind](tf.Variable(np.tile(QUERIES[:2], (100, 1))), listed)
    (found,) = index.search(tf.constant(QUERIES[1:2]), 10).numpy()
    assert len(set(found)) == 10
    assert (found % 2 == 1).all()


@approximate_kinds
def test_a_build_stops_at_the_recall_target_and_records_it(kind):
    vectors, listed = corpus()
    index, report = build_index(kind, vectors, listed, lambda: QUERIES, 20, 0.8)
    measured = recall(index.search(tf.constant(QUERIES), 20), true_top(vectors.numpy(), listed, 20))
    assert isinstance(index, CLASSES[kind]) and report.kind == kind
    assert report.recall == report.curve[-1]["recall"] == pytest.approx(measured)
    assert report.curve[-2]["recall"] < 0.8 <= measured
    assert index.effort == report.curve[-1]["effort"] < index.most_effort


@needs_scann
def test_partitions_follow_the_directions_in_which_queries_vary():
    rng = np.random.default_rng(0)
    vectors = tf.Variable(rng.normal(size=(20_000, 16)), dtype=tf.float32)
    queries = (rng.normal(size=(600, 16)) * np.where(np.arange(16) < 3, 1, 0.02)).astype(np.float32)
    blind, aware = (
        build_index("partitioned", vectors, np.arange(20_000) > 0, lambda count=count: queries[:count], 100, 0.9)[0]
        for count in (200, 600)
    )
    assert aware.effort < blind.effort / 4


@approximate_kinds
def test_a_build_with_k_above_the_corpus(kind):
    _, report = build_index(kind, *corpus(90), lambda: QUERIES, 1000, 1.0)
    assert report.recall == 1


@pytest.mark.parametrize(("kind", "count"), [("exact", 1200), ("auto", 1200), ("scann", 10), ("partitioned", 10)])
def test_small_catalogues_are_searched_exactly_without_tuning(kind, count):
    index, report = build_index(kind, *corpus(count), pytest.fail, 10, 0.95)
    assert (index, report.kind, report.recall) == (None, "exact", 1)


@needs_scann
def test_a_large_catalogue_gets_the_index_that_the_stock_server_runs(monkeypatch):
    monkeypatch.setattr(build, "MOST_EXACT_ITEMS", 50)
    assert build_index("auto", *corpus(90), lambda: QUERIES, 100, 0.9)[1].kind == "partitioned"


def test_without_scann_auto_is_exact_and_asking_for_it_is_explained(monkeypatch):
    monkeypatch.setattr(build, "MOST_EXACT_ITEMS", 50)
    for module in (build, scann_index):
        monkeypatch.setattr(module, "scann_installed", lambda: False)
    assert build_index("auto", *corpus(90), pytest.fail, 10, 0.9)[1].kind == "exact"
    with pytest.raises(UserError, match="index: exact"):
        build_index("scann", *corpus(90), lambda: QUERIES, 10, 0.9)


def test_vectors_that_diverged_are_refused():
    vectors, listed = corpus(90)
    vectors[3, 3].assign(np.nan)
    with pytest.raises(UserError, match="diverged"):
        build_index("exact", vectors, listed, pytest.fail, 10, 0.9)
