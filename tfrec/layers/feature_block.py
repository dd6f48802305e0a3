"""One group of features as one vector."""

from typing import Any

import tensorflow as tf

from tfrec.features.fields import Field
from tfrec.layers.base import Layer, Tensors
from tfrec.layers.embedding import FieldEmbedding
from tfrec.layers.exact_values import ExactValues
from tfrec.layers.numbers import NumberEmbedding
from tfrec.layers.tensors import side_by_side


class FeatureBlock(Layer):
    """Embeds `<group>_codes` and `<group>_numbers` of the inputs, and joins them into [..., width].

    A number gets `number_dim` values, by default as many as a category.
    """

    def __init__(
        self,
        group: str,
        fields: list[Field],
        dim: int,
        min_count: int,
        bins: int,
        l2: float = 0.0,
        exact_values: bool = False,
        number_dim: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.fields = [Field.model_validate(field) for field in fields]
        self.group, self.dim, self.min_count, self.bins, self.l2 = group, dim, min_count, bins, l2
        discrete = [field for field in self.fields if field.discrete]
        numeric = len(self.fields) - len(discrete)
        self.codes = FieldEmbedding(discrete, dim, min_count, l2) if discrete else None
        self.exact_values, self.number_dim = exact_values, number_dim or dim
        self.exact = ExactValues(numeric, self.number_dim) if numeric and exact_values else None
        self.numbers = NumberEmbedding(numeric, self.number_dim, bins) if numeric else None

    def adapt(self, sample: Tensors) -> None:
        for layer in filter(None, (self.numbers, self.exact)):
            layer.adapt(sample[f"{self.group}_numbers"])

    def call(self, inputs: Tensors) -> tf.Tensor:
        numbers = inputs[f"{self.group}_numbers"]
        parts = [self.codes(inputs[f"{self.group}_codes"])] if self.codes else []
        parts += [self.numbers(numbers) + (self.exact(numbers) if self.exact else 0.0)] if self.numbers else []
        return side_by_side([_flat(part, numbers) for part in parts]) if parts else numbers


def _flat(vectors: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    width = vectors.shape[-2] * vectors.shape[-1]
    return tf.ensure_shape(tf.reshape(vectors, tf.concat([tf.shape(like)[:-1], [width]], 0)), [*like.shape[:-1], width])
