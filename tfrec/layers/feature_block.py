"""One group of features as one vector."""

from typing import Any

import tensorflow as tf

from tfrec.features.fields import Field
from tfrec.layers.base import Layer, Tensors
from tfrec.layers.embedding import FieldEmbedding
from tfrec.layers.exact_values import ExactValues
from tfrec.layers.numbers import NumberEmbedding


class FeatureBlock(Layer):
    """Embeds `<group>_codes` and `<group>_numbers` of the inputs, and joins them into [..., fields * dim]."""

    def __init__(
        self,
        group: str,
        fields: list[Field],
        dim: int,
        min_count: int,
        bins: int,
        l2: float = 0.0,
        exact_values: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.fields = [Field.model_validate(field) for field in fields]
        self.group, self.dim, self.min_count, self.bins, self.l2 = group, dim, min_count, bins, l2
        discrete = [field for field in self.fields if field.discrete]
        numeric = len(self.fields) - len(discrete)
        self.codes = FieldEmbedding(discrete, dim, min_count, l2) if discrete else None
        self.exact_values = exact_values
        self.exact = ExactValues(numeric, dim) if numeric and exact_values else None
        self.numbers = NumberEmbedding(numeric, dim, bins) if numeric else None

    def adapt(self, sample: Tensors) -> None:
        for layer in filter(None, (self.numbers, self.exact)):
            layer.adapt(sample[f"{self.group}_numbers"])

    def call(self, inputs: Tensors) -> tf.Tensor:
        numbers = inputs[f"{self.group}_numbers"]
        parts = [self.codes(inputs[f"{self.group}_codes"])] if self.codes else []
        parts += [self.numbers(numbers) + (self.exact(numbers) if self.exact else 0.0)] if self.numbers else []
        if not parts:
            return numbers
        width = len(self.fields) * self.dim
        joined = tf.reshape(tf.concat(parts, axis=-2), tf.concat([tf.shape(numbers)[:-1], [width]], 0))
        return tf.ensure_shape(joined, [*numbers.shape[:-1], width])
