import numpy as np
import pytest
import tensorflow as tf

from tfrec.index import words
from tfrec.index.words import WordIndex
from tfrec.layers.tokenizer import FIRST_TERM, Vocabulary

RNG = np.random.default_rng(0)
# 12 words and 8 pieces. No item has the last term.
VOCABULARY = Vocabulary(np.r_[1:13, -8:0], RNG.uniform(0.5, 4, 20).astype(np.float32))
ITEMS = [[], *((FIRST_TERM + RNG.permutation(19)[: RNG.integers(8)]).tolist() for _ in range(39))]
LISTED = np.arange(len(ITEMS)) % 7 > 0
QUERIES = np.int32([[19, 9, 4, 2], [0, 0, 0, 0], [21, 15, 3, 0], [21, 0, 0, 0], [7, 0, 0, 0]])


def bm25(query, item):
    """As a share of the weight of the query's terms that any listed item has."""
    listed = [terms for terms, kept in zip(ITEMS, LISTED, strict=True) if kept]
    weights = {
        term: VOCABULARY.idf[term - FIRST_TERM] * (1 if VOCABULARY.keys[term - FIRST_TERM] > 0 else words._PIECE_WEIGHT)
        for term in query
        if any(term in terms for terms in listed)
    }
    k1, b, relative_length = words._K1, words._B, len(item) / np.mean([len(terms) for terms in listed])
    score = sum(weights[term] * (k1 + 1) / (1 + k1 * (1 - b + b * relative_length)) for term in weights if term in item)
    return score / (sum(weights.values()) or 1)


def flat(items):
    lengths = np.array([len(terms) for terms in items])
    return np.int32([term for terms in items for term in terms]), lengths


@pytest.fixture
def index():
    return WordIndex(VOCABULARY, *flat(ITEMS), LISTED)


@pytest.fixture(scope="module")
def expected():
    return np.array([[bm25(query, item) for item in ITEMS] for query in QUERIES])


def test_scores_of_the_whole_catalogue(index, expected):
    np.testing.assert_allclose(index.scores(tf.constant(QUERIES)), expected * LISTED, rtol=1e-5)


def test_scores_of_given_items_listed_or_not(index, expected):
    rows = np.random.default_rng(1).integers(len(ITEMS), size=(len(QUERIES), 25))
    terms, lengths = flat([ITEMS[row] for row in rows.ravel()])
    owners = np.repeat(np.arange(rows.size, dtype=np.int32), lengths)
    found = index.score_items(*map(tf.constant, (QUERIES, terms, owners, rows.shape)))
    np.testing.assert_allclose(found, np.take_along_axis(expected, rows, axis=1), rtol=1e-5)


@pytest.mark.parametrize("k", [3, 100])
def test_search_gives_the_best_matches_and_nothing_that_does_not_match(index, expected, k):
    for found, scores in zip(index.search(tf.constant(QUERIES), k).numpy(), expected * LISTED, strict=True):
        best = np.sort(scores[scores > 0])[::-1][:k]
        np.testing.assert_allclose(scores[found[: len(best)]], best, rtol=1e-5)
        assert len(set(found[: len(best)])) == len(best)
        assert found[len(best) :].tolist() == [0] * (k - len(best))


def test_a_common_term_is_followed_into_its_shortest_items(request, expected, monkeypatch):
    monkeypatch.setattr(words, "_BLOCK", 2)
    monkeypatch.setattr(words, "_BLOCKS_READ", 1)
    index = request.getfixturevalue("index")
    (found,) = index.search(tf.constant(QUERIES[-1:]), 3).numpy()
    np.testing.assert_allclose(expected[-1, found], [*np.sort(expected[-1] * LISTED)[:-3:-1], 0], rtol=1e-5)


@pytest.mark.parametrize("size", [0, 2])
def test_empty_queries_and_an_empty_batch(index, size):
    queries = tf.zeros([size, 1], tf.int32)
    np.testing.assert_array_equal(index.search(queries, 3), np.zeros((size, 3)))
    np.testing.assert_array_equal(index.scores(queries), np.zeros((size, len(ITEMS))))
