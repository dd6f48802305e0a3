"""Base classes whose `get_config` mirrors the constructor."""

import inspect
from typing import Any

import tensorflow as tf
import tf_keras as keras
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

Tensors = dict[str, tf.Tensor]
# Added to a logit, this gives it no weight in a softmax, yet keeps every sum and gradient finite.
MASKED = -1e9


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return to_jsonable_python(value) if isinstance(value, BaseModel) else value


class _MirrorsConstructor:
    """Subclasses keep each constructor argument under its own name, and are registered for loading."""

    name: str

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        keras.saving.register_keras_serializable("tfrec")(cls)

    def get_config(self) -> dict[str, Any]:
        parameters = list(inspect.signature(type(self).__init__).parameters.values())[1:]
        named = (each.name for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL))
        return {"name": self.name} | {name: _plain(getattr(self, name)) for name in named}


class Layer(_MirrorsConstructor, keras.layers.Layer):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)


class Model(_MirrorsConstructor, keras.Model):
    """Reports as `loss` the mean of `batch_loss` over the epoch's rows, rather than its last value."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mean_loss = keras.metrics.Mean("loss")

    def get_build_config(self) -> dict[str, Any] | None:
        """Keras would keep only the inputs' shapes, and rebuild a loaded model on floats."""
        if (called_with := self.save_spec(dynamic_batch=False)) is None:
            return None
        return {name: [spec.shape.as_list(), spec.dtype.name] for name, spec in called_with[0][0].items()}

    def build_from_config(self, config: dict[str, Any]) -> None:
        specs = {name: tf.TensorSpec(*spec) for name, spec in config.items()}
        tf.function(self, autograph=False).get_concrete_function(specs)

    def batch_loss(self, inputs: Tensors, targets: Any, outputs: Any, weights: tf.Tensor | None) -> tf.Tensor:
        raise NotImplementedError

    # Nothing here needs AutoGraph, which would double the time to the first step.
    train_step = tf.autograph.experimental.do_not_convert(keras.Model.train_step)

    def compute_loss(self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None) -> tf.Tensor:
        loss = self.batch_loss(x, y, y_pred, sample_weight)
        self.mean_loss.update_state(loss, tf.shape(tf.nest.flatten(y)[0])[0])
        return tf.add_n([loss, *self.losses])
