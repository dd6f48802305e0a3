"""What can be tuned in a config, and what makes two searches of it the same."""

from typing import Any

from tfrec.config import Config
from tfrec.errors import UserError

OBJECTIVES = {
    "retrieval": "NDCG and recall at 100",
    "preranker": "minus the distillation loss",
    "ranker": "the share of log loss saved",
    "fusion": "NDCG@10 of the tasks' gains",
}
# The tables' sections count through the prepared log's fingerprint, so the files may move.
_NO_BEARING_ON_SCORES = {"name", "export", "store", "distribute", "events", "items", "users"}


def describe_score(config: Config, stage: str) -> str:
    return "minus the loss on retrieved lists" if stage == "ranker" and not config.tasks else OBJECTIVES[stage]


def check_tunable(config: Config, stage: str, method: str = "random") -> None:
    needed = "ranker" if stage == "fusion" else stage
    if needed not in config.stages:
        raise UserError(f"Tuning `{stage}` needs `{needed}` in `stages`, which has {', '.join(config.stages)}.")
    if stage != "fusion":
        return
    if len(config.tasks) < 2:
        raise UserError("Fusion weighs tasks against each other, so tuning it needs at least two.")
    if "retrieval" not in config.stages and not (config.events.request or config.events.query or config.events.user):
        raise UserError("Fusion is tuned on lists, so it needs retrieval, or events.request to say which rows are one.")
    if method == "hyperband":
        raise UserError(
            "Hyperband shares out epochs, and fusion trials train nothing. Use a random or Bayesian search."
        )


def config_facts(config: Config, stage: str) -> dict[str, Any]:
    return {"stage": stage, "config": config.model_dump(mode="json", exclude=_NO_BEARING_ON_SCORES)}
