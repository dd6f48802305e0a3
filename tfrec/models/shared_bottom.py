"""The multi-task baseline that MMoE improves on."""

from typing import Any

import tensorflow as tf

from tfrec.config.stages import Ranker as RankerSettings
from tfrec.features.schema import Schema
from tfrec.layers.base import LayerOrConfig
from tfrec.layers.dense import MLP
from tfrec.models.ranker import Ranker


class SharedBottom(Ranker):
    """`p_k = sigmoid(tower_k(network(x)))`"""

    def __init__(
        self,
        schema: Schema,
        settings: RankerSettings,
        keep_negatives: float = 1.0,
        tower_layer: LayerOrConfig = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(schema, settings, keep_negatives, tower_layer, **kwargs)
        self.network = MLP(self.settings.expert, dropout=self.settings.dropout)

    def bottom(self, x: tf.Tensor) -> list[tf.Tensor]:
        return [self.network(x)] * len(self.towers)
