"""Holds back a version that does worse than the one in service, on events that neither trained on."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from tfrec.data.requests import Requests
from tfrec.data.sampling import trainable
from tfrec.errors import HeldBack
from tfrec.export.session import LoadedModel
from tfrec.export.versions import latest, versions
from tfrec.pipeline import metrics
from tfrec.pipeline.evaluate import Evaluation
from tfrec.pipeline.examples import capped
from tfrec.pipeline.progress import console, step
from tfrec.pipeline.served import Served

RECORD_FILE = "held_out.json"
_NDCG, _LOSS = "NDCG@10", "log loss"
_MOST_ROWS, _FEWEST_COMPARED = 10_000, 30
# A fall counts if it is over this many standard errors, and over this share of the figure.
_STANDARD_ERRORS, _TOLERATED = 2.0, {_NDCG: 0.02, _LOSS: 0.005}


class Record(BaseModel):
    """Stored with a version: what its `models` scored on each held-out case before they were fitted on any."""

    models: str
    log_end: int | None
    cases: str
    figures: dict[str, list[float]]


@dataclass
class _Comparison:
    measure: str
    served: np.ndarray
    new: np.ndarray

    @property
    def worse(self) -> bool:
        falls = (self.served - self.new) * (-1 if self.measure == _LOSS else 1)
        noise = _STANDARD_ERRORS * falls.std() / len(falls) ** 0.5
        return bool(falls.mean() > max(noise, _TOLERATED[self.measure] * self.served.mean()))

    def __str__(self) -> str:
        cases = f"{len(self.new):,} {'requests' if self.measure == _NDCG else 'rows'}"
        return f"{self.measure} {self.new.mean():.4f} against {self.served.mean():.4f} in service, on {cases}"


def _losses(evaluation: Evaluation, rows: np.ndarray, p: np.ndarray) -> np.ndarray:
    schema, labels = evaluation.examples.schema, evaluation.examples.labels[rows]
    weights = trainable(labels, schema.parents) * [task.weight for task in schema.tasks]
    return (metrics.log_losses(labels, p) * weights).sum(axis=1)


def _record(models: str, evaluation: Evaluation) -> Record:
    examples, rows, figures = evaluation.examples, evaluation.rows, {}
    if evaluation.lists:
        figures[_NDCG] = metrics.page_ndcg(evaluation.lists.live[evaluation.lists.final], evaluation.requests)
    if evaluation.has_probabilities:
        kept = capped(np.arange(len(rows)), _MOST_ROWS, 0)
        figures[_LOSS] = _losses(evaluation, rows[kept], evaluation.probabilities[kept])
    ids = examples.log.items["id"][examples.log.column("item")[evaluation.requests.rows]].to_list()
    tasks = [(task.name, task.parent, task.weight) for task in examples.schema.tasks]
    cases = hashlib.sha256(examples.times(rows).tobytes() + examples.labels[rows].tobytes() + f"{ids}{tasks}".encode())
    return Record(
        models=models,
        log_end=examples.prepared.replay(with_test=True).end_time if examples.schema.has_time else None,
        cases=cases.hexdigest(),
        figures={name: values.round(4).tolist() for name, values in figures.items()},
    )


def _on_later_events(version: Path, since: int, evaluation: Evaluation, new: Record) -> list[_Comparison]:
    examples, found = evaluation.examples, []
    with LoadedModel(version) as model:
        served = Served(model, examples, evaluation.funnel.inputs)
        later = examples.times(evaluation.requests.rows) >= since
        if _NDCG in new.figures and "recommend" in model.signatures and later.any():
            requests = Requests(evaluation.requests.rows[later], evaluation.requests.wanted[later])
            theirs = metrics.page_ndcg(served.lists(requests), requests)
            found.append(_Comparison(_NDCG, theirs, np.array(new.figures[_NDCG])[later]))
        places = capped(np.flatnonzero(examples.times(evaluation.rows) >= since), _MOST_ROWS, 0)
        if _LOSS in new.figures and served.gives_probabilities and len(places):
            rows = evaluation.rows[places]
            theirs, ours = (
                _losses(evaluation, rows, p) for p in (served.probabilities(rows), evaluation.probabilities[places])
            )
            found.append(_Comparison(_LOSS, theirs[np.isfinite(theirs)], ours[np.isfinite(theirs)]))
    return found


def _compare(version: Path, served: Record | None, evaluation: Evaluation, new: Record) -> list[_Comparison]:
    found = []
    if served and served.cases == new.cases:
        shared = [name for name in new.figures if name in served.figures]
        found = [_Comparison(name, np.array(served.figures[name]), np.array(new.figures[name])) for name in shared]
    elif served and served.log_end and new.log_end:
        with step("Trying the version in service"):
            found = _on_later_events(version, served.log_end, evaluation, new)
    return [each for each in found if len(each.new) >= _FEWEST_COMPARED]


def _stored_record(version: Path) -> Record | None:
    file = version / "assets.extra" / RECORD_FILE
    return Record.model_validate_json(file.read_bytes()) if file.exists() else None


def admit(base: Path, models: str, evaluate: Callable[[], Evaluation], *, force: bool) -> Record:
    """The record to publish with these `models`. Raises `HeldBack` if they are worse, unless forced."""
    version = latest(base) if versions(base) else None
    served = _stored_record(version) if version else None
    if served and served.models == models:
        return served
    evaluation = evaluate()
    new = _record(models, evaluation)
    if version is None:
        return new
    comparisons = _compare(version, served, evaluation, new)
    figures = "; ".join(map(str, comparisons)) or "there are too few held-out events that it cannot have trained on"
    if any(each.worse for each in comparisons) and not force:
        raise HeldBack(f"The new model is worse than version {version.name}: {figures}.")
    console.print(f"Against version {version.name}: {figures}.", soft_wrap=True)
    return new
