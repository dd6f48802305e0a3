import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.layers.folding import units
from tfrec.layers.lookup import Lookup, StringLookup
from tfrec.layers.phrases import PhraseMatcher
from tfrec.layers.tensors import aligned_empty, frozen, take


def test_keys_map_to_their_positions_and_others_to_zero():
    keys = tf.constant([[-5, 30], [4, 10], [2**63 - 1, -(2**63)]], tf.int64)
    assert Lookup(np.array([30, -5, 10]))(keys).numpy().tolist() == [[2, 1], [0, 3], [0, 0]]
    assert not Lookup(np.zeros(0, np.int64))(keys).numpy().any()


def test_strings_may_hold_anything_and_nulls_keep_their_place():
    lookup = StringLookup(pl.Series([None, "a\nb", "鞋", "A"]))
    assert lookup(tf.constant(["鞋", "a\nb", "a", "", b"\xff"])).numpy().tolist() == [3, 2, 0, 0, 0]
    assert lookup(tf.constant([], tf.string)).shape == (0,)


def test_phrases_are_found_whole_in_order_and_however_written():
    matcher = PhraseMatcher(["New Balance", "balance", "new", "運動鞋", "", "a " * 20], np.arange(1, 7))
    text = units(tf.constant(["ＮＥＷ balance 运动鞋", "balance new", "renew 运动 a a a a a a a a a"]), 64)

    def values(found):
        return [row[row > 0].tolist() for row in found.numpy()]

    assert values(matcher.everywhere(text)) == [[3, 1, 2, 4], [2, 3], []]
    assert values(matcher.longest(text)) == [[1, 4], [2, 3], []]


def test_a_large_table_is_shared_with_numpy_and_outlives_its_array():
    whole = aligned_empty((2**22 + 1,), np.float32)
    whole[:] = np.arange(len(whole))
    shared, copied = frozen(whole), frozen(whole[1:])
    whole[:2] = -1
    del whole
    assert take(shared, [0, 5]).numpy().tolist() == [-1, 5]
    assert take(copied, [0, 5]).numpy().tolist() == [1, 6]
