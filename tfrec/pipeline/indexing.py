"""Gives a funnel its vector index."""

import numpy as np

from tfrec.data.grouping import in_batches
from tfrec.data.log import TRAIN, VALID
from tfrec.funnel.funnel import Funnel
from tfrec.index.build import IndexReport, build_index
from tfrec.pipeline.examples import Examples, traced

_QUERIES, _AT_ONCE = 2200, 256


def add_index(funnel: Funnel, examples: Examples) -> IndexReport | None:
    """Tunes it on validation requests, or on training requests if there are none."""
    retriever, settings, log = funnel.retriever, funnel.config.retrieval, examples.log
    if retriever is None:
        return None

    def queries() -> np.ndarray:
        rows = log.rows(VALID) if len(log.rows(VALID)) else log.rows(TRAIN)
        requests = np.unique(log.column("request")[rows])
        chosen = np.random.default_rng(funnel.config.seed).permutation(requests)[:_QUERIES]
        vectors = traced(lambda state: funnel.request(state)["vector"])
        return np.concatenate([vectors(examples.state(part)) for part in in_batches(chosen, _AT_ONCE)])

    index, report = build_index(
        settings.index, retriever.vectors, funnel.inputs.catalogue.listed, queries, retriever.k, settings.index_recall
    )
    retriever.index = index or retriever.exact
    return report
