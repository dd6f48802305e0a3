import numpy as np
import pytest
import tensorflow as tf

from tfrec.layers.base import MASKED
from tfrec.layers.top import top_k


@pytest.mark.parametrize("count", [1, 3, 17, 100, 2635])
@pytest.mark.parametrize("k", [1, 5, 40])
def test_it_finds_what_a_stable_sort_finds(count, k):
    scores = np.random.default_rng(count).normal(-5, 1, (7, count)).astype(np.float32)
    scores[0, -2:] += 10  # Beyond the last whole group.
    scores[1], scores[2], scores[3] = 0, MASKED, scores[3].round()
    scores[4, 1::2] = scores[5, 2:] = MASKED
    best, columns = top_k(tf.constant(scores), k)
    padded = np.pad(scores, [(0, 0), (0, k)], constant_values=MASKED)
    order = np.argsort(-padded, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(best, np.take_along_axis(padded, order, axis=1))
    np.testing.assert_array_equal(columns, order * (best.numpy() > MASKED))


def test_an_empty_batch():
    assert [each.shape for each in top_k(tf.zeros([0, 9]), 4)] == [(0, 4), (0, 4)]
