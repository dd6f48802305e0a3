"""MGDSPR's behaviour branches. Each turns one window of the history into [B, granularities, width]."""

from typing import Any, NamedTuple

import tensorflow as tf

from tfrec.config.stages import Windows
from tfrec.features.statistics import MS_PER_DAY
from tfrec.layers.attention import SelfAttention, ZeroAttention
from tfrec.layers.base import Layer
from tfrec.layers.dense import Dense
from tfrec.layers.lstm import ResidualLSTM
from tfrec.layers.tensors import as_float


class Window(NamedTuple):
    """Columns of the history [B, at least 1], oldest first, and which of them are real."""

    columns: tf.Tensor
    real: tf.Tensor


def split_windows(ages: tf.Tensor, real: tf.Tensor, windows: Windows) -> dict[str, Window]:
    """Cuts a history, latest first with `ages` in days, into three windows that do not overlap.

    An action that a full window cannot take falls to the next one.
    """
    if windows.anchor == "last_action":
        ages -= ages[:, :1]
    bounds = {
        "realtime": (windows.realtime_minutes * 60_000 / MS_PER_DAY, windows.realtime_length),
        "short_term": (windows.short_term_days, windows.short_term_length),
        "long_term": (windows.long_term_days or float("inf"), windows.long_term_length),
    }
    start = tf.zeros([tf.shape(ages)[0], 1], tf.int32)
    result = {}
    for name, (days, length) in bounds.items():
        within = tf.reduce_sum(tf.cast(real & (ages <= days), tf.int32), axis=1, keepdims=True)
        count = tf.clip_by_value(within - start, 0, length)
        steps = tf.range(tf.maximum(tf.reduce_max(count), 1))
        result[name] = Window(tf.maximum(start + count - 1 - steps, 0), steps < count)
        start += count
    return result


class SequenceBranch(Layer):
    """`H = softmax(Q [0; S]^T) [0; S]`, where S is self-attention over the items, after an LSTM if `recurrent`."""

    def __init__(
        self, width: int, heads: int, recurrent: bool, zero_vector: bool = True, dropout: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.width, self.heads, self.recurrent = width, heads, recurrent
        self.zero_vector, self.dropout = zero_vector, dropout
        self.lstm = ResidualLSTM(width, dropout=dropout) if recurrent else None
        self.self_attention = SelfAttention(width, heads)
        self.attention = ZeroAttention(zero_vector)

    def states(self, items: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        return self.self_attention(self.lstm(items) if self.lstm else items, real)

    def call(self, queries: tf.Tensor, items: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        return self.attention(queries, self.states(items, real), real)


class LongTermBranch(Layer):
    """Attention over each action's mean attribute embeddings.

        per_attribute  H = sum over attributes a of softmax(Q L_a^T) L_a,  L_a = [0; one mean per action]
        per_action     H = softmax(Q L^T) L,  L = [0; W (the attributes' means, joined), one per action]

    `attributes` is [B, L, attributes, width] and `actions` [B, L, actions] is true where the action was taken.
    """

    def __init__(self, width: int, form: str, zero_vector: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if form not in ("per_attribute", "per_action"):
            raise ValueError(f"form must be 'per_attribute' or 'per_action', got {form!r}")
        self.width, self.form, self.zero_vector = width, form, zero_vector
        self.to_action = Dense(width) if form == "per_action" else None
        self.attention = ZeroAttention(zero_vector)

    def call(self, queries: tf.Tensor, attributes: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        count = attributes.shape[2]
        joined = tf.reshape(attributes, [tf.shape(attributes)[0], tf.shape(attributes)[1], count * self.width])
        taken = as_float(actions)
        totals = tf.reduce_sum(taken, axis=1)
        means = tf.matmul(taken, joined, transpose_a=True) / tf.maximum(totals, 1.0)[..., None]
        states = [self.to_action(means)] if self.to_action else tf.split(means, count, axis=-1)
        return tf.add_n([self.attention(queries, each, totals > 0) for each in states])
