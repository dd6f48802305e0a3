"""What the pre-ranker keeps of the ranker's top 10, and what it costs, on trained and exported runs.

The two-tower pre-ranker is the same model without its cross tower, trained here in the same way. Costs are medians for
one request with all its retrieved candidates. "Stage" is the scoring alone, as it runs inside the funnel. "Signature"
adds what both calls do first: the user's state, retrieval's user tower, and looking up each candidate's statistics
and retrieval scores.

    python benchmarks/preranker.py RUN...
"""

import argparse
import copy
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from common import LoadedRun, Run, print_table

from tfrec.data.log import TEST
from tfrec.data.requests import sample_requests
from tfrec.export.session import LoadedModel
from tfrec.export.versions import latest
from tfrec.models.three_tower import ThreeTower
from tfrec.pipeline.evaluate_funnel import FunnelEvaluation
from tfrec.pipeline.examples import traced
from tfrec.pipeline.train import train
from tfrec.pipeline.trained import Trained
from tfrec.pipeline.workbench import Workbench

REQUESTS, CALLS = 320, 200


def milliseconds(call: Callable[[], object]) -> float:
    seconds = []
    for _ in range(CALLS):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return 1000 * float(np.median(seconds))


def with_two_towers(run: LoadedRun) -> object:
    funnel = copy.copy(run.funnel)

    def teach(state: dict, candidates: dict) -> dict:
        inputs = funnel.relevance_inputs(funnel.request(state), candidates)
        return {"logits": inputs["logits"], "relevance": funnel.relevance(inputs)}

    model = ThreeTower(funnel.schema, run.config.preranker.model_copy(update={"cross_tower": False}))
    bench = Workbench(run.config, run.prepared, Trained({"preranker": model}, None), funnel, run.examples)
    teacher = traced(teach)
    bench.teacher = [teacher(each.state, each.candidates) for each in bench.held_out]
    train(bench)
    return funnel


def costs(run: LoadedRun, evaluation: FunnelEvaluation, rows: np.ndarray) -> list[str]:
    """Timed on the first batch's request with the most candidates."""
    places, state, request, retrieved = next(evaluation.batches(run.examples.times(rows)))
    at = int(retrieved["real"].sum(axis=1).argmax())
    held = tf.nest.map_structure(lambda values: tf.Variable(values[at : at + 1]), (request, retrieved))

    def score(stage: Callable) -> tf.Tensor:
        return stage(*tf.nest.map_structure(tf.convert_to_tensor, held), {})["score"]

    stages = [
        tf.function(partial(score, stage), autograph=False).get_concrete_function()
        for stage in (run.funnel.prerank, run.funnel.rank)
    ]
    log = run.prepared.log
    inputs = {
        "user_id": np.array([log.users["id"][int(log.column("user")[rows[places[at]]])] or ""], object),
        "query": state.get("query", np.full(at + 1, "", object))[at : at + 1],
        "item_id": log.items["id"].fill_null("").to_numpy()[retrieved["rows"][at : at + 1]],
    }
    with LoadedModel(latest(run.run.serving_base(run.config))) as model:
        signatures = [partial(model.feed, name, model.inputs[name].complete(inputs)) for name in ("prerank", "rank")]
        times = [[milliseconds(call) for call in pair] for pair in (stages, signatures)]
    return [f"{own:.2f} / {ranker:.2f} ms = {own / ranker:.2f}" for own, ranker in times]


def row(path: Path) -> list:
    run = LoadedRun(Run(path))
    requests = sample_requests(run.prepared.log, TEST, REQUESTS, 0)
    evaluation = FunnelEvaluation(run.funnel, run.examples, requests)
    kept, cost = evaluation.consistency(), costs(run, evaluation, requests.rows)
    two_towers = FunnelEvaluation(with_two_towers(run), run.examples, requests).consistency()
    return [path.name, kept["preranker"], two_towers["preranker"], kept["retrieval"], *cost]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    header = [
        "Run",
        "Three towers",
        "Two towers",
        "Retrieval order",
        "Stage cost, against the ranker",
        "Signature cost",
    ]
    print_table(header, map(row, parser.parse_args().runs))
