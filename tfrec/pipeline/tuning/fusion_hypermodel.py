"""The search for fusion's weights and exponents."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from keras_tuner import HyperParameters

from tfrec.errors import UserError
from tfrec.funnel.funnel import Funnel
from tfrec.layers.fusion import Fusion
from tfrec.pipeline.fitting import Fitter
from tfrec.pipeline.keras_data import Data
from tfrec.pipeline.tuning.fusion_lists import FusionLists, fusion_lists
from tfrec.pipeline.tuning.hypermodel import StageHyperModel
from tfrec.pipeline.tuning.space import Options

_WITHOUT_WEIGHTS = ("power_product", "price_power_product")
# As multiples of the config's own value, so that each keeps its sign.
_WEIGHTS, _EXPONENTS = (1 / 30, 30), (0.1, 2)


class FusionHyperModel(StageHyperModel):
    """Trials train nothing. They reorder the same validation lists, and score the NDCG@10 of the tasks' gains.

    Args:
        gains: What a positive of each task is worth; a task that is left out is worth nothing. Default: the task's
            `weight`, with the sign that the config's fusion gives the task.
    """

    stage = "fusion"
    # The relevance head has learned from the validation requests, so they would overrate it.
    untunable = ("relevance_exponent",)

    def __init__(
        self, data: Data, space: Mapping[str, Options] | None = None, gains: Mapping[str, float] | None = None
    ) -> None:
        super().__init__(data, space)
        tasks, own = data.config.tasks, self.own_settings()
        if gains is None:
            signs = own["exponents" if own["formula"] in _WITHOUT_WEIGHTS else "weights"]
            if own["formula"] == "click_weighted":
                signs |= {next(iter(tasks)): 1.0}
            gains = {name: task.weight * np.sign(signs[name]) for name, task in tasks.items()}
        if unknown := [name for name in gains if name not in tasks]:
            raise UserError(f"gains names {unknown[0]!r}, but the tasks are {list(tasks)}.")
        self.gains = {name: float(gains.get(name, 0)) for name in tasks}

    def own_settings(self) -> dict[str, Any]:
        """With every task spelled out: once one weight is given, a task that is left out weighs 0."""
        own = super().own_settings()
        unlisted = {"weights": 0.0 if own["weights"] else 1.0, "exponents": 1.0, "offsets": 0.0}
        return own | {key: dict.fromkeys(self.data.config.tasks, each) | own[key] for key, each in unlisted.items()}

    def default_space(self) -> dict[str, Options]:
        own = self.own_settings()

        def around(key: str, factors: tuple[float, float], tasks: list[str]) -> dict[str, Options]:
            return {f"{key}.{task}": (own[key][task] * factors[0], own[key][task] * factors[1]) for task in tasks}

        weighted, raised = ([task for task, value in own[key].items() if value] for key in ("weights", "exponents"))
        if own["formula"] in _WITHOUT_WEIGHTS:
            return around("exponents", _EXPONENTS, raised)
        if own["formula"] == "weighted_power_product":
            both = [task for task in raised if task in weighted]
            return around("weights", _WEIGHTS, weighted) | around("exponents", _EXPONENTS, both)
        # In a sum only the weights' ratios matter, and `click_weighted` does not read the first task's.
        held = next(iter(own["weights"] if own["formula"] == "click_weighted" else weighted), None)
        return around("weights", _WEIGHTS, [task for task in weighted if task != held])

    def upstream_stages(self) -> list[str]:
        return ["retrieval", "ranker"]

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"table of gains": self.gains}

    @cached_property
    def lists(self) -> FusionLists:
        return fusion_lists(self.upstream, np.array(list(self.gains.values()), np.float32))

    def _funnel(self, hp: HyperParameters) -> Funnel:
        return Funnel(self.config(hp), self.data.bench.funnel.inputs)

    def build(self, hp: HyperParameters) -> Fusion:
        return self._funnel(hp).fusion

    def fit(self, hp: HyperParameters, model: Fusion, fitter: Fitter) -> float:
        return self.lists.ndcg(self._funnel(hp))
