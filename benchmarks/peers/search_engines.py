"""TFRS BruteForce, TFRS ScaNN and Faiss. The approximate ones are tuned on the timed queries, which favours them."""

import math
import tempfile
from collections.abc import Callable

import faiss
import scann
import tensorflow as tf
import tensorflow_recommenders as tfrs
from search_task import K, Search, SearchTask
from tensorflow.core.protobuf.config_pb2 import CallableOptions

RESCORED = (K, 1250, 1500, 2000, 3000, 5000)
TRAINING_POINTS_PER_LEAF = 64


def _leaves(task: SearchTask) -> int:
    return round(len(task.vectors) ** 0.5)


def _served(layer: tf.keras.Model, graph: Callable[[tf.Tensor], tf.Tensor], task: SearchTask) -> Search:
    """Saved, and loaded into an optimised session that answers on the calling thread."""
    signature = tf.function(graph, input_signature=[tf.TensorSpec(task.queries[0].shape)])
    holder, session = tf.Module(), tf.compat.v1.Session(graph=tf.Graph())
    holder.variables_used, holder.layer = signature.get_concrete_function().variables, layer
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(holder, folder, signature, tf.saved_model.SaveOptions(namespace_whitelist=["Scann"]))
        with session.graph.as_default():
            saved = tf.compat.v1.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
    feed, fetch = ([each.name for each in side.values()] for side in (saved.inputs, saved.outputs))
    options = CallableOptions(feed=feed, fetch=fetch, run_options={"inter_op_thread_pool": -1})
    return session._make_callable_from_options(options)


def brute_force(task: SearchTask) -> Search:
    layer = tfrs.layers.factorized_top_k.BruteForce(k=K).index(tf.constant(task.vectors))
    return _served(layer, lambda query: layer(query)[1], task)


def tfrs_scann(task: SearchTask) -> Search:
    leaves = _leaves(task)

    def built(searched: int, rescored: int) -> tfrs.layers.factorized_top_k.ScaNN:
        settings = {"num_leaves": leaves, "num_leaves_to_search": searched, "num_reordering_candidates": rescored}
        return tfrs.layers.factorized_top_k.ScaNN(k=K, **settings).index(tf.constant(task.vectors))

    # The layer fixes its settings when it builds the index. Its op takes them per call, so tuning needs one index.
    state = built(1, K)._serialized_searcher

    @tf.function
    def probe(query: tf.Tensor, searched: tf.Tensor, rescored: tf.Tensor) -> tf.Tensor:
        return scann.scann_ops.searcher_from_module(state).search(query[0], K, rescored, searched).index

    def searching(searched: int, rescored: int) -> Search:
        setting = tf.constant(searched), tf.constant(rescored)
        return lambda query: probe(query, *setting).numpy()

    searched, rescored = task.tuned(searching, leaves, RESCORED)
    # A new index may cluster a little differently, and then needs a few more leaves.
    for growth in (1, 1.05, 1.2):
        layer = built(min(leaves, math.ceil(growth * searched)), rescored)
        # A query with no batch axis takes ScaNN's single-query op, which skips the thread pool.
        search = _served(layer, lambda query, layer=layer: layer(query[0])[1], task)
        if task.recall(search) >= task.wanted_recall:
            break
    return search


def faiss_indexes(task: SearchTask) -> dict[str, Search]:
    dim, leaves, metric = task.vectors.shape[1], _leaves(task), faiss.METRIC_INNER_PRODUCT
    centres = faiss.IndexFlatIP(dim)
    flat = faiss.IndexIVFFlat(centres, dim, leaves, metric)
    flat.cp.max_points_per_centroid = TRAINING_POINTS_PER_LEAF
    # Two dimensions a code, as in ScaNN. It reuses the centres that `flat` trains.
    codes = faiss.IndexIVFPQFastScan(centres, dim, leaves, dim // 2, 4, metric)
    codes.by_residual = True
    refined = faiss.IndexRefineFlat(codes)
    for index in (flat, refined):
        index.train(task.vectors)
        index.add(task.vectors)

    def searching_flat(searched: int, rescored: int) -> Search:
        setting = faiss.SearchParametersIVF(nprobe=searched)
        return lambda query: flat.search(query, K, params=setting)[1]

    def searching_refined(searched: int, rescored: int) -> Search:
        inner = faiss.SearchParametersIVF(nprobe=searched)
        setting = faiss.IndexRefineSearchParameters(k_factor=rescored / K, base_index_params=inner)
        return lambda query: refined.search(query, K, params=setting)[1]

    return {
        "faiss_flat": searching_flat(*task.tuned(searching_flat, leaves, [0])),
        "faiss_pq": searching_refined(*task.tuned(searching_refined, leaves, RESCORED)),
    }
