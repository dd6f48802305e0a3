"""How each result of one request got its place, and where any other item went."""

import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.errors import UserError
from tfrec.export.signatures import Signatures
from tfrec.funnel.funnel import Funnel
from tfrec.layers.base import Tensors
from tfrec.layers.tensors import contains
from tfrec.pipeline.loaded_run import LoadedRun
from tfrec.pipeline.recommend import titles


def _places(rows: np.ndarray, among: tf.Tensor) -> list[int]:
    order = among.numpy()[0].tolist()
    return [order.index(row) + 1 for row in rows]


def _task_parts(funnel: Funnel, final: Tensors) -> dict[str, np.ndarray]:
    """What each score loses when one task is switched off: its weight and its exponent set to 0."""
    price, tasks = funnel.inputs.catalogue.column("price", final["rows"]), funnel.schema.tasks
    fused, parts = funnel.fusion(final["p"], final["real"], price), {}
    for index, task in enumerate(tasks):
        off = tf.constant([np.where(np.arange(len(tasks)) == index, 0, np.nan)], tf.float32)
        without = funnel.fusion(final["p"], final["real"], price, off, off)
        parts[f"{task.name} part"] = (final["score"] * tf.math.divide_no_nan(fused - without, fused)).numpy()[0]
    return parts


def _fate(funnel: Funnel, state: Tensors, request: Tensors, lists: dict[str, Tensors], item: str, k: int) -> str:
    retriever, rows = funnel.retriever, funnel.inputs.catalogue.rows(tf.constant([[item]]))
    assert retriever
    if not (row := int(rows[0, 0])):
        raise UserError(f"The catalogue has no item {item!r}.")
    if not retriever.narrowing.allowed({}, rows):
        return f"{item} was dropped before retrieval: it is unavailable, blocked or missing from the items table."
    if contains(retriever.narrowing.excluded(state, request, {}), rows):
        return f"{item} was dropped before retrieval: the user already took it, or it is blocked for this query."
    path: list[str] = []
    for stage, best in lists.items():
        if row not in best["rows"].numpy():
            if (
                stage == "retrieval"
                and retriever.key_terms
                and not retriever.key_terms.passes(request["query_units"], rows)
            ):
                return f"{item} was dropped by relevance control: it lacks a key term of the query."
            return " ".join([f"{item} was dropped by the {stage} stage, which kept {np.sum(best['real'])}.", *path])
        place = _places(np.array([row]), best["rows"])[0]
        path.append(f"Place after {stage}: {place}.")
    verdict = "is among the results" if place <= k else f"was dropped by the {stage} stage, below the top {k}"
    return f"{item} {verdict}. {' '.join(path)}"


def explain_request(
    loaded: LoadedRun, user: str, query: str, k: int, item: str | None
) -> tuple[pl.DataFrame, str | None]:
    """A row for each result, and a sentence on `item`. The channels named had the item in their own top."""
    funnel, _ = loaded.published
    retriever = funnel.retriever
    assert retriever
    state, read = Signatures(funnel, loaded.snapshot).state(
        {"user_id": tf.constant([user]), "query": tf.constant([query])}
    )
    request, (lists, _) = funnel.request(state), funnel.recommend(state, read, {"k": tf.constant([k])})
    final = [*lists.values()][-1]
    rows = final["rows"].numpy()[0][final["real"].numpy()[0]][:k]
    channels: list[list[str]] = [[] for _ in rows]
    for name, scores in zip(
        ("vectors", "words"), (each.numpy()[0] for each in retriever.channels(request)), strict=True
    ):
        for names, row in zip(channels, rows, strict=True):
            if (scores > scores[row]).sum() < retriever.k and (name == "vectors" or scores[row] > 0):
                names.append(name)
    columns = {
        "item_id": funnel.inputs.catalogue.table["id"][rows],
        "channel": [" + ".join(names) or "merged" for names in channels],
    }
    columns |= {stage: _places(rows, best["rows"]) for stage, best in lists.items()}
    columns |= {name: final[name].numpy()[0, : len(rows)] for name in ("score", "relevance") if name in final}
    if "p" in final and funnel.schema.labelled:
        columns |= {name: parts[: len(rows)] for name, parts in _task_parts(funnel, final).items()}
    table = pl.DataFrame(columns).join(titles(loaded.run), "item_id", "left", maintain_order="left")
    return table, _fate(funnel, state, request, lists, item, k) if item else None
