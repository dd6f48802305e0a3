"""Validation lists with the ranker's outputs, on which any fusion can be scored without running a model."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.data.log import VALID
from tfrec.data.requests import sample_requests
from tfrec.errors import UserError
from tfrec.funnel.candidates import MOST_CANDIDATES, PAGE, keep_best
from tfrec.funnel.funnel import Funnel
from tfrec.layers.base import Tensors
from tfrec.layers.tensors import unflatten
from tfrec.pipeline.evaluate_funnel import FunnelEvaluation
from tfrec.pipeline.examples import Arrays, capped, traced
from tfrec.pipeline.progress import step
from tfrec.pipeline.shown_rows import on_rows
from tfrec.pipeline.workbench import Workbench


def _discounted(gains: np.ndarray) -> float:
    """Summed over lists, which are best first."""
    return float((gains[:, :PAGE] / np.log2(np.arange(gains[:, :PAGE].shape[1]) + 2)).sum())


@dataclass
class FusionLists:
    """`candidates` also have calibrated `logits`, a `price`, a `gain`, and after retrieval the logit of being `wanted`.

    `ideal` is the discounted gain of the best possible lists.
    """

    candidates: Arrays
    ideal: float

    def ndcg(self, funnel: Funnel) -> float:
        """Pooled: a mean of each list's own NDCG would value a request with a purchase like one with a click."""
        lists = {name: tf.constant(values) for name, values in self.candidates.items()}
        described = {"item_price": tf.reshape(lists["price"], [-1])}
        scores = funnel.scored(lists["logits"], lists.get("wanted"), lists, described, {})["score"]
        best = keep_best({name: lists[name] for name in ("rows", "real", "passes", "gain")} | {"score": scores}, PAGE)
        return _discounted(np.where(best["real"], best["gain"], 0)) / self.ideal


def _outputs(funnel: Funnel, request: Tensors, candidates: Tensors) -> Tensors:
    assert funnel.ranker
    rows = candidates["rows"]
    outputs = {"rows": rows, "price": unflatten(funnel.inputs.item_features(candidates)["item_price"], rows)}
    if funnel.relevance:
        inputs = funnel.relevance_inputs(request, candidates)
        logits, outputs["wanted"] = inputs["logits"], funnel.relevance(inputs)
    else:
        logits = funnel.ranker(funnel.inputs.pairs(request, candidates))
    return outputs | {"logits": funnel.ranker.calibration.logits(logits)}


def _shown_rows(bench: Workbench, requests: np.ndarray) -> np.ndarray:
    """The validation rows [requests, most] of each of these requests, padded with -1."""
    rows = bench.prepared.log.rows(VALID)
    shown = pl.DataFrame({"row": rows, "request": bench.prepared.log.column("request")[rows]})
    places = pl.DataFrame({"request": requests}).with_row_index("list")
    shown = shown.join(places, on="request", maintain_order="left").with_columns(at=pl.int_range(pl.len()).over("list"))
    shown = shown.filter(pl.col("at") < MOST_CANDIDATES)
    padded = np.full((len(requests), shown["at"].to_numpy().max(initial=0) + 1), -1)
    padded[shown["list"], shown["at"]] = shown["row"]
    return padded


def _retrieved(bench: Workbench, gains: np.ndarray) -> tuple[Arrays, np.ndarray]:
    """All that retrieval returns for each request, and the gains of the items that the request showed."""
    funnel, log, config = bench.funnel, bench.prepared.log, bench.config
    requests = sample_requests(log, VALID, config.evaluation.requests, config.seed)
    rows = _shown_rows(bench, requests.rows)
    items, gained = np.where(rows >= 0, log.column("item")[rows], -1), np.zeros(rows.shape, np.float32)
    for at, (own_rows, own_items) in enumerate(zip(rows, items, strict=True)):
        # An item that a request showed twice counts once, with all that happened to it.
        happened = (own_items[:, None] == own_items) @ (bench.examples.labels[own_rows] == 1)
        first = np.unique(own_items, return_index=True)[1]
        gained[at, first] = np.where(own_items[first] >= 0, happened[first] @ gains, 0)
    run, parts = traced(lambda *batch: _outputs(funnel, *batch)), []
    batches = FunnelEvaluation(funnel, bench.examples, requests).batches(bench.examples.times(requests.rows))
    for places, _, request, found in batches:
        gain = ((found["rows"][..., None] == items[places, None]) * gained[places, None]).sum(axis=-1)
        parts.append(run(request, found) | {"gain": gain, "real": found["real"], "passes": found["passes"]})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, gained


def _shown(bench: Workbench, gains: np.ndarray) -> tuple[Arrays, np.ndarray]:
    """The rows that each request showed."""
    funnel, log, config = bench.funnel, bench.prepared.log, bench.config
    requests, sizes = np.unique(log.column("request")[log.rows(VALID)], return_counts=True)
    if not (sizes > 1).any():
        raise UserError("Without retrieval, tuning fusion needs validation requests that show more than one row.")
    rows = _shown_rows(bench, capped(requests[sizes > 1], config.evaluation.requests, config.seed))
    real = rows >= 0
    outputs = on_rows(lambda state, shown: _outputs(funnel, funnel.request(state), shown), bench.examples)(rows[real])
    places = np.cumsum(real).reshape(real.shape) - 1
    gained = np.where(real, (bench.examples.labels[rows] == 1) @ gains, 0).astype(np.float32)
    candidates = {name: values[places, 0] for name, values in outputs.items()}
    return candidates | {"gain": gained, "real": real, "passes": real}, gained


def fusion_lists(bench: Workbench, gains: np.ndarray) -> FusionLists:
    """`gains` has what each task's positive is worth."""
    with step("Ranking validation lists"):
        candidates, gained = (_retrieved if bench.funnel.retriever else _shown)(bench, gains)
    ideal = _discounted(-np.sort(-np.maximum(gained, 0), axis=1))
    if not ideal:
        raise UserError("Tuning fusion needs validation rows that are positives of a task with a gain above 0.")
    return FusionLists(candidates, ideal)
