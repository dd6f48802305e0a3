import numpy as np
import pytest

from tfrec.layers.attention import SelfAttention, ZeroAttention
from tfrec.layers.target_attention import TargetAttention

from . import reference
from .reference import close, first, linear, normal, run, tensors

LENGTHS = [4, 1, 0]


@pytest.mark.parametrize("zero_vector", [True, False])
def test_zero_attention(zero_vector):
    queries, states = normal(3, 6, 8), normal(3, 4, 8)
    expected = [reference.attend(queries[row], states[row, :n], zero_vector) for row, n in enumerate(LENGTHS)]
    close(run(ZeroAttention(zero_vector), queries, states, first(LENGTHS)), expected)


def test_only_the_zero_vector_lets_an_unrelated_history_be_ignored():
    inputs = tensors((np.float32([[[4, 0]]]), np.float32([[[-4, 1], [-4, 3]]]), first([2])))
    close(ZeroAttention()(*inputs), [[[0, 0]]])
    close(ZeroAttention(zero_vector=False)(*inputs), [[[-4, 2]]])


@pytest.mark.parametrize("heads", [1, 4])
def test_self_attention(heads):
    layer, states = SelfAttention(8, heads), normal(3, 4, 8)
    found = run(layer, states, first(LENGTHS))
    assert np.isfinite(found).all()
    for row, n in enumerate(LENGTHS):
        close(found[row, :n], reference.self_attention(layer, states[row, :n]))


def test_self_attention_read_at_the_first_position():
    layer, states = SelfAttention(8, 2, first_only=True), normal(2, 4, 8)
    found = run(layer, states, first([4, 4]))
    close(found, [reference.self_attention(layer, each)[:1] for each in states])


def test_heads_must_divide_the_width():
    with pytest.raises(ValueError, match="heads=3"):
        SelfAttention(8, 3)


def test_target_attention():
    layer, candidates, past, actions = TargetAttention(4, 9), normal(3, 2, 6), normal(3, 4, 6), normal(3, 4, 2)
    found = run(layer, candidates, past, actions, first(LENGTHS))
    for row, n in enumerate(LENGTHS):
        queries = linear(layer.project, candidates[row])
        states = (
            linear(layer.project, past[row, :n]) + linear(layer.context, actions[row, :n]) + layer.places.numpy()[:n]
        )
        pooled = reference.attend(queries, states)
        close(found[row], np.hstack([pooled, pooled * queries]))
