"""Measures of predictions and of ranked lists, in NumPy."""

from typing import Any

import numpy as np
import polars as pl

from tfrec.data.requests import Requests

_RELIABILITY_BINS = 15


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def group_aucs(labels: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> pl.DataFrame:
    """`auc` and `rows` of each group that has both classes. Ties count a half."""
    frame = pl.DataFrame({"label": labels == 1, "score": scores, "group": groups})
    totals = (
        frame.with_columns(rank=pl.col("score").rank().over("group").cast(pl.Float64))
        .group_by("group")
        .agg(
            ranks=pl.col("rank").filter("label").sum(), positives=pl.col("label").sum().cast(pl.Float64), rows=pl.len()
        )
        .filter(pl.col("positives") > 0, pl.col("positives") < pl.col("rows"))
    )
    positives = pl.col("positives")
    return totals.select(
        "rows", auc=(pl.col("ranks") - positives * (positives + 1) / 2) / (positives * (pl.col("rows") - positives))
    )


def gauc(labels: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> float | None:
    """The groups' AUCs, weighted by their rows."""
    each = group_aucs(labels, scores, groups)
    return float(np.average(each["auc"], weights=each["rows"])) if each.height else None


def auc(labels: np.ndarray, scores: np.ndarray) -> float | None:
    return gauc(labels, scores, np.zeros(len(labels), np.int8))


def log_losses(labels: np.ndarray, p: np.ndarray) -> np.ndarray:
    p = np.clip(p.astype(np.float64), 1e-7, 1 - 1e-7)
    return -np.log(np.where(labels == 1, p, 1 - p))


def log_loss(labels: np.ndarray, p: np.ndarray) -> float:
    return float(log_losses(labels, p).mean())


def reliability(labels: np.ndarray, p: np.ndarray) -> list[dict[str, float]]:
    """Mean prediction and mean label in bins of equal size."""
    bins = np.array_split(np.argsort(p, kind="stable"), min(_RELIABILITY_BINS, len(p)))
    return [{"predicted": float(p[at].mean()), "observed": float(labels[at].mean()), "rows": len(at)} for at in bins]


def task_metrics(labels: np.ndarray, p: np.ndarray, groups: np.ndarray | None) -> dict[str, Any]:
    bins = reliability(labels, p)
    return {
        "rows": len(labels),
        "positives": int(labels.sum()),
        "auc": auc(labels, p),
        "gauc": None if groups is None else gauc(labels, p, groups),
        "log_loss": log_loss(labels, p),
        "predicted_over_observed": float(p.sum(dtype=np.float64) / labels.sum()) if labels.any() else None,
        "calibration_error": sum(abs(each["predicted"] - each["observed"]) * each["rows"] for each in bins)
        / len(labels),
        "reliability": bins,
    }


def hits(lists: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Which entries of `lists` [R, N] are in their row of `wanted` [R, M]. 0 pads both."""
    offsets = np.arange(len(lists))[:, None] * (np.int64(max(lists.max(initial=0), wanted.max(initial=0))) + 1)
    return np.isin(lists + offsets, wanted + offsets) & (lists > 0)


def recall(found: np.ndarray, totals: np.ndarray, k: int) -> np.ndarray:
    """For each request, from its `hits` and its number of relevant items."""
    return found[:, :k].sum(axis=1) / totals


def ndcg(found: np.ndarray, totals: np.ndarray, k: int = 10) -> np.ndarray:
    discounts = 1 / np.log2(np.arange(k) + 2)
    return found[:, :k] @ discounts[: found.shape[1]] / np.cumsum(discounts)[np.minimum(totals, k) - 1]


def page_ndcg(lists: np.ndarray, requests: Requests) -> np.ndarray:
    """Each request's NDCG@10, from its list of item rows."""
    return ndcg(hits(lists, requests.wanted), requests.totals)


def interval(values: np.ndarray) -> dict[str, float]:
    """The mean over requests, and the half-width of its 95% confidence interval."""
    spread = values.std(ddof=1) / len(values) ** 0.5 if len(values) > 1 else 0.0
    return {"mean": float(values.mean()), "margin": float(1.96 * spread)}
