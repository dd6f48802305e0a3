"""What the hypermodels of the stages and of fusion share."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import keras_tuner
import tf_keras as keras
from keras_tuner import HyperParameters

from tfrec.config import Config
from tfrec.errors import UserError
from tfrec.pipeline.fitting import Fitter
from tfrec.pipeline.keras_data import Data
from tfrec.pipeline.train import train
from tfrec.pipeline.trained import Trained
from tfrec.pipeline.tuning.folder import locked
from tfrec.pipeline.tuning.space import Options, Space
from tfrec.pipeline.tuning.stages import check_tunable, config_facts
from tfrec.pipeline.workbench import Workbench


class StageHyperModel(keras_tuner.HyperModel):
    """Varies one section of the data's config. A trial's score is measured on validation, and higher is better.

    Args:
        data: The log, prepared once for all trials.
        space: Replaces or adds to the default space, by setting: `(low, high)`, a list of choices, or None to keep the
            config's value.
    """

    stage: ClassVar[str]
    # Settings that the score does not measure, or that would change what it is measured on.
    untunable: ClassVar[tuple[str, ...]] = ()

    def __init__(self, data: Data, space: Mapping[str, Options] | None = None) -> None:
        super().__init__(name=self.stage)
        check_tunable(data.config, self.stage)
        self.data = data
        self.space = Space(data.config, self.stage, self.own_settings(), self.default_space() | dict(space or {}))
        if refused := [name for name in self.untunable if name in self.space.options]:
            raise UserError(f"{self.stage}.{refused[0]} cannot be tuned: the trials' scores would not compare it.")
        self._upstream: Workbench | None = None

    def default_space(self) -> dict[str, Options]:
        raise NotImplementedError

    def own_settings(self) -> dict[str, Any]:
        """Validated once more, so that a default such as 10 epochs has its setting's type."""
        section = getattr(self.data.config, self.stage)
        return section.model_validate(section.model_dump()).model_dump()

    def upstream_stages(self) -> list[str]:
        return []

    def facts(self) -> dict[str, Any]:
        """All that a score depends on besides the trial's own values."""
        space = {name: repr(options) for name, options in self.space.options.items()}
        return config_facts(self.data.config, self.stage) | {"data": self.data.prepared.fingerprint, "space": space}

    def config(self, hp: HyperParameters) -> Config:
        """The whole config, with this trial's settings."""
        return self.space.config_with(self.space.changes(hp))

    def _untrained(self, config: Config) -> Trained:
        keras.utils.set_random_seed(config.seed)
        return Trained.untrained(config, self.data.prepared, self.data.bench.trained.terms)

    def train_upstream(self, checkpoints: Path) -> None:
        """Once: other workers wait for the first, and they and a resumed search then read its checkpoints."""
        if self._upstream:
            return
        bench = self.data.bench.with_models(self.data.config, self._untrained(self.data.config))
        bench.fitter = Fitter(checkpoints=checkpoints)
        if stages := self.upstream_stages():
            with locked(checkpoints):
                train(bench, stages)
        self._upstream = bench

    @property
    def upstream(self) -> Workbench:
        if self._upstream is None:
            raise UserError(f"{type(self).__name__} needs one of tfrec's tuners, such as tfrec.RandomSearch.")
        return self._upstream

    def build(self, hp: HyperParameters) -> Any:
        """A new model. Every trial draws its first weights from the config's seed."""
        return self._untrained(self.config(hp).model_copy(update={"stages": [self.stage]})).models[self.stage]

    def _bench(self, model: Any, fitter: Fitter) -> Workbench:
        """The upstream stages and the lists that they retrieved, with this model beside them."""
        bench = copy.copy(self.upstream)
        bench.trained, bench.fitter = Trained({self.stage: model}, bench.trained.terms), fitter
        return bench

    def fit(self, hp: HyperParameters, model: Any, fitter: Fitter) -> float:
        bench = self._bench(model, fitter)
        self.train(bench)
        return max(point["validation"] for point in bench.trained.curves[self.stage])

    def train(self, bench: Workbench) -> None:
        """Leaves the stage's learning curve in `bench.trained`."""
        raise NotImplementedError

    def finish(self, model: Any) -> None:
        """What a model needs before use, and its score does not."""
