import numpy as np

from tfrec.data.sampling import head_weights, keep_rates, sample_rows, trainable

PARENTS = [None, 0, None]


def test_a_conditional_task_trains_only_where_its_parent_happened():
    assert trainable(np.array([[1, 0, 0], [0, 1, 1]]), PARENTS).tolist() == [[True, True, True], [True, False, True]]


def test_every_positive_and_the_given_share_of_negatives_is_kept():
    rng = np.random.default_rng(0)
    labels = (rng.random((50_000, 3)) < 0.1).astype(np.int8)
    kept = labels[sample_rows(labels, 0.2, rng)]
    np.testing.assert_array_equal(kept.sum(axis=0), labels.sum(axis=0))
    np.testing.assert_allclose((~kept.any(axis=1)).sum() / (~labels.any(axis=1)).sum(), 0.2, atol=0.01)


def test_without_sampling_all_weights_are_one_or_zero():
    assert head_weights(np.array([[1, 0, 0], [0, 0, 1]]), PARENTS, 1.0).tolist() == [[1, 1, 1], [1, 0, 1]]


def test_each_heads_odds_are_inflated_by_exactly_its_own_rate():
    rng = np.random.default_rng(0)
    click = rng.random(400_000) < 0.2
    buy, like = click & (rng.random(len(click)) < 0.3), rng.random(len(click)) < np.where(click, 0.3, 0.05)
    labels = np.column_stack([click, buy, like]).astype(np.int8)
    kept = labels[sample_rows(labels, 0.1, rng)]
    weights = head_weights(kept, PARENTS, 0.1)
    odds = (weights * kept).sum(axis=0, dtype=float) / (weights * (1 - kept)).sum(axis=0, dtype=float)
    truth = np.array([0.2, 0.3, 0.1])
    np.testing.assert_allclose(odds * keep_rates(PARENTS, 0.1), truth / (1 - truth), rtol=0.03)
