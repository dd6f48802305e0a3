"""Multi-gate mixture of experts (Ma et al., KDD 2018)."""

from typing import Any

import tensorflow as tf

from tfrec.config.stages import Ranker as RankerSettings
from tfrec.features.schema import Schema
from tfrec.layers.base import LayerOrConfig, Tensors, copies_of
from tfrec.layers.experts import Experts
from tfrec.layers.gate import Gates
from tfrec.models.ranker import Ranker


class MMoE(Ranker):
    """`p_k = sigmoid(tower_k(sum_i gate_k(x)_i * expert_i(x)))`

    An `expert_layer` of your own, [M, D] to [M, any], is copied for each expert.
    """

    def __init__(
        self,
        schema: Schema,
        settings: RankerSettings,
        keep_negatives: float = 1.0,
        tower_layer: LayerOrConfig = None,
        expert_layer: LayerOrConfig = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(schema, settings, keep_negatives, tower_layer, **kwargs)
        settings = self.settings
        self.expert_layer, self.own_experts = copies_of(expert_layer, settings.experts)
        self.experts = None if self.own_experts else Experts(settings.experts, settings.expert, settings.dropout)
        self.gates = Gates(len(self.towers), settings.experts, settings.gate_temperature, settings.gate_dropout)

    def bottom(self, x: tf.Tensor) -> list[tf.Tensor]:
        experts = self.experts(x) if self.experts else tf.stack([expert(x) for expert in self.own_experts], axis=1)
        return tf.unstack(tf.matmul(self.gates(x), experts), axis=1)

    def gate_weights(self, inputs: Tensors) -> tf.Tensor:
        """[B * N, tasks, experts], for `tfrec.layers.gate.polarisation`."""
        return self.gates(self.crossed(inputs))
