"""Every layer and model is rebuilt from its config and weights."""

import importlib
import json
import pkgutil

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras

import tfrec.layers
import tfrec.models
from tfrec.config.stages import Training
from tfrec.layers.base import Layer
from tfrec.layers.calibration import Calibration
from tfrec.layers.fusion import FORMULAS
from tfrec.models.base import Model
from tfrec.models.optimizer import make_optimizer

from ..layers.reference import first, normal, run, tensors
from .samples import MODELS, mgdspr, retrieval_batch

ABSTRACT = {"Fusion", "Ranker", "TaskHeads", "_ItemTower"}


def concrete_classes(base):
    for package in (tfrec.layers, tfrec.models):
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")
    found = {each for child in base.__subclasses__() for each in (child, *concrete_classes(child))}
    return {each for each in found if each.__module__.startswith("tfrec.") and each.__name__ not in ABSTRACT}


CLASSES = sorted(concrete_classes(Layer) | concrete_classes(Model), key=lambda each: each.__name__)


def trained(model, inputs):
    """Moves fitted and trained weights alike from where they start."""
    model.adapt(inputs)
    run(model, inputs)
    for layer in model.submodules:
        if isinstance(layer, Calibration):
            layer.offsets.assign(normal(*layer.offsets.shape))
    return model


@pytest.fixture(scope="module")
def calls():
    """By class: each layer that the models use, with the arguments that they gave it."""
    cases = [make() for make in MODELS.values()]
    cases.append((mgdspr(preset="paper", hard_negatives=0), *retrieval_batch()))
    found, call = {}, keras.layers.Layer.__call__

    def recording(layer, *args, **kwargs):
        found.setdefault(type(layer), {})[id(layer)] = layer, args, kwargs
        return call(layer, *args, **kwargs)

    for model, inputs, targets in cases:
        inputs = inputs | {"position": np.int32([[0, 1, 2, 3]] * 3)}
        trained(model, inputs)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(keras.layers.Layer, "__call__", recording)
            outputs = model(tensors(inputs))
            model.batch_loss(*tensors((inputs, targets)), outputs, None)
            if hasattr(model, "calibration"):
                model.calibration(tf.constant(normal(2, 3)))
    settings = {"weights": {"a": 1, "b": 3}, "exponents": {"b": 2}, "offsets": {"a": 1}, "price_exponent": 0.5}
    candidates = tensors((np.abs(normal(2, 3, 2)) / 4, first([3, 2]), np.abs(normal(2, 3))))
    for formula in FORMULAS.values():
        found[formula] = {0: (formula(settings, ["a", "b"], [None, 0]), candidates, {})}
    return found


def outputs_of(layer, *args, **kwargs):
    tf.random.set_seed(0)
    return [each.numpy() for each in tf.nest.flatten(layer(*args, **kwargs))]


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: kind.__name__)
def test_config_and_weights_give_the_same_outputs(calls, kind):
    assert kind in calls, "No model uses this layer: give it a case in `calls`."
    for layer, args, kwargs in calls[kind].values():
        copy = keras.saving.deserialize_keras_object(json.loads(json.dumps(keras.saving.serialize_keras_object(layer))))
        assert type(copy) is kind
        assert json.dumps(copy.get_config()) == json.dumps(layer.get_config())
        copy(*args, **kwargs)
        copy.set_weights(layer.get_weights())
        np.testing.assert_equal(outputs_of(copy, *args, **kwargs), outputs_of(layer, *args, **kwargs))


@pytest.mark.parametrize("name", MODELS)
def test_a_keras_file_gives_the_same_outputs(name, tmp_path):
    model, inputs, targets = MODELS[name]()
    trained(model, inputs).compile(make_optimizer(Training()))
    model.train_step(tensors((inputs, targets)))
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    np.testing.assert_equal(outputs_of(loaded, tensors(inputs)), outputs_of(model, tensors(inputs)))
    np.testing.assert_equal(loaded.get_weights(), model.get_weights())
