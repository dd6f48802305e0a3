import numpy as np
import tensorflow as tf

from tfrec.layers.numbers import NumberEmbedding, Standardize

from .reference import close


def test_standardizing_clips_to_the_sample_and_zeroes_what_is_missing():
    layer = Standardize()
    layer.adapt(np.array([[0, 5, np.nan], [4, 5, np.nan], [np.nan, 5, np.nan]]))
    close(layer(tf.constant([[3, 5, 1], [np.inf, 6, np.nan], [np.nan, -1e9, 0]])), [[0.5, 0, 0], [1, 0, 0], [0, 0, 0]])


def test_bins_are_piecewise_linear_and_missing_has_its_own_vector():
    layer = NumberEmbedding(2, 3, bins=4)
    layer.adapt(np.column_stack([[0, 1, 2, 4, 8], [7] * 5]))
    filled = [[0, 0, 0, 0, 0], [0.5, 0, 0, 0, 0], [1, 1, 1, 0.25, 0], [1, 1, 1, 1, 0], [0, 0, 0, 0, 1]]
    found = layer(tf.constant([[value, value] for value in (-3, 0.5, 5, 99, np.nan)])).numpy()
    close(found[:, 0], filled @ layer.kernel.numpy()[0])
    close(found[:4, 1], np.zeros((4, 3)))


def test_one_common_value_does_not_use_up_the_bins():
    layer = NumberEmbedding(1, 3, bins=8)
    layer.adapt(np.concatenate([np.zeros(10_000), np.arange(1, 100)])[:, None])
    assert np.count_nonzero(layer.slopes) == 8
