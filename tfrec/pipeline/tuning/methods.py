"""The three ways to search. See `Tuner` for their arguments."""

import math
from typing import Any

from tfrec.pipeline.tuning.hypermodel import StageHyperModel
from tfrec.pipeline.tuning.oracles import BayesianOracle, HyperbandOracle, Oracle, RandomOracle
from tfrec.pipeline.tuning.tuner import Tuner

_FEWEST_RANDOM_TRIALS, _MOST_RANDOM_TRIALS = 3, 20


class RandomSearch(Tuner):
    """Draws `max_trials` trials at random."""

    method = "random"

    def _make_oracle(self, hypermodel: Any, objective: Any, **options: Any) -> Oracle:
        return RandomOracle(objective, **options)


class BayesianOptimization(Tuner):
    """After `num_initial_points` random trials, a Gaussian process proposes the rest of `max_trials`."""

    method = "bayesian"

    def _make_oracle(self, hypermodel: Any, objective: Any, **options: Any) -> Oracle:
        oracle = BayesianOracle(objective, **options)
        # keras-tuner's three for each hyperparameter would leave a usual search random to its end.
        third = min(max(oracle.max_trials // 3, _FEWEST_RANDOM_TRIALS), _MOST_RANDOM_TRIALS)
        oracle.num_initial_points = oracle.num_initial_points or third
        return oracle


class Hyperband(Tuner):
    """Trains many trials briefly, and lets the best of them go on, up to `max_epochs`. `max_trials` cuts it short."""

    method = "hyperband"

    def _make_oracle(self, hypermodel: Any, objective: Any, max_trials: int | None = None, **options: Any) -> Oracle:
        if isinstance(hypermodel, StageHyperModel):
            options.setdefault("max_epochs", math.ceil(hypermodel.own_settings()["epochs"]))
        oracle = HyperbandOracle(objective, **options)
        oracle.max_trials = max_trials
        return oracle


METHODS = {kind.method: kind for kind in (RandomSearch, BayesianOptimization, Hyperband)}
