"""MGDSPR's training batches: positives, made-up queries, and one shared set of distinct candidates."""

import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfrec.config.stages import Retrieval
from tfrec.data.log import TRAIN
from tfrec.data.requests import popularity, positive_rows
from tfrec.errors import UserError
from tfrec.funnel.inputs import Inputs
from tfrec.layers.base import Tensors
from tfrec.layers.tensors import as_float, unflatten
from tfrec.pipeline.examples import Arrays, Examples, make_guests, shuffled_batches
from tfrec.pipeline.fitting import batch_size
from tfrec.pipeline.pseudo_queries import pseudo_queries

# These shares of rows lose their query or their user, so that requests without one get sensible results.
_WITHOUT_QUERY, _WITHOUT_USER = 0.03, 0.02
_DROPPED_TERMS = 0.1
# Made-up queries never take more than this many rows an epoch, unless there are still more real ones.
_MOST_PSEUDO_QUERIES = 200_000


def log_inclusion(in_batch: tf.Tensor, batch: tf.Tensor, negatives: int, items: int) -> tf.Tensor:
    """The log of an item's chance to be a random negative, or one of `batch` positives with chance `in_batch` each."""
    missed = as_float(batch) * tf.math.log1p(-tf.minimum(in_batch, 0.999)) + negatives * math.log1p(-1 / max(items, 2))
    return tf.math.log(tf.maximum(-tf.math.expm1(missed), 1e-12))


class RetrievalBatches:
    def __init__(self, examples: Examples, inputs: Inputs, settings: Retrieval, seed: int, ignore_taken: int) -> None:
        """Past items with any of the task bits `ignore_taken` are no negatives: service leaves them out anyway."""
        self._examples, self._inputs, self._settings, self._seed = examples, inputs, settings, seed
        self._schema, self._ignore_taken = inputs.schema, ignore_taken
        self._rows = positive_rows(examples.log, TRAIN)
        if not len(self._rows):
            raise UserError(
                "No training row is a positive on an item of the catalogue. Do the two tables' item IDs match?"
            )
        self._listed = np.flatnonzero(inputs.catalogue.listed).astype(np.int32)
        self._frequency = tf.constant(popularity(examples.log, TRAIN) / len(self._rows), tf.float32)
        wanted = (
            settings.pseudo_queries * len(self._listed) if self._schema.has_query and self._schema.text_columns else 0
        )
        self._made_up = int(min(wanted, max(_MOST_PSEUDO_QUERIES, len(self._rows))))
        self._lengths = None
        if self._schema.has_history:
            real = np.minimum(examples.history_lengths(self._rows), inputs.history_length)
            self._lengths = np.concatenate([real, np.zeros(self._made_up, real.dtype)])
        self._count = len(self._rows) + self._made_up
        self._size = batch_size(settings, self._count)
        self.steps_per_epoch = math.ceil(self._count / self._size)

    def __call__(self) -> Iterator[tuple[Arrays, Arrays]]:
        rng = np.random.default_rng(self._seed)
        while True:
            for places in shuffled_batches(self._count, self._size, rng, self._lengths):
                made_up = places >= len(self._rows)
                rows = self._rows[places % len(self._rows)]
                state = self._examples.state(rows)
                make_guests(state, made_up | (rng.random(len(rows)) < _WITHOUT_USER))
                if self._schema.has_query:
                    state["query"][rng.random(len(rows)) < _WITHOUT_QUERY] = ""
                targets = np.where(
                    made_up, rng.choice(self._listed, len(rows)), self._examples.log.column("item")[rows]
                )
                yield (
                    state,
                    {
                        "targets": targets,
                        "made_up": made_up,
                        "negatives": rng.choice(self._listed, self._settings.negatives),
                    },
                )

    def to_inputs(self, state: Tensors, drawn: Tensors) -> tuple[Tensors, tf.Tensor]:
        catalogue, targets = self._inputs.catalogue, drawn["targets"]
        if self._made_up:
            places = tf.where(drawn["made_up"])
            made_up = pseudo_queries(tf.gather(catalogue.texts, tf.gather_nd(targets, places)))
            state = state | {"query": tf.tensor_scatter_nd_update(state["query"], places, made_up)}
        inputs = self._inputs.request(state)
        if self._schema.has_query and self._settings.simple_paths:
            terms = inputs["query_terms"]
            inputs["query_terms"] = terms * tf.cast(tf.random.uniform(tf.shape(terms)) >= _DROPPED_TERMS, tf.int32)

        history = inputs.get("history_items", tf.zeros([0, 1], tf.int32))
        items, places = tf.unique(tf.concat([targets, drawn["negatives"], tf.reshape(history, [-1])], 0))
        own, others, past = tf.split(places, [tf.size(targets), tf.size(drawn["negatives"]), -1])
        candidates = items[: tf.reduce_max(tf.concat([own, others], 0)) + 1]
        share = tf.reduce_mean(as_float(drawn["made_up"]))
        in_batch = share / len(self._listed) + (1 - share) * tf.gather(self._frequency, candidates)
        inputs["log_q"] = log_inclusion(in_batch, tf.size(targets), self._settings.negatives, len(self._listed))
        inputs["ignored"] = tf.zeros([0, 2], tf.int32)
        if self._schema.has_history:
            index = inputs["history_index"] = unflatten(past, history)
            taken = tf.bitwise.bitwise_and(state["history_tasks"], self._ignore_taken) > 0
            at = tf.cast(tf.where(taken & (index < tf.size(candidates)) & (index != own[:, None])), tf.int32)
            inputs["ignored"] = tf.stack([at[:, 0], tf.gather_nd(index, at)], axis=1)
        return inputs | catalogue.features(items), own
