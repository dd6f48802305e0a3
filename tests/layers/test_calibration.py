import numpy as np
import pytest
import tensorflow as tf

from tfrec.layers.calibration import Calibration

from .reference import close, normal, sigmoid

RATES = [0.2, 1.0, 0.05]


def test_each_head_is_corrected_by_its_own_rate():
    layer, logits = Calibration(RATES), 3 * normal(4, 2, 3)
    q = sigmoid(logits)
    expected = RATES * q / ((1 - q) + RATES * q)
    close(layer(tf.constant(logits)), expected, 1e-6)
    close(layer.from_probabilities(tf.constant(q, tf.float32)), expected)


def test_offsets_are_added_to_the_logit_and_are_not_trained():
    layer = Calibration(RATES)
    layer.offsets.assign([1, -2, 0])
    close(layer(tf.zeros([1, 3])), sigmoid(np.log([RATES]) + np.array([1, -2, 0])))
    assert layer.trainable_weights == []


def test_certainty_stays_certain():
    assert Calibration(RATES).from_probabilities(tf.constant([[0.0, 1.0, 1.0]])).numpy().tolist() == [[0, 1, 1]]


@pytest.mark.parametrize("rate", [0, 1.5])
def test_a_rate_is_a_share(rate):
    with pytest.raises(ValueError, match=str(rate)):
        Calibration([rate])
