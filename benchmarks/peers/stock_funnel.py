"""What stock serving allows: TFRS BruteForce, then DeepCTR's MMoE on the 1,000 results."""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_recommenders as tfrs
from deepctr_model import deepctr_mmoe
from latency import Side
from search_task import K
from work import make_mmoe_work

SHOWN = 10


def stock_funnel(folder: Path) -> Side:
    """`folder` has vectors.npy and queries.npy."""
    vectors, queries = (np.load(folder / f"{name}.npy").astype(np.float32) for name in ("vectors", "queries"))
    index = tfrs.layers.factorized_top_k.BruteForce(k=K).index(tf.constant(vectors))
    # Each item has a row of ranker inputs in the graph. Weights do not affect the time, so nothing is trained.
    work = make_mmoe_work(rows=len(vectors))
    ids, numbers = tf.Variable(work.ids), tf.Variable(work.numbers)
    ranker = deepctr_mmoe(work, (128, 64))

    @tf.function
    def funnel(query: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        found = index(query)[1][0]
        features = dict(zip(work.tables(), tf.split(tf.gather(ids, found), ids.shape[1], axis=1), strict=True))
        probabilities = ranker(features | {"numbers": tf.gather(numbers, found)}, training=False)
        best = tf.math.top_k(tf.add_n(probabilities)[:, 0], SHOWN)
        return tf.gather(found, best.indices), best.values

    requests = [tf.constant(query[None]) for query in queries]
    graph = funnel.get_concrete_function(requests[0])
    return lambda query: graph(query)[0].numpy(), requests
