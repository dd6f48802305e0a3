"""One query's time and recall for the top 1,000: tfrec's indexes, built as an export does it, and the peers'.

Every TensorFlow engine is saved and called as a server would, which keeps Python's cost out of the ratios.
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from latency import in_turns
from search_engines import brute_force, faiss_indexes, tfrs_scann
from search_task import K, Search, SearchTask

from tfrec.export.flat_graph import FlatGraph
from tfrec.export.inputs import Input
from tfrec.export.session import LoadedModel
from tfrec.export.writer import write_saved_model
from tfrec.index.build import build_index


def our_index(task: SearchTask, other_queries: np.ndarray, kind: str) -> Search:
    # Row 0 pads results.
    vectors, listed = tf.Variable(np.insert(task.vectors, 0, 0, axis=0)), np.arange(len(task.vectors) + 1) > 0
    # Like the peers, the effort is tuned on the timed queries. Other queries shape the index.
    dim = vectors.shape[1]
    sample = np.concatenate([np.resize(task.queries, (200, dim)), other_queries])
    index, _ = build_index(kind, vectors, listed, lambda: sample, K, task.wanted_recall)
    signature = {"query": Input(tf.float32, (dim,))}, lambda given: {"rows": index.search(given["query"], K) - 1}
    with tempfile.TemporaryDirectory() as folder:
        write_saved_model(Path(folder), FlatGraph(), {"search": signature})
        model = LoadedModel(Path(folder))
    return lambda query: model.feed("search", {"query": query})["rows"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder with vectors.npy and queries.npy")
    parser.add_argument("--queries", type=int, default=100, help="how many of the first queries to time")
    parser.add_argument("--recall", type=float, default=0.95)
    arguments = parser.parse_args()
    task = SearchTask(arguments.work, arguments.queries, arguments.recall)
    ours = partial(our_index, task, np.load(arguments.work / "queries.npy")[arguments.queries :])
    engines = {kind: ours(kind) for kind in ("partitioned", "scann")}
    engines |= {"brute_force": brute_force(task), "tfrs_scann": tfrs_scann(task)} | faiss_indexes(task)
    times = in_turns({name: (search, task.queries) for name, search in engines.items()}, calls=50, turns=20)
    print(json.dumps({name: times[name] | {"recall": task.recall(search)} for name, search in engines.items()}))
