"""The ranker on the rows that were shown."""

from typing import Any

import numpy as np

from tfrec.data.sampling import trainable
from tfrec.funnel.funnel import Funnel
from tfrec.layers.gate import polarisation
from tfrec.models.mmoe import MMoE
from tfrec.pipeline import metrics
from tfrec.pipeline.examples import Examples, capped
from tfrec.pipeline.shown_rows import on_rows

_GATE_ROWS = 4096


def evaluate_tasks(funnel: Funnel, examples: Examples, rows: np.ndarray, raw: np.ndarray) -> dict[str, Any]:
    """Each task's measures over all these rows; a conditional task's over those where its parent happened.

    GAUC groups by request if the log has them, else by query, else by user.
    """
    assert funnel.ranker
    events = funnel.config.events
    p, labels = funnel.ranker.calibration(raw).numpy(), examples.labels[rows]
    role = next((role for role in ("request", "query", "user") if getattr(events, role)), None)
    groups = examples.log.column(role)[rows] if role else None
    tasks = {}
    for index, (task, counted) in enumerate(
        zip(funnel.schema.tasks, trainable(labels, funnel.schema.parents).T, strict=True)
    ):
        if counted.any():
            own = labels[counted, index]
            tasks[task.name] = metrics.task_metrics(
                own, p[counted, index], None if groups is None else groups[counted]
            ) | {
                "gauc_by": role,
                "reliability_uncalibrated": metrics.reliability(own, metrics.sigmoid(raw[counted, index])),
                "positives_without_parent": int(labels[~counted, index].sum()),
            }
    return tasks


def evaluate_gates(funnel: Funnel, examples: Examples, rows: np.ndarray) -> dict[str, Any] | None:
    ranker, inputs = funnel.ranker, funnel.inputs
    if not isinstance(ranker, MMoE):
        return None
    gates = on_rows(lambda state, shown: ranker.gate_weights(inputs.pairs(inputs.request(state), shown)), examples)
    return {"tasks": [task.name for task in funnel.schema.tasks]} | polarisation(
        gates(capped(rows, _GATE_ROWS, funnel.config.seed))
    )
