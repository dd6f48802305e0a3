"""Small SavedModels for the serving tests. `python tests/serving/models.py DIR` writes the conformance model."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

FLOATS = tf.TensorSpec([None], tf.float32)
STRINGS = tf.TensorSpec([None], tf.string)
ITEMS = [f"item{number}" for number in range(11)] + ["手机壳"]
SHOP_REQUEST = {"user_id": ["u1", ""], "query": ["red shoes", "手机"]}
SHOP_REQUESTS = [(signature, SHOP_REQUEST) for signature in ("serving_default", "retrieve", "recommend")]
X_REQUESTS = [("serving_default", {"x": [1.0, 2.0]})]


def save(path, signatures, **tracked):
    module = tf.Module()
    for name, value in tracked.items():
        setattr(module, name, value)
    tf.saved_model.save(module, str(path), signatures)


def save_function(path, function, **tracked):
    """`serving_default` maps x to y = function(x)."""
    save(path, tf.function(lambda x: {"y": function(x)}, input_signature=[FLOATS], autograph=False), **tracked)


def save_adder(path, amount=1.0):
    variable = tf.Variable(amount)
    save_function(path, lambda x: x + variable, variable=variable)


def save_conformance(path):
    two = tf.Variable(2.0)
    default_w = tf.constant([2.0])

    def signature(function, *specs):
        return tf.function(function, input_signature=specs, autograph=False)

    signatures = {
        "serving_default": signature(lambda x: {"y": x / 2 + two}, FLOATS),
        "two": signature(lambda a, b: {"sum": a + b, "diff": a - b}, FLOATS, FLOATS),
        "opt": signature(lambda x, w=default_w: {"y": x / 2 + w}, FLOATS, FLOATS),
        "ids": signature(lambda i: {"o": i}, tf.TensorSpec([None], tf.int64)),
        "echo": signature(lambda s: {"text": s, "raw_bytes": s}, STRINGS),
        "total": signature(lambda x: {"y": tf.reduce_sum(x)}, FLOATS),
    }
    save(path, signatures, two=two)


def save_shop(path, search=None, **tracked):
    """Shaped like docs/signatures.md. `search` maps query vectors to (scores, rows); the default is exact."""
    requests = tf.Variable(np.random.default_rng(0).normal(size=(64, 8)).astype("float32"))
    items = tf.Variable(item_vectors(len(ITEMS)))
    search = search or (lambda vectors: tf.math.top_k(tf.matmul(vectors, items, transpose_b=True), len(ITEMS)))
    no_k, no_items, no_weights = tf.constant([0]), tf.constant([[""]]), tf.constant([[np.nan]])

    def ranked(user_id, query, k, exclude, width):
        tf.debugging.assert_less_equal(k, 100, "k must be at most 100")
        tf.debugging.assert_shapes([(user_id, ["B"]), (query, ["B"]), (k, ["B"]), (exclude, ["B", None])])
        scores, rows = search(tf.gather(requests, tf.strings.to_hash_bucket_fast(user_id + "/" + query, 64)))
        ids = tf.gather(ITEMS, rows % len(ITEMS))
        allowed = tf.reduce_all(ids[:, :, None] != exclude[:, None, :], 2)
        scores, order = tf.math.top_k(tf.where(allowed, scores, -np.inf), len(ITEMS))
        count = tf.minimum(tf.where(k > 0, k, 10), tf.reduce_sum(tf.cast(allowed, tf.int32), 1))
        padding = [[0, 0], [0, max(0, width - len(ITEMS))]]
        real = tf.sequence_mask(count, width)
        return {
            "item_id": tf.where(
                real, tf.pad(tf.gather(ids, order, batch_dims=1), padding, "CONSTANT", "")[:, :width], ""
            ),
            "score": tf.where(real, tf.pad(scores, padding)[:, :width], 0.0),
            "count": count,
            "relaxed": query == "nothing has this",
        }

    def plain(user_id, query, width):
        return ranked(user_id, query, tf.fill(tf.shape(query), width), tf.zeros_like(query)[:, None], width)

    def with_click(outputs):
        return outputs | {"p_click": tf.sigmoid(outputs["score"])}

    def recommend(user_id, query, k=no_k, exclude=no_items, weights=no_weights):
        outputs = with_click(ranked(user_id, query, k, exclude, 100))
        return outputs | {"score": outputs["score"] * tf.where(tf.math.is_nan(weights), 1.0, weights)}

    options = [tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, None], tf.string), tf.TensorSpec([None, 1])]
    functions = {
        "serving_default": (lambda user_id, query: with_click(plain(user_id, query, 10)), []),
        "retrieve": (lambda user_id, query: plain(user_id, query, 20), []),
        "recommend": (recommend, options),
    }
    signatures = {
        name: tf.function(function, input_signature=[STRINGS, STRINGS, *further], autograph=False)
        for name, (function, further) in functions.items()
    }
    save(path, signatures, requests=requests, items=items, **tracked)


def save_scann_shop(path):
    from scann.scann_ops.py import scann_ops

    index = scann_ops.builder(tf.constant(item_vectors(200)), len(ITEMS), "dot_product").score_brute_force().build()
    state = index.serialize_to_module()

    def search(vectors):
        found = scann_ops.searcher_from_module(state).search_batched(vectors)
        return tf.ensure_shape(found.distances, [None, len(ITEMS)]), tf.ensure_shape(found.indices, [None, len(ITEMS)])

    save_shop(path, search, state=state)


def item_vectors(count):
    return np.random.default_rng(1).normal(size=(count, 8)).astype("float32")


if __name__ == "__main__":
    save_conformance(Path(sys.argv[1], "1"))
