from itertools import product

import numpy as np
import pytest
import tensorflow as tf

from tfrec.layers.folding import units
from tfrec.layers.tokenizer import ITEM_WORDS, QUERY_CHARACTERS, QUERY_WORDS, UNKNOWN_WORD, Tokenizer
from tfrec.layers.vocabulary import extend_vocabulary, learn_vocabulary

from .reference import close

ENGLISH = ["red running shoes", "red hammer", "cordless screwdriver", "red red kettle"]
# The characters between the words vary, so only the words themselves recur.
UNSPACED = [
    f"{chr(0x5100 + at)}{word}{chr(0x5200 + at)}"
    for at, (word, _) in enumerate(product(["连衣裙", "手机", "バッグ", "デジタル"], range(6)))
]
ITEMS = ENGLISH + UNSPACED


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer(learn_vocabulary(tf.constant(ITEMS), tf.constant(["sneakers"])))


def tokens(tokenizer, text):
    found = tokenizer.query(units(tf.constant([text]), QUERY_CHARACTERS))
    return {name: [token for token in values.numpy()[0] if token] for name, values in found.items()}


def test_items_and_queries_share_their_ids(tokenizer):
    item = {name: values.numpy()[0].tolist() for name, values in tokenizer.item(tf.constant(ITEMS[:1])).items()}
    query = tokens(tokenizer, "RED Running shoe")
    assert (item["words"], item["terms"]) == (query["words"], query["terms"])
    assert len(set(query["words"]) - {UNKNOWN_WORD}) == 3


def test_words_keep_their_order_and_terms_are_distinct_largest_first(tokenizer):
    found = tokens(tokenizer, "red zzz sneakers red")
    red, sneakers = (tokens(tokenizer, word)["words"][0] for word in ("red", "sneakers"))
    assert found["words"] == [red, UNKNOWN_WORD, sneakers, red]
    assert found["terms"] == sorted(set(found["terms"]) - {UNKNOWN_WORD}, reverse=True)
    assert {red, sneakers} < set(found["terms"])


def test_chinese_words_are_learned(tokenizer):
    dress, phone = (tokens(tokenizer, word)["words"] for word in ("连衣裙", "手机"))
    assert len(dress) == len(phone) == 1
    assert len({*dress, *phone, UNKNOWN_WORD}) == 3
    assert tokens(tokenizer, "手機連衣裙")["words"] == phone + dress
    assert len(tokens(tokenizer, "裙手")["words"]) == 2


@pytest.mark.parametrize("word", ["バッグ", "デジタル", "ﾃﾞｼﾞﾀﾙ"])
def test_japanese_words_are_learned(tokenizer, word):
    (found,) = tokens(tokenizer, word)["words"]
    assert found != UNKNOWN_WORD


@pytest.mark.parametrize(("typo", "word"), [("screwdirver", "screwdriver"), ("hamer", "hammer"), ("连衣群", "连衣裙")])
def test_a_typo_shares_pieces_with_its_word(tokenizer, typo, word):
    mistyped, meant, other = (set(tokens(tokenizer, text)["terms"]) for text in (typo, word, "kettle 手机"))
    assert len(mistyped & meant) >= 3
    assert not mistyped & other


def test_characters_and_adjacent_pairs(tokenizer):
    found = tokens(tokenizer, "aba b")
    a, b, *rest = found["characters"]
    ab, ba, again = found["pairs"]
    assert rest == [a, b] and a != b
    assert ab == again != ba


def test_idf_is_bm25s_over_the_items(tokenizer):
    having = np.array([3, 1, 0])
    words = tokens(tokenizer, "red hammer sneakers")["words"]
    close(tokenizer.idf(tf.constant(words)), np.log(1 + (len(ITEMS) - having + 0.5) / (having + 0.5)))
    shares = tokenizer.weight_share(tf.constant([[*words[:2], 0], [0, 0, 0]])).numpy()
    close(shares.sum(axis=1), [1, 0])
    assert shares[0, 1] > shares[0, 0] > shares[0, 2] == 0


def test_a_text_is_tokenised_alike_in_any_batch(tokenizer):
    texts = ["", "red 手机", b"\xff", "cordless screwdriver with a hammer"]
    together = tokenizer.query(units(tf.constant(texts), QUERY_CHARACTERS))
    for row, text in enumerate(texts):
        assert {name: [*filter(None, ids[row].numpy())] for name, ids in together.items()} == tokens(tokenizer, text)


@pytest.mark.parametrize("texts", [[], [""]])
def test_empty_text_and_an_empty_batch(tokenizer, texts):
    text = tf.constant(texts, tf.string)
    for ids in [*tokenizer.query(units(text, QUERY_CHARACTERS)).values(), *tokenizer.item(text).values()]:
        assert ids.shape == (len(texts), 1)
        assert not ids.numpy().any()


def test_long_texts_are_cut(tokenizer):
    assert len(tokens(tokenizer, "red " * 5000)["words"]) == QUERY_WORDS
    assert tokenizer.item(tf.constant(["red " * 5000]))["words"].shape == (1, ITEM_WORDS)


def test_new_items_add_terms_and_move_none(tokenizer):
    extended = Tokenizer(extend_vocabulary(tokenizer.vocabulary, tf.constant(["red teapot"])))
    assert tokens(extended, "red hammer 手机") == tokens(tokenizer, "red hammer 手机")
    assert tokens(tokenizer, "teapot")["words"] == [UNKNOWN_WORD]
    assert tokens(extended, "teapot")["words"][0] >= tokenizer.vocabulary.size


def test_a_catalogue_without_any_text():
    empty = Tokenizer(learn_vocabulary(tf.constant(["", ""]), tf.constant([], tf.string)))
    assert tokens(empty, "red")["words"] == [UNKNOWN_WORD]


@pytest.mark.parametrize("typo", ["hamer", "hammmer", "hammar", "hamemr"])
def test_a_query_word_one_letter_off_is_read_as_the_catalogues(tokenizer, typo):
    assert tokens(tokenizer, typo)["words"] == tokens(tokenizer, "hammer")["words"]


@pytest.mark.parametrize("word", ["rad", "hummor", "sneekers"])
def test_short_far_and_query_only_words_are_not_guessed(tokenizer, word):
    assert tokens(tokenizer, word)["words"] == [UNKNOWN_WORD]
