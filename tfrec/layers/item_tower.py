"""MGDSPR's item tower, as the paper has it and as it works on ordinary logs."""

from typing import Any

import tensorflow as tf

from tfrec.features.fields import FIRST_CODE, Field
from tfrec.layers.base import Layer, Tensors
from tfrec.layers.dense import Dense
from tfrec.layers.embedding import FieldEmbedding
from tfrec.layers.feature_block import FeatureBlock
from tfrec.layers.tensors import flatten_nonzero

_NUMBER_DIM, _NUMBER_BINS = 8, 8
# Adagrad's first steps are large, and must not swamp the text.
ATTRIBUTE_SCALE = 0.3


class _ItemTower(Layer):
    def __init__(
        self,
        fields: list[Field],
        dim: int,
        min_count: int,
        has_text: bool,
        most_values: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.fields = [Field.model_validate(field) for field in fields]
        self.dim, self.min_count, self.has_text = dim, min_count, has_text
        self.most_values = most_values
        self._create()

    def _create(self) -> None:
        raise NotImplementedError

    def adapt(self, sample: Tensors) -> None:
        """Fits the bins of numeric features, if any are used."""


class PaperItemTower(_ItemTower):
    """`e_id + tanh(W * text)`, where `text` [M, dim] is the mean of the title's word embeddings."""

    def _create(self) -> None:
        self.ids = FieldEmbedding(self.fields[:1], self.dim, self.min_count, most_values=self.most_values)
        self.title = Dense(self.dim) if self.has_text else None

    def call(self, items: Tensors, text: tf.Tensor | None) -> tf.Tensor:
        vectors = self.ids(items["item_codes"][:, :1])[:, 0]
        return vectors + tf.tanh(self.title(text)) if self.title else vectors


class ItemTower(_ItemTower):
    """`text + e_id + the attributes' embeddings + W * numbers`, where `text` [M, dim] is the direction of the terms.

    Beside text the other parts start at zero, and a value seen fewer than `min_count` times adds nothing. An item that
    no one has clicked is therefore where its words put it, and an ID cannot memorise a single click.
    """

    def _create(self) -> None:
        discrete = [field for field in self.fields if field.discrete]
        numeric = [field for field in self.fields if not field.discrete]
        self.codes = FieldEmbedding(
            discrete, self.dim, self.min_count, scale=0.0 if self.has_text else 0.1, most_values=self.most_values
        )
        self.numbers = FeatureBlock("item", numeric, _NUMBER_DIM, 1, _NUMBER_BINS) if numeric else None
        self.from_numbers = Dense(self.dim, initializer="zeros") if numeric else None

    def adapt(self, sample: Tensors) -> None:
        if self.numbers:
            self.numbers.adapt(sample)

    def call(self, items: Tensors, text: tf.Tensor | None) -> tf.Tensor:
        codes = items["item_codes"]
        rows = self.codes.rows(codes)
        if self.has_text:
            rows *= tf.cast(rows - self.codes.rows(tf.zeros_like(codes[:1])) >= FIRST_CODE, tf.int32)
        vectors = self.codes.table.bags(*flatten_nonzero(rows), tf.shape(codes)[0]) * ATTRIBUTE_SCALE
        if self.numbers and self.from_numbers:
            vectors += self.from_numbers(self.numbers(items))
        return vectors if text is None else vectors + text
