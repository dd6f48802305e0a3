import numpy as np
import pytest
import tensorflow as tf

from tfrec.features.fields import MISSING, UNKNOWN, Field
from tfrec.layers.embedding import FieldEmbedding, Table
from tfrec.layers.term_embedding import TermEmbedding
from tfrec.layers.tokenizer import UNKNOWN_WORD, Vocabulary

from .reference import close, normal, run, unit

# At a minimum count of 2, each field keeps the codes 2 and 3, but not 4.
FIELDS = [
    Field(name=name, column=name, type=kind, slots=slots, at_least=[3, 2])
    for name, kind, slots in [("a", "category", 1), ("b", "category", 1), ("tags", "tags", 3), ("c", "category", 1)]
]


def test_rare_values_are_unknown_and_fields_share_no_row():
    codes = np.int32([[code, code, code, 0, 0, code] for code in (MISSING, UNKNOWN, 2, 3, 4)])
    found = run(FieldEmbedding(FIELDS, 4, min_count=2), codes)
    close(found[4], found[UNKNOWN])
    assert len(np.unique(found[:4].reshape(16, 4), axis=0)) == 16


def test_tags_give_the_mean_of_those_present():
    found = run(
        FieldEmbedding(FIELDS, 4, 2), np.int32([[2, 2, *tags, 2] for tags in ([2, 0, 0], [3, 0, 0], [2, 3, 0])])
    )
    close(found[2], found[:2].mean(axis=0))


def test_the_penalty_is_on_looked_up_rows_and_only_in_training():
    layer, codes = FieldEmbedding(FIELDS[:2], 4, 2, l2=0.1), np.int32([[2, 3], [2, 0], [1, 1]])
    found = run(layer, codes)
    assert layer.losses == []
    layer(tf.constant(codes), training=True)
    close(layer.losses, [0.1 * (found**2).sum() / 3])


def test_a_texts_direction_weighs_its_terms_by_idf():
    layer = TermEmbedding(5, 4, 1.0)
    layer.adapt(Vocabulary(np.array([10, 11, 12]), np.float32([1, 2, 6])))
    table = layer.table.embeddings.numpy()
    # The second text is empty, and the last has only a term from after training.
    found = layer.direction(tf.constant([2, 4, 3, 9]), tf.constant([0, 0, 2, 3]), 4)
    close(found, unit(np.array([table[2] + 6 * table[4], np.zeros(4), table[3], np.zeros(4)])))


def test_a_texts_mean_ignores_padding():
    layer = TermEmbedding(5, 4, 1.0)
    table = layer.table.embeddings.numpy()
    close(layer.mean(tf.constant([[2, 2, 9, 0], [0] * 4])), [(2 * table[2] + table[UNKNOWN_WORD]) / 3, np.zeros(4)])


@pytest.mark.parametrize(("ids", "bags"), [([3, 1, 3, 3, 0], [0, 0, 2, 2, 3]), ([], [])])
def test_the_gradient_of_bags_adds_each_bags_to_its_rows(ids, bags):
    table, upstream, expected = Table(5, 2), normal(4, 2), np.zeros((5, 2))
    with tf.GradientTape() as tape:
        sums = table.bags(tf.constant(ids, tf.int32), tf.constant(bags, tf.int32), 4)
    np.add.at(expected, np.int32(ids), upstream[np.int32(bags)])
    close(tf.convert_to_tensor(tape.gradient(sums, table.embeddings, tf.constant(upstream))), expected)
