import numpy as np
import pytest
import tensorflow as tf

from tfrec.config.stages import Windows
from tfrec.layers.behaviour import LongTermBranch, SequenceBranch, split_windows
from tfrec.layers.lstm import ResidualLSTM
from tfrec.layers.pooled_history import PooledHistory

from . import reference
from .reference import close, first, normal, run, tensors

LENGTHS = [4, 2, 0]
SPANS = {"anchor": "request", "realtime_minutes": 60, "short_term_days": 10, "long_term_days": 30}
ROOMY = {"realtime_length": 20, "short_term_length": 20, "long_term_length": 20}


def windows_of(histories, **settings):
    """For each history of ages in days, its three windows as lists of places."""
    real = first([len(ages) for ages in histories])
    ages = np.zeros(real.shape, np.float32)
    ages[real] = np.concatenate(histories)
    windows = split_windows(*tensors((ages, real)), Windows(**SPANS | ROOMY | settings))
    named = [windows[name] for name in ("realtime", "short_term", "long_term")]
    return [[each.columns[row][each.real[row]].numpy().tolist() for each in named] for row in range(len(histories))]


def test_windows_hold_their_own_spans_oldest_first():
    found = windows_of([[0.01, 0.04, 0.05, 10, 10.5, 30, 31], [12], []])
    assert found == [[[1, 0], [3, 2], [5, 4]], [[], [], [0]], [[], [], []]]


def test_windows_can_count_back_from_the_last_action_and_without_end():
    assert windows_of([[100, 100.01, 105, 900]], anchor="last_action", long_term_days=None) == [[[1, 0], [2], [3]]]


def test_what_a_full_window_cannot_take_falls_to_the_next():
    assert windows_of([[0] * 7], realtime_length=1, short_term_length=2, long_term_length=3) == [
        [[0], [2, 1], [5, 4, 3]]
    ]


def test_windows_never_overlap_or_leave_a_gap():
    rng = np.random.default_rng(0)
    histories = [np.sort(np.exp(rng.uniform(-6, 4, rng.integers(12)))) for _ in range(30)]
    found = windows_of(histories, realtime_length=2, short_term_length=3)
    for ages, (realtime, short_term, long_term) in zip(histories, found, strict=True):
        assert (long_term + short_term + realtime)[::-1] == list(range((ages <= 30).sum()))
        assert (ages[realtime] <= 1 / 24).all() and (ages[short_term] <= 10).all()


def test_residual_lstm():
    layer, sequences = ResidualLSTM(4, dropout=0.5), normal(2, 5, 4)
    found = run(layer, sequences)
    assert len(layer.kernels) == 2
    close(found, [reference.residual_lstm(layer, each) for each in sequences])
    assert not np.allclose(layer(tf.constant(sequences), training=True), found)


@pytest.mark.parametrize("recurrent", [True, False], ids=["realtime", "short_term"])
@pytest.mark.parametrize("zero_vector", [True, False])
def test_sequence_branch(recurrent, zero_vector):
    layer, queries, items = SequenceBranch(4, 2, recurrent, zero_vector), normal(3, 6, 4), normal(3, 4, 4)
    found = run(layer, queries, items, first(LENGTHS))
    for row, n in enumerate(LENGTHS):
        close(found[row], reference.sequence_branch(layer, queries[row], items[row, :n], recurrent, zero_vector))


@pytest.mark.parametrize("form", ["per_attribute", "per_action"])
@pytest.mark.parametrize("zero_vector", [True, False])
def test_long_term_branch(form, zero_vector):
    """An action that the user never took has no row."""
    actions = np.array([[[1, 0, 0], [1, 1, 0], [1, 1, 1]], [[1, 0, 0], [1, 0, 1], [0, 0, 0]], [[0, 0, 0]] * 3], bool)
    layer, queries, attributes = LongTermBranch(5, form, zero_vector), normal(3, 6, 5), normal(3, 3, 4, 5)
    found = run(layer, queries, attributes, actions)
    for row, inputs in enumerate(zip(queries, attributes, actions, strict=True)):
        close(found[row], reference.long_term_branch(layer, *inputs, form, zero_vector))


def test_an_unknown_long_term_form_is_refused():
    with pytest.raises(ValueError, match="'mean'"):
        LongTermBranch(4, "mean")


def test_pooled_history_ignores_padding():
    layer, query, items, actions = (
        PooledHistory(4, 9, 2),
        reference.unit(normal(3, 4)),
        normal(3, 4, 4),
        normal(3, 4, 2),
    )
    found = run(layer, query, items, actions, first(LENGTHS))
    close(found[1:2], layer(*tensors((query[1:2], items[1:2, :2], actions[1:2, :2], first([2])))))
    close(found[2], np.zeros(4))


def test_untrained_pooled_history_prefers_recent_items_and_those_like_the_query():
    layer, items, actions = PooledHistory(3, 9, 1), np.eye(3, dtype=np.float32)[None], np.ones((1, 3, 1), np.float32)
    unasked, asked = (
        layer(*tensors((query, items, actions, first([3])))).numpy()[0]
        for query in np.float32([[[0, 0, 0]], [[0, 1, 0]]])
    )
    assert unasked[0] > unasked[1] > unasked[2] > 0
    assert asked[1] / asked[0] > unasked[1] / unasked[0]
