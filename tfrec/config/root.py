"""The whole config, and the rules that span its sections."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from tfrec.config.base import Settings
from tfrec.config.stages import Fusion, Preranker, Ranker, Relevance, Retrieval, Sampling
from tfrec.config.store import Store
from tfrec.config.tables import Events, Items, Task, Users
from tfrec.errors import UserError

Stage = Literal["retrieval", "preranker", "ranker"]


class Features(Settings):
    """Features derived from the roles. `history_tasks` defaults to all tasks that fusion does not weigh negatively."""

    statistics: bool = True
    half_life_hours: list[PositiveFloat] = Field([0.1, 2, 24, 720], min_length=1)
    cross_cap: PositiveInt = 1000
    history_tasks: list[str] | None = Field(None, min_length=1)
    time_zone: str = "UTC"
    country: str | None = None
    partition_rows: PositiveInt = 1_000_000


class Export(Settings):
    """`users: false` leaves every user's profile, history and statistics out of the export."""

    path: Path | None = None
    users: bool = True
    keep_versions: PositiveInt = 5
    fit_newest: bool = True


class Evaluation(Settings):
    requests: PositiveInt = 2000
    rows: PositiveInt = 1_000_000


class Distribute(Settings):
    """`auto` follows `TF_CONFIG`, and without it trains on one device."""

    strategy: Literal["auto", "none", "mirrored", "multi_worker", "parameter_server"] = "auto"
    min_shard_bytes: PositiveInt = 2**20

    def strategy_in(self, environment: Mapping[str, str]) -> str:
        """The strategy to use, which is never `auto`."""
        try:
            jobs = json.loads(environment.get("TF_CONFIG") or "{}").get("cluster", {})
        except (ValueError, AttributeError):
            raise UserError("TF_CONFIG is not a JSON object.") from None
        kind = self.strategy
        if kind == "auto":
            kind = "parameter_server" if "ps" in jobs else "multi_worker" if jobs else "none"
        needed = {"multi_worker": ["worker"], "parameter_server": ["chief", "worker", "ps"]}.get(kind, [])
        if missing := [job for job in needed if job not in jobs]:
            raise UserError(f"The strategy `{kind}` needs a TF_CONFIG whose cluster has the job `{missing[0]}`.")
        return kind


class Config(Settings):
    name: str = "tfrec"
    seed: int = Field(0, ge=0, lt=2**31)
    stages: list[Stage] = Field(["retrieval", "preranker", "ranker"], min_length=1)
    events: Events
    items: Items = Items()
    users: Users = Users()
    tasks: dict[str, Task] = Field({}, max_length=30)
    features: Features = Features()
    sampling: Sampling = Sampling()
    fusion: Fusion = Fusion()
    retrieval: Retrieval = Retrieval()
    relevance: Relevance = Relevance()
    preranker: Preranker = Preranker()
    ranker: Ranker = Ranker()
    evaluation: Evaluation = Evaluation()
    export: Export = Export()
    store: Store = Store()
    distribute: Distribute = Distribute()

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name):
            raise ValueError(f"{name!r} goes into URLs: use A to Z and digits, and after the first also _ . and -")
        return name

    @model_validator(mode="after")
    def _check_stages(self) -> "Config":
        if self.events.item is None and self.stages != ["ranker"]:
            raise ValueError("events.item is needed, except with `stages: [ranker]`")
        if "preranker" in self.stages and not {"retrieval", "ranker"} <= set(self.stages):
            raise ValueError("the preranker learns from the ranker on retrieved items, so `stages` needs all three")
        if not self.tasks and "retrieval" not in self.stages:
            raise ValueError("without `tasks` the ranker's negatives come from retrieval: add a task or that stage")
        if self.fusion.formula == "price_power_product" and self.items.price is None:
            raise ValueError("fusion.formula `price_power_product` needs items.price")
        return self

    @model_validator(mode="after")
    def _check_task_names(self) -> "Config":
        names = list(self.tasks)
        for index, (name, task) in enumerate(self.tasks.items()):
            if task.given is not None and task.given not in names[:index]:
                raise ValueError(f"tasks.{name}.given is {task.given!r}, which is not a task listed before it")
        mentions = {
            "fusion.weights": list(self.fusion.weights),
            "fusion.exponents": list(self.fusion.exponents),
            "fusion.offsets": list(self.fusion.offsets),
            "features.history_tasks": self.features.history_tasks or [],
        }
        for setting, mentioned in mentions.items():
            if unknown := [name for name in mentioned if name not in names]:
                raise ValueError(f"{setting} names {unknown[0]!r}, but the tasks are {names}")
        return self
