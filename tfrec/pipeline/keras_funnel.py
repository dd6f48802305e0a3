"""Models that a user fitted, made into a funnel that can be measured and exported."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfrec.config import parse_config
from tfrec.data.deleted import deleted_users
from tfrec.data.log import SPLITS
from tfrec.errors import UserError
from tfrec.export.saved_model import export_funnel
from tfrec.funnel.snapshot import Snapshot
from tfrec.models.base import Model
from tfrec.models.mgdspr import MGDSPR
from tfrec.models.ranker import Ranker
from tfrec.models.three_tower import ThreeTower
from tfrec.pipeline.evaluate import Evaluation
from tfrec.pipeline.indexing import add_index
from tfrec.pipeline.train import train
from tfrec.pipeline.trained import Trained, assemble
from tfrec.pipeline.workbench import Workbench

_STAGES = {"retrieval": MGDSPR, "preranker": ThreeTower, "ranker": Ranker}


def stage_of(kind: type) -> str:
    for stage, base in _STAGES.items():
        if isinstance(kind, type) and issubclass(kind, base):
            return stage
    raise UserError(f"Expected MGDSPR, ThreeTower, MMoE, SharedBottom or a subclass of one, not {kind!r}.")


def split_number(split: str) -> int:
    if split not in SPLITS:
        raise UserError(f"split must be one of {', '.join(SPLITS)}, not {split!r}.")
    return SPLITS.index(split)


class TrainedFunnel:
    """Calibrates the given models and distils a pre-ranker in place. A stage that they need and lack is trained."""

    def __init__(self, shared: Workbench, with_test: Workbench, models: Sequence[Model]) -> None:
        given = {stage_of(type(model)): model for model in models}
        if not models or len(given) < len(models):
            raise UserError("A funnel takes at least one model, and at most one for each stage.")
        if any(model.schema != shared.prepared.schema for model in models):
            raise UserError("A model was made for other data. Use the same tables and config that it was fitted on.")
        needs_retrieval = "ranker" in given and not shared.prepared.schema.labelled
        stages = [
            stage
            for stage in _STAGES
            if stage in given or "preranker" in given or (stage == "retrieval" and needs_retrieval)
        ]
        settings = {stage: model.settings.model_dump() for stage, model in given.items()}
        config = parse_config(shared.config.model_dump() | settings | {"stages": stages})
        trained = Trained.untrained(config, shared.prepared, shared.trained.terms)
        trained.models |= given
        bench = shared.with_models(config, trained)
        train(bench, fitted=given)
        self._funnel, self._examples, self._index = bench.funnel, with_test.examples, bench.index
        if with_test is not shared:
            self._funnel, self._index = assemble(config, bench.prepared, trained, with_test.funnel.inputs), None
        self._index = self._index or add_index(self._funnel, self._examples)

    def evaluate(self, split: str | None = None) -> dict[str, Any]:
        """What a run's metrics.json holds."""
        return Evaluation(self._funnel, self._examples, self._index, split_number(split) if split else None).metrics()

    def export(self, base: Path | str) -> Path:
        """Publishes a verified SavedModel as the next version under this model base path, and returns its folder."""
        funnel, prepared = self._funnel, self._examples.prepared
        # The list may have grown since the log was prepared.
        deleted = deleted_users(prepared.folder, funnel.config)
        snapshot = Snapshot(prepared, funnel.inputs, funnel.config, deleted, with_test=True)
        return export_funnel(funnel, snapshot, self._index, Path(base))
