import numpy as np
import tensorflow as tf

from tfrec.layers.standing import standing

from .reference import close, first, normal


def test_scores_are_measured_against_their_own_lists_leaders():
    scores, lengths = normal(3, 8), [8, 2, 0]
    expected = np.zeros((3, 8, 2))
    for row, length in enumerate(lengths[:2]):
        own = scores[row, :length]
        expected[row, :length] = np.stack([own - own.max(), own - np.sort(own)[-5:].mean()], axis=1)
    close(standing([tf.constant(scores)], tf.constant(first(lengths))).numpy(), expected)
