import numpy as np
import tensorflow as tf

from tfrec.layers.match_signals import history_match, query_match, recency_weights
from tfrec.layers.tokenizer import UNKNOWN_WORD

from .reference import close, first


def test_query_match_leads_with_the_matched_share_of_idf_and_of_words():
    query, shares = tf.constant([[5, 6, UNKNOWN_WORD, 0], [0] * 4]), tf.constant([[0.5, 0.2, 0.3, 0], [0] * 4])
    titles = tf.constant([[[6, 5, 5], [7, 6, 0], [UNKNOWN_WORD, 0, 0], [0, 0, 0]]] * 2)
    found = query_match(query, shares, titles).numpy()
    close(found[0, :, :2], [[0.7, 2 / 3], [0.2, 1 / 3], [0, 0], [0, 0]])
    close(found[1, :, :2], np.zeros((4, 2)))
    assert np.isfinite(found).all()


def test_query_match_ignores_padding():
    query, shares, titles = np.int32([[5, 6]]), np.float32([[0.7, 0.3]]), np.int32([[[5, 6, 7], [6, 9, 5]]])
    padded = (np.pad(each, [(0, 0)] * (each.ndim - 1) + [(0, 2)]) for each in (query, shares, titles))
    close(query_match(*map(tf.constant, padded)), query_match(*map(tf.constant, (query, shares, titles))))


def test_history_match():
    real = tf.constant(first([3, 0]))
    weights = recency_weights(real).numpy()
    close(weights.sum(axis=1), [1, 0])
    assert weights[0, 0] > weights[0, 1] > weights[0, 2]
    past, candidates = tf.constant([[[4], [0], [5]], [[0]] * 3]), tf.constant([[[4], [5], [6], [0]]] * 2)
    expected = [[weights[0, 0] ** 0.5, 1], [weights[0, 2] ** 0.5, 0], [0, 0], [0, 0]]
    close(history_match(past, candidates, real), [expected, np.zeros((4, 2))])
