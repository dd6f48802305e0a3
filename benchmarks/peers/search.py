"""One query's time and recall for the top 1,000 by inner product: TFRS BruteForce, TFRS ScaNN and Faiss.

The approximate engines are tuned on the timed queries, which favours them. One that cannot reach the recall is null.
"""

import argparse
import json
import math
from pathlib import Path
from typing import Any

import faiss
import scann
import tensorflow as tf
import tensorflow_recommenders as tfrs
from search_task import K, Search, SearchTask

Figures = dict[str, Any]
RESCORED = (K, 1250, 1500, 2000, 3000, 5000)
TRAINING_POINTS_PER_LEAF = 64


def measure_layer(task: SearchTask, layer: tf.keras.layers.Layer, queries: list[tf.Tensor]) -> Figures:
    graph = tf.function(lambda query: layer(query)[1]).get_concrete_function(queries[0])
    return task.measure(lambda query: graph(query).numpy(), queries)


def brute_force(task: SearchTask) -> Figures:
    layer = tfrs.layers.factorized_top_k.BruteForce(k=K).index(tf.constant(task.vectors))
    return measure_layer(task, layer, [tf.constant(query[None]) for query in task.queries])


def tfrs_scann(task: SearchTask, leaves: int) -> Figures | None:
    # A query with no batch axis takes ScaNN's single-query op, which skips the thread pool.
    queries = [tf.constant(query) for query in task.queries]

    def built(searched: int, rescored: int) -> tfrs.layers.factorized_top_k.ScaNN:
        settings = {"num_leaves": leaves, "num_leaves_to_search": searched, "num_reordering_candidates": rescored}
        return tfrs.layers.factorized_top_k.ScaNN(k=K, **settings).index(tf.constant(task.vectors))

    # The layer fixes its settings when it builds the index. Its op takes them per call, so tuning needs one index.
    state = built(1, K)._serialized_searcher

    @tf.function
    def probe(query: tf.Tensor, searched: tf.Tensor, rescored: tf.Tensor) -> tf.Tensor:
        return scann.scann_ops.searcher_from_module(state).search(query, K, rescored, searched).index

    def searching(searched: int, rescored: int) -> Search:
        setting = tf.constant(searched), tf.constant(rescored)
        return lambda query: probe(query, *setting).numpy()

    reaching = task.tuned(searching, queries, leaves, RESCORED)
    if not reaching:
        return None
    best = reaching[0]
    # A new index may cluster a little differently, and then needs a few more leaves.
    for growth in (1, 1.05, 1.2):
        searched = min(leaves, math.ceil(growth * best["leaves_searched"]))
        figures = measure_layer(task, built(searched, best["rescored"]), queries)
        if figures["recall"] >= task.wanted_recall:
            return best | figures | {"leaves_searched": searched}
    return None


def faiss_indexes(task: SearchTask, leaves: int) -> dict[str, Figures | None]:
    dim, metric = task.vectors.shape[1], faiss.METRIC_INNER_PRODUCT
    queries = [query[None] for query in task.queries]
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
        flat.nprobe = searched
        return lambda query: flat.search(query, K)[1]

    def searching_refined(searched: int, rescored: int) -> Search:
        codes.nprobe, refined.k_factor = searched, rescored / K
        return lambda query: refined.search(query, K)[1]

    return {
        "faiss_ivf_flat": next(iter(task.tuned(searching_flat, queries, leaves, [0])), None),
        "faiss_ivf_pq": next(iter(task.tuned(searching_refined, queries, leaves, RESCORED)), None),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder with vectors.npy and queries.npy")
    parser.add_argument("--queries", type=int, default=100, help="how many of the first queries to use")
    parser.add_argument("--recall", type=float, default=0.95)
    parser.add_argument("--leaves", type=int, help="default: the square root of the number of vectors")
    arguments = parser.parse_args()

    task = SearchTask(arguments.work, arguments.queries, arguments.recall)
    leaves = arguments.leaves or round(len(task.vectors) ** 0.5)
    figures = {"brute_force": brute_force(task), "scann": tfrs_scann(task, leaves)}
    from_faiss = faiss_indexes(task, leaves)
    fastest = min(filter(None, from_faiss.values()), key=lambda each: each["p50_ms"], default=None)
    print(json.dumps(figures | from_faiss | {"faiss": fastest}))


if __name__ == "__main__":
    main()
