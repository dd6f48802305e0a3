"""Multi-gate mixture of experts (Ma et al., KDD 2018)."""

from typing import Any

import tensorflow as tf

from tfrec.config.stages import Ranker as RankerSettings
from tfrec.features.schema import Schema
from tfrec.layers.base import Tensors
from tfrec.layers.dense import MLP
from tfrec.layers.gate import Gates
from tfrec.models.ranker import Ranker


class MMoE(Ranker):
    """`p_k = sigmoid(tower_k(sum_i gate_k(x)_i * expert_i(x)))`"""

    def __init__(self, schema: Schema, settings: RankerSettings, keep_negatives: float = 1.0, **kwargs: Any) -> None:
        super().__init__(schema, settings, keep_negatives, **kwargs)
        settings = self.settings
        self.experts = [MLP(settings.expert, dropout=settings.dropout) for _ in range(settings.experts)]
        self.gates = Gates(len(self.towers), settings.experts, settings.gate_temperature, settings.gate_dropout)

    def bottom(self, x: tf.Tensor) -> list[tf.Tensor]:
        experts = tf.stack([expert(x) for expert in self.experts], axis=1)
        return tf.unstack(tf.matmul(self.gates(x), experts), axis=1)

    def gate_weights(self, inputs: Tensors) -> tf.Tensor:
        """[B * N, tasks, experts], for `tfrec.layers.gate.polarisation`."""
        return self.gates(self.crossed(inputs))
