"""Finds the catalogue word that a misspelt one is a letter away from.

Two words are near if they are equal once each has lost at most one letter. That covers a missing, an extra, a wrong and
two swapped letters.
"""

import numpy as np
import tensorflow as tf

from tfrec.layers.folding import codepoints
from tfrec.layers.tensors import as_float, pad_to

# Shorter words have too many neighbours to guess among.
_SHORTEST, _LONGEST = 4, 20


def _hash_matrix() -> np.ndarray:
    """Column j hashes a word without its letter j. Powers modulo a prime stand in for random numbers."""
    factors = np.array([pow(1_000_003, place + 2, 2**41 - 21) for place in range(_LONGEST)])
    return np.stack([np.insert(factors, lost, 0)[:_LONGEST] for lost in range(_LONGEST + 1)], axis=1)


def near_keys(words: tf.Tensor) -> tf.Tensor:
    """[M, 21] for words [M]: near words share a key. All 0 for a word that is short, long or a number."""
    codes = codepoints(words, _LONGEST + 1)
    length = tf.reduce_sum(as_float(codes > 0), axis=1)
    spelt = (length >= _SHORTEST) & (length <= _LONGEST) & (codes[:, 0] > ord("9"))
    return tf.matmul(tf.cast(pad_to(codes, _LONGEST), tf.int64), _hash_matrix()) * tf.cast(spelt, tf.int64)[:, None]
