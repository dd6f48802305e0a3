"""Raw statistics to model inputs. Stores hold counts; all smoothing happens here, in the graph."""

import numpy as np
import tensorflow as tf

from tfrec.features.schema import Schema
from tfrec.layers.tensors import unflatten

_OLDEST_SECONDS = 60 * 86_400.0
_MAX_PRIOR_ROWS = 20


class StatisticSignals:
    """For each statistic and half-life, `log(1 + count)` and each task's log smoothed rate; then the log age.

        rate = (positives + m * prior) / (count + m),    m = 2 + min(1 / prior, 20)

    Sums are decayed to the time of the request, except those of the longest half-life. They stay as of the key's last
    event, so that an old snapshot still knows what is popular and what a user likes.
    """

    def __init__(self, schema: Schema, *, per_candidate: bool, few: bool = False) -> None:
        statistics, actions = schema.statistics_of(per_candidate=per_candidate, few=few), len(schema.actions)
        width = sum(each.width(actions) for each in statistics)
        priors = np.array([task.rate for task in schema.tasks][: actions - 1])
        strengths = 2 + np.minimum(1 / priors, _MAX_PRIOR_ROWS)
        self._is_age = np.zeros(width, bool)
        # Each of these maps readings to the same layout, so a few matrix products serve all statistics.
        self._decay, self._counts = np.zeros((2, width, width), np.float32)
        self._above, self._below = np.ones((2, width), np.float32)
        rising, start = [], 0
        self.personal: list[int] = []
        for statistic in statistics:
            age = start + statistic.width(actions) - 1
            self._is_age[age] = True
            columns, shared = np.eye(width, dtype=np.float32), "user" not in statistic.parts
            self.personal += [] if shared else range(start, age + 1)
            rising += [-columns[age]] if shared else []
            for hours in statistic.half_life_hours:
                rates = slice(start + 1, start + actions)
                if hours != statistic.half_life_hours[-1]:
                    self._decay[age, start : start + actions] = -np.log(2) / (hours * 3600)
                self._counts[start, rates] = 1
                self._above[rates], self._below[rates] = strengths * priors, strengths
                rising += [columns[start], *(columns[start] + columns[rates])] if shared else []
                start += actions
            start += 1
        self._rising = np.array(rising, np.float32).reshape(len(rising), width).T

    def rising(self, signals: tf.Tensor) -> tf.Tensor:
        """Of the statistics that all users share, signals that no event can lower: log counts, and less the log age.

        The other statistics' signals are the `personal` columns.
        """
        flat = tf.matmul(tf.reshape(signals, [-1, len(self._rising)]), self._rising)
        return unflatten(flat, signals[..., 0])

    def __call__(self, readings: tf.Tensor) -> tf.Tensor:
        if not len(self._is_age):
            return readings
        flat = tf.reshape(readings, [-1, len(self._is_age)])
        # An age of -1, for never, becomes the oldest.
        flat = tf.minimum(tf.maximum(flat, flat * -_OLDEST_SECONDS), np.where(self._is_age, _OLDEST_SECONDS, np.inf))
        if self._decay.any():
            flat *= tf.exp(tf.maximum(tf.matmul(flat, self._decay), -30.0))
        signals = tf.math.log((flat + self._above) / (tf.matmul(flat, self._counts) + self._below))
        return tf.ensure_shape(tf.reshape(signals, tf.shape(readings)), readings.shape)
