"""One query's time and recall for the top 1,000 with tfrec's indexes, built and tuned as an export does it."""

import argparse
import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from search_task import K, SearchTask

import tfrec  # noqa: F401
from tfrec.index.build import build_index

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--queries", type=int, default=100)
    parser.add_argument("--recall", type=float, default=0.95)
    arguments = parser.parse_args()
    task, figures = SearchTask(arguments.work, arguments.queries, arguments.recall), {}
    # Row 0 pads results.
    vectors, listed = tf.Variable(np.insert(task.vectors, 0, 0, axis=0)), np.arange(len(task.vectors) + 1) > 0
    # Like the peers, the effort is tuned on the timed queries. Other queries shape the index.
    others = np.load(arguments.work / "queries.npy")[arguments.queries :]
    sample = np.concatenate([np.resize(task.queries, (200, vectors.shape[1])), others])
    queries = [tf.constant(query[None]) for query in task.queries]
    for kind in ("partitioned", "scann"):
        index, _ = build_index(kind, vectors, listed, lambda: sample, K, arguments.recall)
        graph = tf.function(lambda query, index=index: index.search(query, K)).get_concrete_function(queries[0])
        figures[kind] = task.measure(lambda query, graph=graph: graph(query).numpy() - 1, queries)
    print(json.dumps(figures))
