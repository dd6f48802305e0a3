"""A base class whose `get_config` mirrors the constructor."""

import inspect
import json
from typing import Any, TypeAlias

import tensorflow as tf
import tf_keras as keras
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

Tensors = dict[str, tf.Tensor]
# Added to a logit, this gives it no weight in a softmax, yet keeps every sum and gradient finite.
MASKED = -1e9
# Nothing here needs AutoGraph, which would double the time to a first step.
without_autograph = tf.autograph.experimental.do_not_convert


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return to_jsonable_python(value) if isinstance(value, BaseModel) else value


class MirrorsConstructor:
    """Subclasses keep each constructor argument under its own name, and are registered for loading."""

    name: str

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        keras.saving.register_keras_serializable("tfrec")(cls)

    def get_config(self) -> dict[str, Any]:
        parameters = list(inspect.signature(type(self).__init__).parameters.values())[1:]
        named = (each.name for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL))
        return {"name": self.name} | {name: _plain(getattr(self, name)) for name in named}


class Layer(MirrorsConstructor, keras.layers.Layer):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)


LayerOrConfig: TypeAlias = keras.layers.Layer | str | None


def copies_of(layer: LayerOrConfig, count: int) -> tuple[str | None, list[keras.layers.Layer]]:
    """Of a user's own layer: its config as JSON, which a model keeps for saving, and fresh copies."""
    if layer is None:
        return None, []
    if isinstance(layer, str):
        return layer, [keras.saving.deserialize_keras_object(json.loads(layer)) for _ in range(count)]
    config = json.dumps(keras.saving.serialize_keras_object(layer))
    return config, [type(layer).from_config(layer.get_config()) for _ in range(count)]
