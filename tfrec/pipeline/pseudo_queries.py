"""Queries made up from items' own text, which teach retrieval the items that no one has clicked."""

import tensorflow as tf

from tfrec.layers.folding import UNSPACED, units
from tfrec.layers.randomness import uniform
from tfrec.layers.tensors import as_float
from tfrec.layers.tokenizer import ITEM_CHARACTERS

_LONGEST_RUN, _STRAY_UNITS = 3.0, 1.5
_CHARACTERS_PER_WORD = 2.0


def pseudo_queries(texts: tf.Tensor) -> tf.Tensor:
    """For each text, a short run of its words and one or two others."""
    text_units = units(texts, ITEM_CHARACTERS)
    unspaced = tf.strings.regex_full_match(text_units, UNSPACED)
    # Distances are in words, and an unspaced character is only part of one.
    sizes = as_float(text_units != "") * tf.where(unspaced, 1 / _CHARACTERS_PER_WORD, 1.0)
    starts, lengths = tf.cumsum(sizes, axis=1, exclusive=True), tf.reduce_sum(sizes, axis=1, keepdims=True)
    first = tf.floor(uniform(tf.shape(lengths)) * lengths)
    in_run = (starts >= first) & (starts < first + tf.floor(1 + uniform(tf.shape(lengths)) * _LONGEST_RUN))
    draws = tf.gather(uniform([tf.shape(sizes)[0], tf.shape(sizes)[1] + 1]), tf.cast(starts, tf.int32), batch_dims=1)
    kept = tf.where(in_run | (draws * lengths < _STRAY_UNITS), text_units, "")
    return tf.strings.reduce_join(kept, axis=1, separator=" ")
