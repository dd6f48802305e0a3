"""The three-tower pre-ranker."""

from typing import Any

import tensorflow as tf

from tfrec.config.stages import Preranker
from tfrec.features.schema import Schema
from tfrec.layers.base import MASKED, LayerOrConfig, Tensors, copies_of
from tfrec.layers.dense import MLP, Dense
from tfrec.layers.feature_block import FeatureBlock
from tfrec.layers.numbers import Standardize
from tfrec.layers.tensors import as_float
from tfrec.models.losses import list_loss, task_loss
from tfrec.models.task_heads import TaskHeads

_BINS = 8
# Above 1, the teacher's order counts well below its first few items.
_DISTILLATION_TEMPERATURE = 2.0


class ThreeTower(TaskHeads):
    """A user tower (once a request), an item tower (cached at export), a cross tower and a small upper network.

    The cross tower is one narrow layer on `cross_signals`; without it this is a two-tower model. Outputs are raw
    `logits` [B, N, tasks] and `relevance` [B, N], which mirrors `RelevanceHead` and is learned from it alone. A
    `tower_layer` of your own, [..., D] to [..., any], replaces the hidden layers of the user and the item tower.
    """

    INPUTS = (
        *(f"{group}_{kind}" for group in ("user", "scene", "item") for kind in ("codes", "numbers")),
        *("request_signals", "cross_signals", "retrieval_signals", "prior", "log_weight"),
    )

    def __init__(
        self,
        schema: Schema,
        settings: Preranker,
        keep_negatives: float = 1.0,
        tower_layer: LayerOrConfig = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(schema, keep_negatives, **kwargs)
        self.settings = settings = Preranker.model_validate(settings)
        schema, width = self.schema, settings.width
        self.blocks = {
            group: FeatureBlock(group, schema.fields[group], settings.embedding_dim, settings.min_count, _BINS, 1e-3)
            for group in ("user", "scene", "item")
        }
        self.signals = {name: Standardize() for name in ("request_signals", "cross_signals", "retrieval_signals")}
        self.tower_layer, own_towers = copies_of(tower_layer, 2)
        self.user_tower, self.item_tower = own_towers or [MLP(settings.tower), MLP(settings.tower)]
        self.user_output, self.item_output = Dense(2 * width), Dense(2 * width)
        self.cross_tower = Dense(width) if settings.cross_tower else None
        self.heads = Dense(len(schema.tasks), initializer="zeros")
        self.relevance_hidden, self.relevance_head = Dense(width // 2, relu=True), Dense(1, initializer="zeros")

    def adapt(self, sample: Tensors) -> None:
        for block in self.blocks.values():
            block.adapt(sample)
        for name, layer in self.signals.items():
            layer.adapt(sample[name])

    def item_outputs(self, items: Tensors) -> tf.Tensor:
        return self.item_output(self.item_tower(self.blocks["item"](items)))

    def upper(self, inputs: Tensors, items: tf.Tensor) -> Tensors:
        """Everything but the item tower, whose outputs [B, N, 2 * width] come in."""
        request = [self.blocks[group](inputs) for group in ("user", "scene")]
        request += [self.signals["request_signals"](inputs["request_signals"]), tf.ones_like(items[:, 0, :1])]
        user = self.user_output(self.user_tower(tf.concat(request, axis=1)))
        user_sum, user_product = tf.split(user[:, None], 2, axis=-1)
        item_sum, item_product = tf.split(items, 2, axis=-1)
        hidden = user_sum + item_sum + user_product * item_product
        crosses = self.signals["cross_signals"](inputs["cross_signals"])
        if self.cross_tower and crosses.shape[-1]:
            hidden += self.cross_tower(crosses)
        hidden = tf.nn.relu(hidden)
        # Task heads never see retrieval's scores: on the training rows that they learn from, those are memorised.
        retrieved = self.signals["retrieval_signals"](inputs["retrieval_signals"])
        if self.cross_tower is None:
            retrieved *= 0.0
        both = tf.concat([hidden, retrieved], axis=-1)
        correction = self.relevance_head(tf.concat([self.relevance_hidden(both), retrieved], axis=-1))[..., 0]
        return {"logits": self.heads(hidden) + self.prior_logits, "relevance": inputs["prior"] + correction}

    def call(self, inputs: Tensors) -> Tensors:
        return self.upper(inputs, self.item_outputs(inputs))

    def batch_loss(self, inputs: Tensors, targets: Any, outputs: Tensors, weights: tf.Tensor | None) -> tf.Tensor:
        """`targets` are labels of shown rows, or the ranker's `logits` and `relevance` on retrieved candidates."""
        if not isinstance(targets, dict):
            return task_loss(self.schema, outputs["logits"], as_float(targets), weights)
        teacher, student = (
            each["relevance"] / _DISTILLATION_TEMPERATURE + inputs["log_weight"] for each in (targets, outputs)
        )
        shares = tf.nn.softmax(teacher)
        loss = (list_loss(student, shares) - list_loss(teacher, shares)) * _DISTILLATION_TEMPERATURE**2
        if self.schema.labelled:
            real = as_float(inputs["log_weight"] > MASKED / 2)[..., None]
            p = tf.sigmoid(targets["logits"])
            own, least = (tf.nn.sigmoid_cross_entropy_with_logits(p, each["logits"]) for each in (outputs, targets))
            loss += tf.reduce_mean(tf.reduce_sum((own - least) * real, axis=-1))
        return loss
