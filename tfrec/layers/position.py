"""The shallow tower that takes position bias out of the ranker (Zhao et al., RecSys 2019)."""

from typing import Any

import tensorflow as tf

from tfrec.layers.base import Layer

_POSITIONS = 64


class PositionTower(Layer):
    """Positions [...] to a term for each task's logit [..., tasks]: a value per position, plus a slope on its log.

    A negative position means "missing". Service has no positions; there `Calibration` adds a constant instead.
    """

    def __init__(self, tasks: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tasks = tasks
        self.kernel = self.add_weight("kernel", (_POSITIONS + 1, tasks), initializer="zeros")

    def call(self, positions: tf.Tensor) -> tf.Tensor:
        own = tf.one_hot(tf.clip_by_value(positions + 1, 0, _POSITIONS - 1), _POSITIONS)
        trend = tf.math.log1p(tf.cast(tf.maximum(positions, 0), tf.float32))[..., None] - 1
        # A bias this large would otherwise take the optimizer thousands of steps.
        return 4 * tf.tensordot(tf.concat([own, trend], axis=-1), self.kernel, 1)
