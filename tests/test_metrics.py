import math

import numpy as np
import pytest

from tfrec.pipeline import metrics


def auc_by_pairs(labels, scores):
    gaps = scores[labels == 1][:, None] - scores[labels == 0]
    return np.mean((gaps > 0) + 0.5 * (gaps == 0))


@pytest.fixture
def scored():
    """Labels, and probabilities with many ties."""
    rng = np.random.default_rng(0)
    p = rng.integers(1, 10, 300).astype(np.float32) / 10
    return (rng.random(300) < p).astype(np.int8), p


def test_auc_is_the_share_of_pairs_in_order(scored):
    assert metrics.auc(*scored) == pytest.approx(auc_by_pairs(*scored))


def test_auc_stays_exact_when_the_sum_of_ranks_is_large():
    labels = np.repeat([0, 1], 100_000)
    assert metrics.auc(labels, np.arange(len(labels), dtype=np.float32)) == 1


@pytest.mark.parametrize("labels", [[0, 0], [1, 1]])
def test_auc_of_one_class_is_undefined(labels):
    assert metrics.auc(np.array(labels), np.array([0.2, 0.4])) is None


def test_gauc_weighs_groups_by_rows_and_skips_those_of_one_class(scored):
    labels, p = scored
    groups = np.random.default_rng(1).integers(0, 90, len(p))
    mixed = [rows for rows in (groups == group for group in np.unique(groups)) if len(set(labels[rows])) == 2]
    assert len(mixed) < len(np.unique(groups))
    expected = np.average([auc_by_pairs(labels[rows], p[rows]) for rows in mixed], weights=np.sum(mixed, axis=1))
    assert metrics.gauc(labels, p, groups) == pytest.approx(expected)


def test_log_loss():
    assert metrics.log_loss(np.array([1, 0]), np.array([0.8, 0.4])) == pytest.approx(-math.log(0.8 * 0.6) / 2)
    assert 10 < metrics.log_loss(np.array([1, 0]), np.float32([0, 1])) < math.inf


def test_calibration_error_sees_errors_that_cancel_overall():
    rng = np.random.default_rng(0)
    truth = np.repeat([0.3, 0.5, 0.7], 20_000)
    labels = (rng.random(len(truth)) < truth).astype(np.int8)
    right, overconfident = (metrics.task_metrics(labels, p, None) for p in (truth, 2 * truth - 0.5))
    assert right["calibration_error"] < 0.01
    assert overconfident["calibration_error"] == pytest.approx(0.4 / 3, abs=0.01)
    assert overconfident["predicted_over_observed"] == pytest.approx(1, abs=0.01)
    assert sum(each["rows"] for each in right["reliability"]) == right["rows"] == len(truth)


def test_task_metrics_of_a_few_negatives():
    result = metrics.task_metrics(np.zeros(2, np.int8), np.array([0.1, 0.3]), np.array([1, 1]))
    assert result["auc"] is result["gauc"] is result["predicted_over_observed"] is None
    assert result["calibration_error"] == pytest.approx(0.2)


def test_hits_keep_requests_apart_and_ignore_padding():
    found = metrics.hits(np.array([[3, 9, 0], [9, 1, 0]]), np.array([[9, 0], [1, 3]]))
    assert found.tolist() == [[False, True, False], [False, True, False]]


@pytest.mark.parametrize("k", [1, 5, 20])
def test_recall_and_ndcg(k):
    rng = np.random.default_rng(0)
    lists = np.array([rng.permutation(15)[:8] + 1 for _ in range(30)])
    totals = rng.integers(1, 8, 30)
    wanted = np.array([rng.permutation(15)[:7] + 1 for _ in range(30)]) * (np.arange(7) < totals[:, None])
    recalls, ndcgs = [], []
    for ranked, relevant, total in zip(lists, wanted, totals, strict=True):
        ranks = [rank for rank, item in enumerate(ranked[:k], 1) if item in relevant]
        ideal = sum(1 / math.log2(rank + 1) for rank in range(1, min(total, k) + 1))
        recalls.append(len(ranks) / total)
        ndcgs.append(sum(1 / math.log2(rank + 1) for rank in ranks) / ideal)
    found = metrics.hits(lists, wanted)
    assert metrics.recall(found, totals, k) == pytest.approx(recalls)
    assert metrics.ndcg(found, totals, k) == pytest.approx(ndcgs)


def test_the_interval_covers_the_true_mean_19_times_in_20():
    intervals = [metrics.interval(sample) for sample in np.random.default_rng(0).normal(3, 2, (2000, 200))]
    assert np.mean([abs(each["mean"] - 3) < each["margin"] for each in intervals]) == pytest.approx(0.95, abs=0.015)
    assert metrics.interval(np.array([0.5])) == {"mean": 0.5, "margin": 0}
