"""Adds a query's synonyms to it."""

import numpy as np
import tensorflow as tf

from tfrec.layers.folding import units
from tfrec.layers.phrases import PhraseMatcher
from tfrec.layers.tensors import compact, frozen, take
from tfrec.layers.tokenizer import ITEM_CHARACTERS


class Synonyms:
    """Each group lists phrases that mean the same. A query with one of them also gets the others, in front."""

    def __init__(self, groups: list[list[str]]) -> None:
        phrases = [phrase for group in groups for phrase in group]
        others = [" ".join(other for other in group if other != phrase) for group in groups for phrase in group]
        self._matcher = PhraseMatcher(phrases, np.arange(1, len(phrases) + 1))
        self._others = frozen(np.array(["", *others], object))

    def __call__(self, query_units: tf.Tensor) -> tf.Tensor:
        found = self._matcher.longest(query_units)
        parts = tf.concat([take(self._others, compact(found, found > 0)), query_units], axis=1)
        return units(tf.strings.reduce_join(parts, axis=1, separator=" "), ITEM_CHARACTERS)
