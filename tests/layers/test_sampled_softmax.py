import numpy as np
import pytest
import tensorflow as tf

from tfrec.layers.sampled_softmax import Candidates, SampledSoftmax
from tfrec.pipeline.retrieval_batches import log_inclusion

from .reference import close, normal, tensors

USERS, ITEMS = normal(4, 5), normal(9, 5)
TARGETS, WEIGHTS = np.int32([0, 1, 0, 2]), np.float32([1, 0.5, 2, 1])
LOG_Q = -np.random.default_rng(0).uniform(0, 2, 9).astype(np.float32)
NONE_IGNORED = np.zeros((0, 2), np.int32)


def expected_loss(temperature, hard, share, log_q, ignored=(), items=ITEMS):
    """Mixes vectors, as the paper does."""
    losses = []
    for row, (user, target) in enumerate(zip(USERS.astype(float), TARGETS, strict=True)):
        scores = items @ user / temperature
        negatives = [item for item in range(len(items)) if item != target and [row, item] not in ignored]
        hardest = sorted(negatives, key=lambda item: -scores[item])[:hard]
        mixed = [(share * items[target] + (1 - share) * items[item]) @ user / temperature for item in hardest]
        logits = [*(scores - log_q)[[target, *negatives]], *mixed]
        losses.append(np.logaddexp.reduce(logits) - logits[0])
    return np.mean(WEIGHTS * losses)


def loss(layer, log_q=LOG_Q, ignored=NONE_IGNORED, items=ITEMS):
    return layer(*tensors((USERS, items, Candidates(TARGETS, log_q, ignored, WEIGHTS))))


@pytest.mark.parametrize("temperature", [0.02, 2.0])
@pytest.mark.parametrize("hard", [0, 1, 3, 684])
@pytest.mark.parametrize("log_q", [0 * LOG_Q, LOG_Q], ids=["uncorrected", "corrected"])
def test_loss(temperature, hard, log_q):
    close(loss(SampledSoftmax(temperature, hard, (0.3, 0.3)), log_q), expected_loss(temperature, hard, 0.3, log_q))


def test_hard_negatives_are_chosen_and_mixed_on_uncorrected_scores():
    # The second item is the hardest; the third is so rare that corrected it would be.
    candidates = Candidates(np.int32([0]), np.float32([0, 0, -3]), NONE_IGNORED, np.float32([1]))
    found = SampledSoftmax(1.0, 1, (0.5, 0.5))(*tensors((np.float32([[1]]), np.float32([[3], [1], [-1]]), candidates)))
    close(found, np.log(np.exp([3, 1, -1 + 3, (3 + 1) / 2]).sum()) - 3)


def test_ignored_pairs_are_neither_negatives_nor_mixed():
    scores = USERS @ ITEMS.T
    ignored = [[row, 3 + int(scores[row, 3:].argmax())] for row in (0, 1, 1, 3)]
    for hard in (2, 684):
        found = loss(SampledSoftmax(1.0, hard, (0.5, 0.5)), LOG_Q, np.int32(ignored))
        close(found, expected_loss(1.0, hard, 0.5, LOG_Q, ignored))


def test_the_gradient_flows_through_the_mixed_negatives():
    items, direction = tf.constant(ITEMS), normal(9, 5, seed=1).astype(float)
    with tf.GradientTape() as tape:
        tape.watch(items)
        found = loss(SampledSoftmax(1.0, 2, (0.5, 0.5)), 0 * LOG_Q, items=items)
    ahead, behind = (expected_loss(1.0, 2, 0.5, 0, items=ITEMS + step * direction) for step in (1e-5, -1e-5))
    close(np.sum(tape.gradient(found, items) * direction), (ahead - behind) / 2e-5)


def test_the_positives_share_is_drawn_per_negative_between_04_and_06():
    def shares(negatives):
        """The positive scores 1 and all negatives 0, so the loss gives away the mean of exp(share)."""
        items = np.float32([[1]] + [[0]] * negatives)
        candidates = Candidates(np.int32([0]), np.zeros(len(items), np.float32), NONE_IGNORED, np.float32([1]))
        layer, inputs = SampledSoftmax(1.0, negatives), tensors((np.float32([[1]]), items, candidates))
        losses = np.array([layer(*inputs) for _ in range(40)], float)
        return np.log((np.exp(losses + 1) - np.e - negatives) / negatives)

    single, averaged = shares(1), shares(100)
    assert 0.399 < single.min() < 0.43 and 0.57 < single.max() < 0.601
    assert np.abs(averaged - 0.5).max() < 0.03


def test_the_temperature_must_be_positive():
    with pytest.raises(ValueError, match="got 0"):
        SampledSoftmax(0, 0)


@pytest.mark.parametrize("negatives", [0, 5])
def test_log_inclusion_is_how_often_an_item_is_in_a_simulated_batch(negatives):
    rng, frequency = np.random.default_rng(0), np.array([0.5, 0.3, 0.15, 0.04, 0.01] + [0] * 15)
    drawn = np.hstack([rng.choice(20, (40_000, 6), p=frequency), rng.integers(20, size=(40_000, negatives))])
    simulated = [(drawn == item).any(axis=1).mean() for item in range(20)]
    found = log_inclusion(tf.constant(frequency, tf.float32), tf.constant(6), negatives, 20)
    assert np.isfinite(found).all()
    np.testing.assert_allclose(np.exp(found), simulated, atol=0.01)


def test_log_inclusion_is_precise_for_a_rare_item_of_a_large_catalogue():
    close(log_inclusion(tf.constant([1e-9]), tf.constant(100), 10, 10**8), np.log([2e-7]))
