import numpy as np
import pytest
import tensorflow as tf

from tfrec.layers.top import top_columns


@pytest.mark.parametrize("count", [1, 3, 16, 17, 100, 2635])
@pytest.mark.parametrize("k", [1, 5, 16, 40])
def test_it_finds_what_sorting_finds(count, k):
    scores = np.random.default_rng(count).normal(-5, 1, (7, count)).astype(np.float32)
    # The best of one row all fall into one group.
    scores[0, :: -(-count // 16)] += 10
    np.testing.assert_array_equal(top_columns(tf.constant(scores), k), np.argsort(-scores, axis=1)[:, :k])
