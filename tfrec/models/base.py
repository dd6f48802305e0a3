"""What the models add to `keras.Model`."""

from typing import Any

import tensorflow as tf
import tf_keras as keras

from tfrec.config.stages import Training
from tfrec.layers.base import MirrorsConstructor, Tensors, without_autograph
from tfrec.layers.precision import bfloat16_products
from tfrec.layers.randomness import seeded
from tfrec.models.optimizer import WeightAverage, make_optimizer

# Lower draws belong to the making of a batch.
_FIRST_DRAW = 1000


class Model(MirrorsConstructor, keras.Model):
    """Knows its own loss, and reports as `loss` the mean over the epoch's rows rather than the last batch's.

    If a batch's inputs have a `seed`, dropout and other draws follow from it. `epoch_steps` is how many steps the
    default optimizer spreads an epoch's weight decay over. `steps_per_call` is the most steps worth running in one
    call from Python: more than one saves a millisecond a step, but makes Keras trace the step twice.
    """

    settings: Any = Training()
    optimizer: Any
    epoch_steps = 1000
    steps_per_call = 4

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mean_loss = keras.metrics.Mean("loss")

    def get_build_config(self) -> dict[str, Any] | None:
        """Keras would keep only the inputs' shapes, and rebuild a loaded model on floats."""
        if (called_with := self.save_spec(dynamic_batch=False)) is None:
            return None
        return {name: [spec.shape.as_list(), spec.dtype.name] for name, spec in called_with[0][0].items()}

    def build_from_config(self, config: dict[str, Any]) -> None:
        self.build_for({name: tf.TensorSpec(*spec) for name, spec in config.items()})

    def build_for(self, inputs: dict[str, tf.TensorSpec]) -> None:
        tf.function(self, autograph=False).get_concrete_function(inputs)

    def compile(self, optimizer: Any = None, **kwargs: Any) -> None:
        """Without an optimizer, the one that the settings describe."""
        if kwargs.get("loss"):
            raise ValueError(f"{type(self).__name__} has its own loss. To change it, override `batch_loss`.")
        super().compile(optimizer or make_optimizer(self.settings, self.epoch_steps), **kwargs)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Keras skips this for a model that overrides `compile`."""
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.built and hasattr(self.optimizer, "build"):
            self.optimizer.build(self.trainable_weights)

    def forget_optimizer(self) -> None:
        """Its slots are as large as the model, and a checkpoint would keep them and its learning rate."""
        self.optimizer = self.train_function = self.train_tf_function = None
        for name in ("optimizer", "_steps_per_execution"):
            self._delete_tracking(name)

    def fit(self, *args: Any, callbacks: Any = None, **kwargs: Any) -> keras.callbacks.History:
        return super().fit(*args, callbacks=[WeightAverage(), *(callbacks or [])], **kwargs)

    def batch_loss(self, inputs: Tensors, targets: Any, outputs: Any, weights: tf.Tensor | None) -> tf.Tensor:
        raise NotImplementedError

    def predictions(self, inputs: Tensors, outputs: Any) -> Any:
        """What `predict` returns."""
        return outputs

    def compute_loss(self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None) -> tf.Tensor:
        loss = self.batch_loss(x, y, y_pred, sample_weight)
        self.mean_loss.update_state(loss, tf.shape(tf.nest.flatten(y)[0])[0])
        # Replicas' gradients are summed.
        return tf.add_n([loss, *self.losses]) / tf.distribute.get_strategy().num_replicas_in_sync

    @without_autograph
    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        seed = keras.utils.unpack_x_y_sample_weight(data)[0].get("seed")
        with seeded(seed, _FIRST_DRAW), bfloat16_products(self.settings.bfloat16):
            return super().train_step(data)

    @without_autograph
    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        return super().test_step(data)

    @without_autograph
    def predict_step(self, data: Any) -> Any:
        return self.predictions(keras.utils.unpack_x_y_sample_weight(data)[0], super().predict_step(data))
