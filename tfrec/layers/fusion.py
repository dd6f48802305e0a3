"""The six ways to make one score of several calibrated probabilities."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrec.config.stages import Fusion as FusionSettings
from tfrec.layers.base import Layer
from tfrec.layers.tensors import as_float

# Keeps a zero from wiping out a product's other factors, or making a negative power infinite.
_FLOOR = 1e-9


def _power(base: tf.Tensor, exponent: tf.Tensor | float) -> tf.Tensor:
    return tf.pow(tf.maximum(base, _FLOOR), exponent)


class Fusion(Layer):
    """Probabilities [B, N, tasks] to scores [B, N]; padding, where `real` is false, scores 0.

    A conditional task comes in as conditional on its parent, and each formula takes the form it assumes. `weights` and
    `exponents` [B, tasks] replace the settings' for one request, except where they are NaN.
    """

    def __init__(self, settings: FusionSettings, tasks: list[str], parents: list[int | None], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.settings, self.tasks, self.parents = FusionSettings.model_validate(settings), tasks, parents

    def _setting(self, given: dict[str, float], unlisted: float, override: tf.Tensor | None = None) -> tf.Tensor:
        values = np.array([[given.get(task, unlisted) for task in self.tasks]], np.float32)
        return (values if override is None else tf.where(tf.math.is_nan(override), values, override))[:, None]

    def joint(self, p: tf.Tensor) -> tf.Tensor:
        """Each conditional probability multiplied by its parents'."""
        columns = tf.unstack(p, num=len(self.tasks), axis=-1)
        for task, parent in enumerate(self.parents):
            if parent is not None:
                columns[task] *= columns[parent]
        return tf.stack(columns, axis=-1)

    def call(
        self,
        p: tf.Tensor,
        real: tf.Tensor,
        price: tf.Tensor | None = None,
        weights: tf.Tensor | None = None,
        exponents: tf.Tensor | None = None,
    ) -> tf.Tensor:
        w = self._setting(self.settings.weights, 0.0 if self.settings.weights else 1.0, weights)
        a = self._setting(self.settings.exponents, 1.0, exponents)
        return tf.where(real, self.score(p, w, a, real, price), 0.0)

    def score(self, p: tf.Tensor, w: tf.Tensor, a: tf.Tensor, real: tf.Tensor, price: tf.Tensor | None) -> tf.Tensor:
        raise NotImplementedError


class WeightedSum(Fusion):
    """`sum w_i p_i`, of joint probabilities."""

    def score(self, p: tf.Tensor, w: tf.Tensor, a: tf.Tensor, real: tf.Tensor, price: tf.Tensor | None) -> tf.Tensor:
        return tf.reduce_sum(w * self.joint(p), axis=-1)


class ClickWeighted(Fusion):
    """`p_click * (1 + sum w_i p_i)`. The click is the first task, and each `p_i` is conditional on it.

    A task that was not trained that way is taken to imply the click: `p_i = min(joint_i / p_click, 1)`.
    """

    def score(self, p: tf.Tensor, w: tf.Tensor, a: tf.Tensor, real: tf.Tensor, price: tf.Tensor | None) -> tf.Tensor:
        return p[..., 0] + tf.reduce_sum((w * tf.minimum(self.joint(p), p[..., :1]))[..., 1:], axis=-1)


class PowerProduct(Fusion):
    """`prod p_i ^ a_i`, with conditional tasks left conditional: the product itself chains them."""

    def score(self, p: tf.Tensor, w: tf.Tensor, a: tf.Tensor, real: tf.Tensor, price: tf.Tensor | None) -> tf.Tensor:
        return tf.reduce_prod(_power(p, a), axis=-1)


class PricePowerProduct(PowerProduct):
    """`price ^ a_0 * prod p_i ^ a_i`. A missing price is the mean of the request's others, or 1 if it has none."""

    def score(self, p: tf.Tensor, w: tf.Tensor, a: tf.Tensor, real: tf.Tensor, price: tf.Tensor | None) -> tf.Tensor:
        if price is None:
            raise ValueError("price_power_product needs `price`")
        known = real & tf.math.is_finite(price)
        count = tf.reduce_sum(as_float(known), axis=1, keepdims=True)
        total = tf.reduce_sum(tf.where(known, price, 0.0), axis=1, keepdims=True)
        price = tf.where(known, price, tf.where(count > 0, total / count, 1.0))
        return _power(price, self.settings.price_exponent) * super().score(p, w, a, real, price)


class WeightedPowerProduct(Fusion):
    """`prod (1 + w_i p_i) ^ a_i`, of joint probabilities."""

    def score(self, p: tf.Tensor, w: tf.Tensor, a: tf.Tensor, real: tf.Tensor, price: tf.Tensor | None) -> tf.Tensor:
        return tf.reduce_prod(_power(1 + w * self.joint(p), a), axis=-1)


class RankSum(Fusion):
    """`sum w_i / (r_i ^ a_i + b_i)`, with `r_i` the rank by joint probability from 1. Ties share the better rank."""

    def score(self, p: tf.Tensor, w: tf.Tensor, a: tf.Tensor, real: tf.Tensor, price: tf.Tensor | None) -> tf.Tensor:
        by_task = -tf.transpose(tf.where(real[..., None], self.joint(p), -1.0), [0, 2, 1])
        ranks = as_float(tf.transpose(tf.searchsorted(tf.sort(by_task), by_task), [0, 2, 1])) + 1
        return tf.reduce_sum(w / (ranks**a + self._setting(self.settings.offsets, 0.0)), axis=-1)


FORMULAS: dict[str, type[Fusion]] = {
    "weighted_sum": WeightedSum,
    "click_weighted": ClickWeighted,
    "power_product": PowerProduct,
    "price_power_product": PricePowerProduct,
    "weighted_power_product": WeightedPowerProduct,
    "rank_sum": RankSum,
}
