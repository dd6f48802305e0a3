import numpy as np
import pytest
import tensorflow as tf

from tfrec.layers.gate import Gates, polarisation

from .reference import close, linear, normal, run, softmax


@pytest.mark.parametrize("temperature", [0.5, 1.0, 4.0])
def test_each_task_has_its_own_softmax_and_no_dropout_in_service(temperature):
    layer, x = Gates(2, 4, temperature, dropout=0.5), normal(5, 3)
    found = run(layer, x)
    close(found, softmax(linear(layer.logits, x).reshape(5, 2, 4) / temperature))


def test_dropout_renormalises_what_is_left():
    layer, x = Gates(2, 4, dropout=0.1), normal(4000, 3)
    whole = run(layer, x)
    dropped = layer(tf.constant(x), training=True).numpy()
    left = whole * (dropped > 0)
    close(dropped, left / left.sum(axis=-1, keepdims=True))
    assert (dropped == 0).mean() == pytest.approx(0.1, abs=0.01)
    assert (dropped == 0).all(axis=1).mean() == pytest.approx(0.01, abs=0.005)


@pytest.mark.parametrize("experts", [1, 2])
def test_dropout_never_drops_all_even_from_a_collapsed_gate(experts):
    layer, x = Gates(2, experts, dropout=0.9), 1000 * normal(200, 3)
    run(layer, x)
    close(layer(tf.constant(x), training=True).numpy().sum(axis=-1), np.ones((200, 2)))


@pytest.mark.parametrize(("setting", "value"), [("temperature", 0), ("dropout", 1), ("dropout", -0.1)])
def test_bad_settings_are_quoted(setting, value):
    with pytest.raises(ValueError, match=f"{setting} .* got {value}"):
        Gates(2, 4, **{setting: value})


def test_polarisation_worked_by_hand():
    even, half, collapsed = [0.25] * 4, [0.5, 0.5, 0, 0], [0, 0, 0, 1]
    found = polarisation(np.array([[even, half, collapsed]] * 2))
    close(found["entropy"], [1, 0.5, 0])
    close(found["load"], [even, half, collapsed])
    close(found["overlap"], [[1, 0.5, 0.25], [0.5, 1, 0], [0.25, 0, 1]])


def test_polarisation_tells_sharp_routing_from_a_starved_expert():
    found = polarisation(np.array([[[1, 0]], [[0, 1]]]))
    assert (found["entropy"], found["load"]) == ([0], [[0.5, 0.5]])
