"""Text to folded units with core ops. A unit is a word, a number, or one Chinese or Japanese character."""

import unicodedata
from functools import cache

import numpy as np
import opencc
import tensorflow as tf

from tfrec.layers.tensors import frozen, take

_PLANE = 0x10000
_UNSPACED_RANGES = ((0x3040, 0x30FF), (0x3400, 0x4DBF), (0x4E00, 0x9FFF))
# Decomposition, like half-width text, writes a voiced kana as two characters. They are one unit.
_VOICING = "[\u3099\u309a]"
UNSPACED = "[" + "".join(f"{chr(first)}-{chr(last)}" for first, last in _UNSPACED_RANGES) + f"]{_VOICING}?"
# Letters that Unicode does not decompose, and marks that must not split a word.
_SPECIAL = {
    "ø": "o",
    "æ": "ae",
    "œ": "oe",
    "ł": "l",
    "đ": "d",
    "ı": "i",
    "'": "",
    "’": "",
    "⁄": "/",
    ".": ".",
    "/": "/",
}
_TOKENS = r"(\d+(?:[./]\d+)*|[^\d ./]+)|[ ./]+"
# "ie" becomes "y" too, so that "hoodie" meets "hoodies".
_PLURALS = ((r"([a-z]{2})ies? ", r"\1y "), (r"(ss|x|ch|sh)es ", r"\1 "), (r"([a-z]{2}[a-rtv-z])s ", r"\1 "))


def _fold_part(character: str) -> str:
    if character in _SPECIAL:
        return _SPECIAL[character]
    if "\u0300" <= character <= "\u036f":
        return ""
    if unicodedata.category(character)[0] not in "LNM":
        return " "
    if any(first <= ord(character) <= last for first, last in _UNSPACED_RANGES):
        return f" {character} "
    return character


@cache
def _fold_table() -> tf.Variable:
    """What each character of the basic plane becomes. The last entry, a space, stands for all others."""
    han = [chr(code) for first, last in _UNSPACED_RANGES[1:] for code in range(first, last + 1)]
    simplified = dict(zip(han, opencc.OpenCC("t2s").convert("\n".join(han)).split("\n"), strict=True))
    table = []
    for character in map(chr, range(_PLANE)):
        if unicodedata.category(character) in ("So", "Cs"):
            table.append(" ")  # or "™" would join its word as "tm"
            continue
        parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
        parts = "".join(_simplify(part, simplified) for part in parts)
        # Recomposing restores Hangul syllables; accents are gone by now.
        table.append(unicodedata.normalize("NFC", "".join(map(_fold_part, parts))))
    with tf.init_scope():
        return frozen(np.array([*table, " "], object))


def _simplify(character: str, simplified: dict[str, str]) -> str:
    simple = simplified.get(character, character)
    return simple if len(simple) == 1 and ord(simple) < _PLANE else character


def codepoints(text: tf.Tensor, limit: int) -> tf.Tensor:
    """[B, at most `limit`], padded with 0. Bytes that are not UTF-8 become U+FFFD."""
    splits, codes = tf.raw_ops.UnicodeDecode(input=text, input_encoding="UTF-8", errors="replace")
    steps = tf.range(tf.clip_by_value(tf.reduce_max(splits[1:] - splits[:-1]), 1, limit))
    places = splits[:-1, None] + steps
    return tf.gather(tf.pad(codes, [[1, 0]]), tf.where(places < splits[1:, None], places + 1, tf.zeros_like(places)))


def fold(text: tf.Tensor, limit: int) -> tf.Tensor:
    """The first `limit` characters as units, each followed by spaces.

    Case, width, accents and traditional characters are folded, and regular English plurals made singular.
    """
    folded = tf.strings.reduce_join(take(_fold_table(), tf.minimum(codepoints(text, limit), _PLANE)), axis=1)
    folded = tf.strings.regex_replace(folded, f"  ({_VOICING})", r"\1")
    folded = tf.strings.regex_replace(folded, _TOKENS, r"\1 ")
    for plural, singular in _PLURALS:
        folded = tf.strings.regex_replace(folded, plural, singular)
    return folded


def split(text: tf.Tensor, separator: str, limit: int) -> tf.Tensor:
    """[B, at most `limit`] non-empty pieces, padded with ""."""
    places, pieces, shape = tf.raw_ops.StringSplit(input=text, delimiter=separator, skip_empty=True)
    shape = tf.maximum(shape, [0, 1])
    dense = tf.raw_ops.SparseToDense(
        sparse_indices=places, output_shape=shape, sparse_values=pieces, default_value="", validate_indices=False
    )
    return tf.ensure_shape(dense, [None, None])[:, :limit]


def units(text: tf.Tensor, limit: int) -> tf.Tensor:
    """[B, U] folded units, padded with ""."""
    return split(fold(text, limit), " ", limit)
