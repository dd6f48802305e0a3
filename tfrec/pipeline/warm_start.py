"""The earlier run's weights in models whose vocabularies have grown."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

from tfrec.config import Config
from tfrec.data.prepared import Prepared
from tfrec.features.fields import FIRST_CODE, UNKNOWN, Field
from tfrec.features.schema import Schema
from tfrec.layers.embedding import FieldEmbedding
from tfrec.models.base import Model
from tfrec.pipeline.train import learn_terms
from tfrec.pipeline.trained import Trained, read_terms, read_training, weights_file

_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
# By the identity of each field: the earlier field, and the earlier places of its values.
Ancestors = dict[int, tuple[Field, np.ndarray]]


def _earlier_rows(layer: FieldEmbedding, ancestors: Ancestors) -> np.ndarray:
    """For each row of the table, the earlier row to start from. A new value starts as "unknown" was."""
    rows, offset = [], 0
    for field in layer.fields:
        earlier, places = ancestors[id(field)]
        size, codes = (
            earlier.size(layer.min_count, layer.most_values),
            np.arange(field.size(layer.min_count, layer.most_values)),
        )
        if field.type != "text":
            known = places[: len(codes) - FIRST_CODE] + FIRST_CODE
            codes[FIRST_CODE:] = np.where((known >= FIRST_CODE) & (known < size), known, UNKNOWN)
        rows.append(offset + codes)
        offset += size
    return np.concatenate(rows)


def _fitted_values(model: Model, file: Path, ancestors: Ancestors) -> Iterator[tuple[str, np.ndarray]]:
    """The checkpoint's entries in the model's shapes."""
    reader = tf.train.load_checkpoint(str(file))
    nodes = TrackableObjectGraph.FromString(reader.get_tensor(_GRAPH)).nodes
    matched = tf.train.CheckpointView(str(file)).match(tf.train.Checkpoint(model=model))
    variables = {
        nodes[at].attributes[0].checkpoint_key: each for at, each in matched.items() if isinstance(each, tf.Variable)
    }
    tables = {id(each.table.embeddings): each for each in model.submodules if isinstance(each, FieldEmbedding)}
    for key in reader.get_variable_to_shape_map():
        values, variable = reader.get_tensor(key), variables.get(key)
        if id(variable) in tables:
            values = values[_earlier_rows(tables[id(variable)], ancestors)]
        elif variable is not None and variable.shape != np.shape(values):
            # New terms come last, and start as in a new model.
            values = np.concatenate([values, variable[len(values) :]])
        yield key, values


def inherited_models(config: Config, prepared: Prepared, inherited: Path, scratch: Path) -> Trained:
    """`scratch` must last until every model has been used: layers read their weights when they are built."""
    earlier, places = Schema.read(inherited), np.load(inherited / "places.npz")
    pairs = [
        pair for group, now in prepared.schema.fields.items() for pair in zip(now, earlier.fields[group], strict=True)
    ]
    ancestors = {id(now): (then, places[str(at)]) for at, (now, then) in enumerate(pairs)}
    trained = Trained.untrained(config, prepared, learn_terms(prepared, read_terms(inherited)))
    trained.word_weight = read_training(inherited)["word_weight"]
    for name, model in trained.models.items():
        keys, values = zip(*_fitted_values(model, weights_file(inherited, name, newest=True), ancestors), strict=True)
        file = str(scratch / name)
        tf.raw_ops.SaveV2(prefix=file, tensor_names=keys, shape_and_slices=[""] * len(keys), tensors=values)
        tf.train.Checkpoint(model=model).read(file).expect_partial()
    return trained
