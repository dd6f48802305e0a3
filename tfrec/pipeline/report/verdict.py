"""What a run has and has not shown against its baselines, in plain words."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from tfrec.pipeline.report.wording import listed

Outcome = Literal["better", "worse", "same", "unclear"]

_BASELINES = {"popularity": "popularity", "bm25": "BM25"}
_RIVALS = (*_BASELINES, "vectors", "retrieval")
_RANKING: dict[Outcome, str] = {
    "better": "Ranking improves on retrieval's order.",
    "worse": "Ranking makes retrieval's order worse.",
    "same": "Ranking scores the same as retrieval's order.",
    "unclear": "Ranking is not shown to improve on retrieval's order.",
}
# The intervals are normal approximations, which are too narrow on fewer.
_FEWEST_REQUESTS = 30


@dataclass(frozen=True)
class Comparison:
    """The final list's paired gain in NDCG@10 over a rival, with the half-width of its 95% interval."""

    rival: str
    gain: float
    margin: float | None

    @property
    def outcome(self) -> Outcome:
        if self.margin is not None and abs(self.gain) > self.margin:
            return "better" if self.gain > 0 else "worse"
        return "same" if self.gain == self.margin == 0 else "unclear"


@dataclass
class Verdict:
    headline: str
    outcome: Outcome = "unclear"
    remarks: list[str] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


def log_loss_saved(task: dict[str, Any]) -> float | None:
    """The share saved of the log loss of always predicting these rows' own rate."""
    if "log_loss" not in task or not 0 < task.get("positives", 0) < task.get("rows", 0):
        return None
    rate = task["positives"] / task["rows"]
    return 1 + task["log_loss"] / (rate * math.log(rate) + (1 - rate) * math.log(1 - rate))


def _headline(outcomes: dict[str, Outcome]) -> str:
    clauses = {}
    for outcome, verb, conjunction in (
        ("better", "beats", "and"),
        ("worse", "is worse than", "and"),
        ("same", "only ties with", "and"),
        ("unclear", "is not shown to beat", "or"),
    ):
        if names := [name for rival, name in _BASELINES.items() if outcomes.get(rival) == outcome]:
            clauses[outcome] = f"{verb} {listed(names, conjunction)}"
    if not clauses:
        return "The funnel was not compared with a baseline."
    return f"The funnel {(', but ' if 'better' in clauses else ', and ').join(clauses.values())}."


def _judge_funnel(funnel: dict[str, Any]) -> Verdict:
    gains, requests = funnel.get("ndcg_gain_over", {}), funnel.get("requests", 0)
    comparisons = [
        # One request has no spread, and its margin of 0 would pass for certainty.
        Comparison(rival, gains[rival]["mean"], gains[rival].get("margin") if requests > 1 else None)
        for rival in _RIVALS
        if "mean" in gains.get(rival, {})
    ]
    outcomes = {each.rival: each.outcome for each in comparisons}
    verdict = Verdict(_headline(outcomes), comparisons=comparisons)
    if "worse" in outcomes.values():
        verdict.outcome = "worse"
    elif {outcomes[rival] for rival in _BASELINES if rival in outcomes} == {"better"}:
        verdict.outcome = "better"
    if "retrieval" in outcomes:
        verdict.remarks.append(_RANKING[outcomes["retrieval"]])
    if outcomes.get("vectors") == "worse":
        verdict.remarks.append("The vector channel alone does better than the whole funnel.")
    if requests < _FEWEST_REQUESTS:
        verdict.cautions.append(f"With fewer than {_FEWEST_REQUESTS} requests, even the intervals are unreliable.")
    return verdict


def _judge_tasks(tasks: dict[str, Any]) -> Verdict:
    saved = {name: share for name, task in tasks.items() if (share := log_loss_saved(task)) is not None}
    if not saved:
        return Verdict("This run has nothing to compare with a baseline.")
    ahead, behind = [name for name in saved if saved[name] > 0], [name for name in saved if saved[name] <= 0]
    remarks = [
        "No lists were evaluated, so the baseline is a constant: each task's average rate, compared by log loss.",
        "This comparison has no confidence interval, so a small lead may be chance.",
    ]
    if not ahead:
        return Verdict(f"The ranker does not predict {listed(behind, 'or')} better than a constant.", "worse", remarks)
    headline = f"The ranker predicts {listed(ahead)} better than a constant"
    if behind:
        return Verdict(f"{headline}, but not {listed(behind, 'or')}.", "unclear", remarks)
    return Verdict(f"{headline}.", "better", remarks)


def judge(measured: dict[str, Any]) -> Verdict:
    funnel = measured.get("funnel")
    verdict = _judge_funnel(funnel) if funnel else _judge_tasks(measured.get("tasks", {}))
    if measured.get("split") == "valid":
        verdict.cautions.append(
            "These figures are optimistic. They come from the validation split, on which the models were chosen"
            + (" and the relevance head was fitted." if measured.get("curves", {}).get("relevance") else ".")
        )
    elif measured.get("split") == "train":
        verdict.cautions.append("These figures are optimistic. They come from the rows the models were trained on.")
    return verdict
