"""Learns the term vocabulary, Chinese and Japanese words included, from the catalogue and the queries."""

from dataclasses import replace

import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.data.timeline import find
from tfrec.layers.folding import units
from tfrec.layers.phrases import unit_keys
from tfrec.layers.spelling import near_keys
from tfrec.layers.tensors import CHUNK, chunked
from tfrec.layers.tokenizer import FIRST_TERM, ITEM_CHARACTERS, LONGEST_WORD, Tokenizer, Vocabulary, text_keys

_MAX_TERMS = 500_000
_TEXTS_FOR_WORDS = 300_000
# A run of characters is a word if it recurs, and if wherever it is cut, count**2 / (left count * right count) is high.
_MIN_WORD_COUNT, _MIN_COHESION = 3, 0.005


def _cohesive_runs(runs: np.ndarray) -> np.ndarray:
    """The keys of words among `runs` [places in text order, length]."""
    counts = np.empty(runs.shape)
    for length in range(LONGEST_WORD):
        _, inverse, totals = np.unique(runs[:, length], return_inverse=True, return_counts=True)
        counts[:, length] = totals[inverse]
    words = []
    for length in range(1, LONGEST_WORD):
        at = np.flatnonzero((runs[:, length] > 0) & (counts[:, length] >= _MIN_WORD_COUNT))
        halves = np.max([counts[at, cut] * counts[at + cut + 1, length - cut - 1] for cut in range(length)], axis=0)
        words.append(runs[at[counts[at, length] ** 2 >= _MIN_COHESION * halves], length])
    return np.unique(np.concatenate(words))


def _candidate_keys(texts: tf.Tensor, *, learn_words: bool) -> np.ndarray:
    """Units and pieces, commonest first; and before them, the words that the texts suggest."""
    counted, runs = [], []
    for index, keys in enumerate(chunked(lambda text: text_keys(units(text, ITEM_CHARACTERS)))(texts)):
        terms = np.concatenate([keys["unit"].ravel(), keys["pieces"].ravel()])
        counted.append(pl.Series("key", terms[terms != 0]).value_counts())
        if learn_words and index * CHUNK < _TEXTS_FOR_WORDS:
            runs.append(keys["runs"][keys["runs"][..., 0] > 0])
    totals = pl.concat(counted).group_by("key").sum().sort(["count", "key"], descending=True)
    words = [_cohesive_runs(np.concatenate(runs))] if learn_words else []
    return np.concatenate([*words, totals["key"].to_numpy()])[:_MAX_TERMS]


def learn_vocabulary(items: tf.Tensor, queries: tf.Tensor) -> Vocabulary:
    """IDFs are BM25's, over the items."""
    keys = _candidate_keys(tf.concat([queries, items], 0), learn_words=True)
    tokenizer = Tokenizer(Vocabulary(keys, np.zeros(len(keys))))

    def describe(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        distinct = tf.unique(tf.reshape(units(text, ITEM_CHARACTERS), [-1])).y
        return tokenizer.item(text)["terms"], tokenizer.unit_ids(unit_keys(distinct)), near_keys(distinct)

    having, spellings = np.zeros(tokenizer.vocabulary.size, np.int64), []
    for terms, ids, near in chunked(describe)(items):
        having += np.bincount(terms.ravel(), minlength=len(having))
        pairs = pl.DataFrame({"key": near.ravel(), "id": ids.repeat(near.shape[1])})
        spellings.append(pairs.filter(pl.col("key") > 0, pl.col("id") >= FIRST_TERM).unique())
    commonest = pl.concat(spellings).group_by("key").min().sort("key")
    idf = np.log1p((len(items) - having + 0.5) / (having + 0.5))[FIRST_TERM:].astype(np.float32)
    return Vocabulary(keys, idf, commonest["key"].to_numpy(), commonest["id"].to_numpy())


def extend_vocabulary(vocabulary: Vocabulary, new_items: tf.Tensor) -> Vocabulary:
    """Adds, as rare terms, those that only these items have. Word matching then finds them; models ignore them."""
    keys = _candidate_keys(new_items, learn_words=False)
    keys = keys[~find(np.sort(vocabulary.keys), keys)[1]]
    rare = np.full(len(keys), vocabulary.idf.max(initial=1), np.float32)
    return replace(vocabulary, keys=np.concatenate([vocabulary.keys, keys]), idf=np.concatenate([vocabulary.idf, rare]))
