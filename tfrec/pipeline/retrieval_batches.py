"""MGDSPR's training batches: positives, made-up queries, and one shared set of distinct candidates."""

import math
from functools import partial

import numpy as np
import tensorflow as tf

from tfrec.config import Config
from tfrec.config.stages import Retrieval
from tfrec.data.log import LEARNED, SPLITS, TRAIN
from tfrec.data.requests import positive_rows
from tfrec.errors import UserError
from tfrec.funnel.inputs import Inputs
from tfrec.funnel.narrowing import excludes_seen
from tfrec.layers.base import Tensors
from tfrec.layers.randomness import uniform
from tfrec.layers.tensors import as_float, unflatten
from tfrec.pipeline.batches import Batches, Shuffle, batch_size
from tfrec.pipeline.examples import Arrays, Examples, make_guests
from tfrec.pipeline.pseudo_queries import pseudo_queries

# These shares of rows lose their query or their user, so that requests without one get sensible results.
_WITHOUT_QUERY, _WITHOUT_USER = 0.03, 0.02
_DROPPED_TERMS = 0.1
# Made-up queries never take more than this many rows an epoch, unless there are still more real ones.
_MOST_PSEUDO_QUERIES = 200_000
_BATCHES_SORTED_TOGETHER = 16


def log_inclusion(in_batch: tf.Tensor, batch: tf.Tensor, negatives: int, items: int) -> tf.Tensor:
    """The log of an item's chance to be a random negative, or one of `batch` positives with chance `in_batch` each."""
    missed = as_float(batch) * tf.math.log1p(-tf.minimum(in_batch, 0.999)) + negatives * math.log1p(-1 / max(items, 2))
    return tf.math.log(tf.maximum(-tf.math.expm1(missed), 1e-12))


class RetrievalBatches:
    """Made-up queries, which teach the items that no one has clicked, are spread evenly among the positives."""

    def __init__(
        self, examples: Examples, inputs: Inputs, config: Config, settings: Retrieval, split: int = TRAIN
    ) -> None:
        self._examples, self._inputs, self._settings, self._schema = examples, inputs, settings, inputs.schema
        log, self._training = examples.log, split == TRAIN
        self.rows = positive_rows(log, split)
        if not len(self.rows):
            raise UserError(
                f"No {SPLITS[split]} row is a positive on an item of the catalogue. Do the two tables' item IDs match?"
            )
        # Past items that service leaves out anyway are no negatives.
        excluded = excludes_seen(self._schema, config.relevance)
        self._ignore_taken = self._schema.task_bits(only_unrepeated=True) if excluded else 0
        self._listed = np.flatnonzero(inputs.catalogue.listed).astype(np.int32)
        positives = np.bincount(log.column("item")[self.rows], minlength=log.items.height)
        self._frequency = tf.constant(positives / len(self.rows), tf.float32)
        self._made_up = 0
        if self._training and self._schema.has_query and self._schema.text_columns:
            # A model that has seen the catalogue before needs them only in their earlier proportion.
            news = len(self.rows) / len(positive_rows(log, LEARNED))
            wanted = min(settings.pseudo_queries * len(self._listed), max(_MOST_PSEUDO_QUERIES, len(self.rows) / news))
            self._made_up = int(wanted * news)
        self._count = len(self.rows) + self._made_up
        self._size, self._seed = batch_size(settings, self._count), config.seed

    def batches(self, row_weights: np.ndarray | None = None) -> Batches:
        """`row_weights` has one for every event row."""
        shuffle = Shuffle(self._count, self._size, self._seed, self._by_history_length)
        return Batches(shuffle, partial(self._gather, row_weights), self._to_inputs)

    def _resolve(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each place's event row, and whether its query is made up instead."""
        before, after = (each * self._made_up // self._count for each in (places, places + 1))
        return self.rows[places - after], after > before

    def _by_history_length(self, places: np.ndarray, _: np.random.Generator) -> np.ndarray:
        """A batch then has rows of about one length, so that little of it is padding."""
        if not self._schema.has_history:
            return places
        rows, made_up = self._resolve(places)
        lengths = np.minimum(self._examples.history_lengths(rows), self._inputs.history_length) * ~made_up
        return places[np.lexsort([lengths, np.arange(len(places)) // (self._size * _BATCHES_SORTED_TOGETHER)])]

    def _gather(
        self, weights: np.ndarray | None, places: np.ndarray, rng: np.random.Generator
    ) -> tuple[Arrays, Arrays]:
        rows, made_up = self._resolve(places)
        state = self._examples.state(rows)
        if self._training:
            make_guests(state, made_up | (rng.random(len(rows)) < _WITHOUT_USER))
            if self._schema.has_query:
                state["query"][rng.random(len(rows)) < _WITHOUT_QUERY] = ""
        targets = np.where(made_up, rng.choice(self._listed, len(rows)), self._examples.log.column("item")[rows])
        negatives = rng.choice(self._listed, self._settings.negatives)
        counted = np.where(made_up, 1, 1 if weights is None else weights[rows]).astype(np.float32)
        return state, {"targets": targets, "made_up": made_up, "negatives": negatives, "weights": counted}

    def _to_inputs(self, state: Tensors, drawn: Tensors) -> tuple[Tensors, tf.Tensor, tf.Tensor]:
        catalogue, targets = self._inputs.catalogue, drawn["targets"]
        if self._made_up:
            places = tf.where(drawn["made_up"])
            made_up = pseudo_queries(tf.gather(catalogue.texts, tf.gather_nd(targets, places)))
            state = state | {"query": tf.tensor_scatter_nd_update(state["query"], places, made_up)}
        inputs = self._inputs.request(state)
        if self._training and self._schema.has_query and self._settings.simple_paths:
            terms = inputs["query_terms"]
            inputs["query_terms"] = terms * tf.cast(uniform(tf.shape(terms)) >= _DROPPED_TERMS, tf.int32)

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
        return inputs | catalogue.features(items), own, drawn["weights"]
