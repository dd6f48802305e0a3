"""Integer keys for runs of units. Chinese words, key terms and synonyms are all found by looking these up."""

import numpy as np
import tensorflow as tf

from tfrec.layers.folding import units
from tfrec.layers.lookup import Lookup
from tfrec.layers.tensors import shifted

# Keys stay below 2**43, so that one step of the rolling hash cannot overflow.
KEY_LIMIT, _MULTIPLIER = 2**43 - 57, 1_000_003
LONGEST_PHRASE = 8
_PHRASE_CHARACTERS = 64


def unit_keys(text_units: tf.Tensor) -> tf.Tensor:
    keys = tf.strings.to_hash_bucket_fast(text_units, KEY_LIMIT - 1) + 1
    return tf.where(text_units != "", keys, tf.zeros_like(keys))


def phrase_keys(keys: tf.Tensor, longest: int) -> tf.Tensor:
    """[B, U, longest]: the key of the 1, 2, ... units that start at each place, or 0 if a key among them is 0."""
    phrases = [keys]
    for step in range(1, longest):
        following = shifted(keys, step)
        longer = (phrases[-1] * _MULTIPLIER + following) % KEY_LIMIT
        phrases.append(longer * tf.sign(tf.minimum(phrases[-1], following)))
    return tf.stack(phrases, axis=-1)


def longest_matches(found: tf.Tensor) -> tf.Tensor:
    """From look-ups of `phrase_keys`, the longest match at each place [B, U], unless an earlier match covers it."""
    longest = found.shape[-1]
    lengths = tf.reduce_max(tf.cast(found > 0, tf.int32) * tf.range(1, longest + 1), axis=-1)
    match = tf.gather(found, tf.maximum(lengths - 1, 0), batch_dims=2)
    for back in range(1, longest):
        match = tf.where(shifted(lengths, -back) - back >= lengths, tf.zeros_like(match), match)
    return match


def whole_phrase_keys(phrases: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The key and the length in units of each whole phrase. The key is 0 if it is empty or too long."""
    keys = unit_keys(units(tf.constant(phrases, tf.string), _PHRASE_CHARACTERS))
    lengths = np.count_nonzero(keys, axis=1)
    starting = phrase_keys(keys, LONGEST_PHRASE)[:, 0].numpy()
    whole = starting[np.arange(len(phrases)), np.clip(lengths - 1, 0, LONGEST_PHRASE - 1)]
    return np.where(lengths <= LONGEST_PHRASE, whole, 0), lengths


class PhraseMatcher:
    """Finds listed phrases in text, whatever their case, width or script variant."""

    def __init__(self, phrases: list[str], values: np.ndarray) -> None:
        keys, lengths = whole_phrase_keys(phrases)
        self._longest = int(lengths[keys > 0].max(initial=1))
        self._lookup = Lookup(keys[keys > 0], values[keys > 0].astype(np.int32))

    def everywhere(self, text_units: tf.Tensor) -> tf.Tensor:
        """[B, U, length]: the value of every phrase that occurs, or 0."""
        return self._lookup(phrase_keys(unit_keys(text_units), self._longest))

    def longest(self, text_units: tf.Tensor) -> tf.Tensor:
        """[B, U]: the same without phrases that are part of a longer one."""
        return longest_matches(self.everywhere(text_units))
