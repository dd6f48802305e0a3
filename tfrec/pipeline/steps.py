"""The steps of a run, each from what the one before left on disk."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from tfrec.config import Config
from tfrec.data.deleted import deleted_users
from tfrec.data.log import SPLITS
from tfrec.data.prepared import Prepared
from tfrec.data.run_folder import Run, write_atomically
from tfrec.errors import UserError
from tfrec.export.saved_model import export_funnel
from tfrec.funnel.snapshot import Snapshot
from tfrec.index.build import IndexReport
from tfrec.pipeline.evaluate import evaluate
from tfrec.pipeline.examples import Examples
from tfrec.pipeline.indexing import add_index
from tfrec.pipeline.predict import predictions
from tfrec.pipeline.progress import step
from tfrec.pipeline.report import render_report
from tfrec.pipeline.train import train
from tfrec.pipeline.trained import Trained, assemble


def train_into(run: Run, config: Config, prepared: Path) -> None:
    """Trains on this prepared log, and commits both to the run."""
    models = run.new_part("models", config)
    train(config, Prepared(prepared, config)).save(models)
    run.commit(config, prepared, models)


@dataclass
class LoadedRun:
    """A trained run as a funnel. Without `with_test` it knows nothing of the test rows."""

    run: Run
    with_test: bool = True

    def __post_init__(self) -> None:
        self.config = config = self.run.config()
        with step("Loading the models"):
            self.prepared = Prepared(self.run.part("prepared", config), config)
            self.trained = Trained.load(self.run.part("models", config), config, self.prepared)
            self.funnel = assemble(config, self.prepared, self.trained, with_test=self.with_test)

    @cached_property
    def examples(self) -> Examples:
        return Examples(self.prepared, self.funnel.inputs)

    @cached_property
    def index(self) -> IndexReport | None:
        """The report of the vector index, which is built on first use."""
        return add_index(self.funnel, self.examples) if self.funnel.retriever else None

    @cached_property
    def snapshot(self) -> Snapshot:
        deleted = deleted_users(self.run.path, self.config)
        return Snapshot(self.prepared, self.funnel.inputs, self.config, deleted, with_test=self.with_test)

    def evaluate(self, split: str | None = None) -> dict[str, Any]:
        measured = evaluate(self.funnel, self.examples, self.index, SPLITS.index(split) if split else None)
        measured["curves"] = self.trained.curves
        write_atomically(self.run.path / "metrics.json", json.dumps(measured, indent=1, ensure_ascii=False))
        write_atomically(self.run.path / "report.html", render_report(measured))
        return measured

    def export(self, base: Path | None = None) -> Path:
        with step("Exporting and verifying") as progress:
            if self.index and self.index.curve:
                progress.note = f"{self.index.kind} index, recall {self.index.recall:.3f}"
            base = base or self.run.serving_base(self.config)
            return export_funnel(self.funnel, self.snapshot, self.index, base)

    def predict(self, split: str) -> pl.DataFrame:
        rows = self.prepared.log.rows(SPLITS.index(split))
        if not len(rows):
            raise UserError(f"The run has no {split} rows.")
        with step("Predicting"):
            predicted, source = predictions(self.funnel, self.examples, rows), self.prepared.source(rows)
        # The user's own column of the same name is kept, under another.
        return source.rename({name: f"{name}_given" for name in predicted.columns if name in source}).hstack(predicted)
