"""Folded units to words, pieces, characters and pairs.

A *word* is a unit of a spaced language, or a run of Chinese or Japanese characters that the vocabulary knows. A *piece*
is a character trigram of a spaced word, or an unspaced character or pair: pieces carry typos and unseen words. Words
and pieces together are *terms*, and share one vocabulary.
"""

from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from tfrec.layers.base import Tensors
from tfrec.layers.folding import UNSPACED, codepoints, units
from tfrec.layers.lookup import Lookup
from tfrec.layers.phrases import KEY_LIMIT, longest_matches, phrase_keys, unit_keys
from tfrec.layers.spelling import near_keys
from tfrec.layers.tensors import as_float, compact, frozen, shifted, take

QUERY_CHARACTERS, TITLE_CHARACTERS, ITEM_CHARACTERS = 128, 160, 256
QUERY_WORDS, ITEM_WORDS = 16, 32
LONGEST_WORD = 4
CHARACTER_BUCKETS = 2**15
UNKNOWN_WORD, FIRST_TERM = 1, 2
_SPACE = ord(" ")


@dataclass(frozen=True)
class Vocabulary:
    """Term keys (words positive, pieces negative) and their IDFs, in id order from `FIRST_TERM`.

    Commoner words have lower ids. `near_keys` lead from a misspelling to the `near_ids` of catalogue words.
    """

    keys: np.ndarray
    idf: np.ndarray
    near_keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    near_ids: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))

    @property
    def size(self) -> int:
        return FIRST_TERM + len(self.keys)

    def weights(self, piece_weight: float) -> np.ndarray:
        """IDF by id, scaled for pieces. The unknown word counts as a rare one."""
        scaled = self.idf * np.where(self.keys > 0, 1.0, piece_weight)
        return np.concatenate([[0, self.idf.max(initial=1)], scaled]).astype(np.float32)


def text_keys(text_units: tf.Tensor) -> Tensors:
    """What needs no vocabulary: `unit` keys [B, U], `runs` of unspaced units [B, U, 4], `pieces` and `codes`."""
    keys = unit_keys(text_units)
    unspaced = tf.strings.regex_full_match(text_units, UNSPACED)
    runs = phrase_keys(keys * tf.cast(unspaced, tf.int64), LONGEST_WORD)

    def joined(parts: tf.Tensor) -> tf.Tensor:
        text = tf.strings.strip(tf.strings.reduce_join(parts, axis=1, separator=" "))
        codes = tf.cast(codepoints(text, 2 * ITEM_CHARACTERS), tf.int64)
        return codes * tf.cast(codes != _SPACE, tf.int64)

    letters = joined(tf.where(unspaced, "", text_units))
    trigrams = (KEY_LIMIT * 64 + shifted(letters, -1) * 2**32 + letters * 2**16 + shifted(letters, 1)) * tf.sign(
        letters
    )
    pieces = -tf.concat([trigrams, runs[..., 0], runs[..., 1]], axis=1)
    return {"unit": keys, "runs": runs, "pieces": pieces, "codes": joined(text_units)}


def _distinct(ids: tf.Tensor) -> tf.Tensor:
    """Each row's distinct positive ids, largest first."""
    ids = compact(ids, ids > 0)
    ids = tf.math.top_k(ids, tf.shape(ids)[1]).values
    return compact(ids, (ids != shifted(ids, -1)) & (ids > 0))


class Tokenizer:
    """Strings [B] to padded id matrices. Items and queries go through the same one, in training and in service."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._ids = Lookup(vocabulary.keys, np.arange(FIRST_TERM, vocabulary.size, dtype=np.int32))
        self._near = Lookup(vocabulary.near_keys, vocabulary.near_ids)
        self._idf = frozen(vocabulary.weights(1.0))

    def idf(self, ids: tf.Tensor) -> tf.Tensor:
        return take(self._idf, ids)

    def unit_ids(self, keys: tf.Tensor) -> tf.Tensor:
        return tf.maximum(self._ids(keys), tf.cast(keys > 0, tf.int32) * UNKNOWN_WORD)

    def _corrected(self, ids: tf.Tensor, text_units: tf.Tensor) -> tf.Tensor:
        """Reads each unknown word as the commonest catalogue word that is a letter away, if there is one."""
        unknown = tf.where(ids == UNKNOWN_WORD)
        near = self._near(near_keys(tf.gather_nd(text_units, unknown)))
        best = tf.reduce_min(tf.where(near > 0, near, tf.int32.max), axis=1)
        return tf.tensor_scatter_nd_update(ids, unknown, tf.where(best < tf.int32.max, best, UNKNOWN_WORD))

    def _words(self, keys: Tensors, single: tf.Tensor) -> tf.Tensor:
        words = longest_matches(tf.concat([single[..., None], self._ids(keys["runs"][..., 1:])], axis=-1))
        return compact(words, words > 0)

    def _terms(self, keys: Tensors, words: tf.Tensor) -> tf.Tensor:
        known = words * tf.cast(words != UNKNOWN_WORD, tf.int32)
        return _distinct(tf.concat([known, self._ids(compact(keys["pieces"], keys["pieces"] != 0))], axis=1))

    def item(self, text: tf.Tensor) -> Tensors:
        """`words` in order, and the distinct `terms`."""
        keys = text_keys(units(text, ITEM_CHARACTERS))
        words = self._words(keys, self.unit_ids(keys["unit"]))
        return {"words": words[:, :ITEM_WORDS], "terms": self._terms(keys, words)}

    def query(self, text_units: tf.Tensor) -> Tensors:
        """The same, with hashed `characters` and adjacent `pairs`."""
        keys = text_keys(text_units)
        words = self._words(keys, self._corrected(self.unit_ids(keys["unit"]), text_units))
        codes = compact(keys["codes"], keys["codes"] > 0)
        following = shifted(codes, 1)

        def bucket(values: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
            return tf.cast((values % (CHARACTER_BUCKETS - 1) + 1) * tf.sign(real), tf.int32)

        return {
            "words": words[:, :QUERY_WORDS],
            "terms": self._terms(keys, words),
            "characters": bucket(codes, codes),
            "pairs": bucket(codes * 40_503 + following, following),
        }

    def weight_share(self, words: tf.Tensor) -> tf.Tensor:
        """Each word's share of its row's IDF."""
        idf = self.idf(words) + 0.1 * as_float(words > 0)
        return tf.math.divide_no_nan(idf, tf.reduce_sum(idf, axis=-1, keepdims=True))
