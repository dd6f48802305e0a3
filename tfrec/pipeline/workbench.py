"""What the stages' trainings share. No test row is read."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tfrec.config import Config
from tfrec.config.stages import Training
from tfrec.data.log import SPLITS, TRAIN, VALID
from tfrec.data.prepared import Prepared
from tfrec.data.requests import sample_requests
from tfrec.errors import UserError
from tfrec.funnel.funnel import Funnel
from tfrec.index.build import IndexReport
from tfrec.pipeline.batches import Batches
from tfrec.pipeline.examples import Arrays, Examples
from tfrec.pipeline.fitting import Fitter, Score, build
from tfrec.pipeline.retrieved_lists import Lists, sample_lists
from tfrec.pipeline.threads import Job, beside
from tfrec.pipeline.trained import Trained

_HELD_OUT_PAIRS, _TRAINING_PAIRS = 800_000, 400_000
_FEWEST_TO_REFIT = 2000
_MOST_OVERLAPPED_EVENTS = 10_000_000
_SHORTEST_LIST, _LONGEST_LIST = 16, 128


@dataclass
class Workbench:
    """Each stage's training adds its model to `funnel`, from which the later stages learn.

    `teacher` has the ranker's outputs on each batch of `held_out`.
    """

    config: Config
    prepared: Prepared
    trained: Trained
    funnel: Funnel
    examples: Examples
    fitter: Fitter = field(default_factory=Fitter)
    index: IndexReport | None = None
    teacher: list[Arrays] = field(default_factory=list)

    def with_models(self, config: Config, trained: Trained) -> "Workbench":
        """For another training on the same encoded log."""
        return Workbench(config, self.prepared, trained, Funnel(config, self.funnel.inputs), self.examples, self.fitter)

    def plan(
        self, name: str, title: str, batches: Batches, settings: Training, score: Score, *, spread: bool = True
    ) -> Job:
        """The fit of the model of this name, for any thread. Its weights are drawn now, from this thread's seed."""
        model = self.trained.models[name]
        build(model, batches)
        return lambda: self.trained.curves.update(
            {name: self.fitter.fit(title, model, batches, settings, score, spread=spread)}
        )

    def beside(self, jobs: list[Job]) -> AbstractContextManager:
        """A cluster runs one fit at a time, and so does a log too large to have two in memory."""
        small = self.prepared.log.events.height <= _MOST_OVERLAPPED_EVENTS
        return beside(jobs, overlap=small and not self.fitter.cluster.layout)

    def _lists(self, split: int, title: str, pairs: int) -> list[Lists]:
        """About `pairs` candidates in all: a few requests get long lists, and many get short ones."""
        requests = sample_requests(self.prepared.log, split, self.config.ranker.requests, self.config.seed)
        if not len(requests):
            raise UserError(f"Ranking after retrieval needs {SPLITS[split]} rows that are positives of the first task.")
        size = int(np.clip(pairs // len(requests), _SHORTEST_LIST, _LONGEST_LIST))
        # With tasks, only the matcher learns from training lists, and it reads no statistics.
        counted = split == VALID or not self.prepared.schema.labelled
        return sample_lists(title, self.funnel, self.examples, requests, size, with_statistics=counted)

    @cached_property
    def held_out(self) -> list[Lists]:
        """What retrieval returns for requests that it has not trained on."""
        return self._lists(VALID, "Retrieving for held-out requests", _HELD_OUT_PAIRS)

    @property
    def keeps_small_models(self) -> bool:
        """In a warm start with few held-out requests, the models that learn from those would only pick up noise."""
        return self.fitter.warm and sum(len(lists.targets) for lists in self.held_out) < _FEWEST_TO_REFIT

    @cached_property
    def retrieved(self) -> list[Lists]:
        """The same for training requests."""
        return self._lists(TRAIN, "Retrieving negatives", _TRAINING_PAIRS)
