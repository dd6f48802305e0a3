"""What the rankers share: the joined input x, one head per task, the position tower and calibration."""

from typing import Any

import tensorflow as tf

from tfrec.config.stages import Ranker as RankerSettings
from tfrec.features.schema import Schema
from tfrec.layers.base import Layer, LayerOrConfig, Tensors, copies_of
from tfrec.layers.cross import LowRankCross
from tfrec.layers.dense import MLP
from tfrec.layers.feature_block import FeatureBlock
from tfrec.layers.numbers import Standardize
from tfrec.layers.position import PositionTower
from tfrec.layers.target_attention import TargetAttention
from tfrec.layers.tensors import as_float, per_candidate, side_by_side
from tfrec.models.losses import list_loss, task_loss
from tfrec.models.task_heads import TaskHeads

HISTORY_LENGTH = 20
MATCHED_ATTRIBUTES = ("id", "category", "brand", "shop")
_ATTENTION_WIDTH = 16


class RankerInput(Layer):
    """x [B, N, D]. The user, the scene and the history are embedded once a request, whatever N is."""

    def __init__(self, schema: Schema, settings: RankerSettings, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.schema, self.settings = Schema.model_validate(schema), RankerSettings.model_validate(settings)
        options = (self.settings.embedding_dim, self.settings.min_count, self.settings.bins, self.settings.embedding_l2)
        self.blocks = {
            group: FeatureBlock(group, fields, *options, exact_values=True, number_dim=self.settings.number_dim)
            for group, fields in self.schema.fields.items()
        }
        self.signals = {name: Standardize() for name in ("request_signals", "pair_signals")}
        self.history = TargetAttention(_ATTENTION_WIDTH, HISTORY_LENGTH) if self.schema.has_history else None

    def adapt(self, sample: Tensors) -> None:
        for block in self.blocks.values():
            block.adapt(sample)
        for name, layer in self.signals.items():
            layer.adapt(sample[name])

    def _attributes(self, codes: tf.Tensor) -> tf.Tensor:
        embedding, slots = self.blocks["item"].codes, list(self.schema.item_slots(*MATCHED_ATTRIBUTES).values())
        assert embedding
        vectors = embedding.table(embedding.rows(tf.gather(codes, slots, axis=2), slots))
        return tf.reshape(vectors, [tf.shape(codes)[0], tf.shape(codes)[1], len(slots) * embedding.dim])

    def call(self, inputs: Tensors) -> tf.Tensor:
        request = [self.blocks["user"](inputs), self.blocks["scene"](inputs)]
        request.append(self.signals["request_signals"](inputs["request_signals"]))
        pair = [self.blocks["item"](inputs), self.blocks["candidate"](inputs)]
        pair.append(self.signals["pair_signals"](inputs["pair_signals"]))
        if self.history:
            codes, actions, real = (
                inputs[f"history_{name}"][:, :HISTORY_LENGTH] for name in ("codes", "actions", "real")
            )
            pair.append(self.history(self._attributes(inputs["item_codes"]), self._attributes(codes), actions, real))
        return side_by_side([per_candidate(side_by_side(request), pair[0]), *pair])


class Ranker(TaskHeads):
    """Inputs to raw logits [B, N, tasks]; `calibration` makes them probabilities. Subclasses supply `bottom`.

    Targets and sample weights are [B, N, tasks]. A log without tasks trains one head, by softmax over each request's
    candidates, and its targets are [B, N]. A `tower_layer` of your own, [M, D] to [M, any], is copied for each task in
    place of the tower's hidden layers.
    """

    INPUTS = (
        *(f"{group}_{kind}" for group in ("user", "scene", "item", "candidate") for kind in ("codes", "numbers")),
        *(f"history_{name}" for name in ("codes", "actions", "real")),
        *("request_signals", "pair_signals", "position", "log_weight"),
    )

    def __init__(
        self,
        schema: Schema,
        settings: RankerSettings,
        keep_negatives: float = 1.0,
        tower_layer: LayerOrConfig = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(schema, keep_negatives, **kwargs)
        self.settings, tasks = RankerSettings.model_validate(settings), len(self.schema.tasks)
        self.joined = RankerInput(self.schema, self.settings)
        self.cross = LowRankCross(self.settings.cross_rank) if self.settings.cross_rank else None
        self.tower_layer, self.own_towers = copies_of(tower_layer, tasks)
        self.towers = [MLP([] if self.own_towers else self.settings.tower, last=1) for _ in range(tasks)]
        self.position = PositionTower(tasks) if self.schema.has_position and self.schema.labelled else None

    def adapt(self, sample: Tensors) -> None:
        """Fits bins and scales on a sample of training inputs."""
        self.joined.adapt(sample)

    def bottom(self, x: tf.Tensor) -> list[tf.Tensor]:
        """Each task's tower input, from x [M, D]."""
        raise NotImplementedError

    def crossed(self, inputs: Tensors) -> tf.Tensor:
        x = self.joined(inputs)
        x = tf.reshape(x, [-1, x.shape[-1]])
        return self.cross(x) if self.cross else x

    def call(self, inputs: Tensors) -> tf.Tensor:
        hidden = self.bottom(self.crossed(inputs))
        hidden = [tower(each) for tower, each in zip(self.own_towers, hidden, strict=False)] or hidden
        heads = [tower(each) for tower, each in zip(self.towers, hidden, strict=True)]
        shape = tf.shape(inputs["pair_signals"])
        logits = tf.reshape(tf.concat(heads, axis=1), [shape[0], shape[1], len(heads)]) + self.prior_logits
        return logits + self.position(inputs["position"]) if self.position and "position" in inputs else logits

    def probabilities(self, inputs: Tensors, outputs: tf.Tensor) -> tf.Tensor:
        # The calibration's offsets stand in for the position term, so a row that has its position goes without them.
        return self.calibration(
            outputs - self.calibration.offsets if self.position and "position" in inputs else outputs
        )

    def batch_loss(
        self, inputs: Tensors, targets: tf.Tensor, outputs: tf.Tensor, weights: tf.Tensor | None
    ) -> tf.Tensor:
        if not self.schema.labelled:
            return list_loss(outputs[..., 0] + inputs["log_weight"], as_float(targets))
        return task_loss(self.schema, outputs, as_float(targets), weights)
