"""A trained run, and the steps that follow training."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from tfrec.data.deleted import deleted_users
from tfrec.data.log import SPLITS
from tfrec.data.prepared import Prepared
from tfrec.data.run_folder import Run, write_atomically
from tfrec.errors import UserError
from tfrec.export.saved_model import export_funnel
from tfrec.funnel.funnel import Funnel
from tfrec.funnel.inputs import Inputs
from tfrec.funnel.snapshot import Snapshot
from tfrec.index.build import IndexReport
from tfrec.pipeline.evaluate import Evaluation
from tfrec.pipeline.examples import Examples
from tfrec.pipeline.gate import RECORD_FILE, admit
from tfrec.pipeline.indexing import add_index
from tfrec.pipeline.predict import predictions
from tfrec.pipeline.progress import step
from tfrec.pipeline.report import render_report
from tfrec.pipeline.trained import Trained, assemble, has_newest, make_inputs
from tfrec.pipeline.workbench import Workbench


class LoadedRun:
    """Loads each part on first use. Without `with_test` it knows nothing of the test rows.

    Given the `bench` on which the run was just trained, it loads less.
    """

    def __init__(self, run: Run, with_test: bool = True, bench: Workbench | None = None) -> None:
        self.run, self.with_test, self.config = run, with_test, run.config()
        self.prepared = Prepared(run.part("prepared", self.config), self.config)
        self._models = run.part("models", self.config)
        if bench:
            self.trained = bench.trained
        if bench and not self.prepared.log.items["in_test_only"].any():
            self.inputs, self.funnel, self.examples = bench.funnel.inputs, bench.funnel, bench.examples
            if bench.index:
                self.index = bench.index

    @cached_property
    def trained(self) -> Trained:
        return Trained.load(self._models, self.config, self.prepared)

    @cached_property
    def inputs(self) -> Inputs:
        with step("Encoding features"):
            return make_inputs(self.config, self.prepared, self.trained.terms, with_test=self.with_test)

    @cached_property
    def funnel(self) -> Funnel:
        """The models that have not been fitted on any held-out row."""
        return assemble(self.config, self.prepared, self.trained, self.inputs)

    @cached_property
    def examples(self) -> Examples:
        return Examples(self.prepared, self.inputs)

    @cached_property
    def index(self) -> IndexReport | None:
        return add_index(self.funnel, self.examples)

    @cached_property
    def published(self) -> tuple[Funnel, IndexReport | None]:
        """What an export holds: where there are any, the models that were also fitted on the newest rows."""
        newest = self.prepared.newest()
        if not (newest and self.with_test and has_newest(self._models)):
            return self.funnel, self.index
        trained = Trained.load(self._models, self.config, self.prepared, newest=True)
        funnel = assemble(self.config, newest, trained, self.inputs)
        return funnel, add_index(funnel, self.examples)

    @cached_property
    def snapshot(self) -> Snapshot:
        deleted = deleted_users(self.run.path, self.config)
        return Snapshot(self.prepared, self.inputs, self.config, deleted, with_test=self.with_test)

    @cached_property
    def evaluation(self) -> Evaluation:
        return Evaluation(self.funnel, self.examples, self.index)

    def evaluate(self, split: str | None = None) -> dict[str, Any]:
        chosen = Evaluation(self.funnel, self.examples, self.index, SPLITS.index(split)) if split else self.evaluation
        measured = chosen.metrics() | {"curves": self.trained.curves}
        write_atomically(self.run.path / "metrics.json", json.dumps(measured, indent=1, ensure_ascii=False))
        write_atomically(self.run.path / "report.html", render_report(measured))
        return measured

    def export(self, base: Path | None = None, *, force: bool = False) -> Path:
        """Raises `HeldBack` if the version in service does better, unless forced."""
        base, extras = base or self.run.serving_base(self.config), {}
        if self.with_test:
            record = admit(base, self._models.name, lambda: self.evaluation, force=force)
            extras[RECORD_FILE] = record.model_dump_json()
        funnel, index = self.published
        with step("Exporting and verifying") as progress:
            if index and index.curve:
                progress.note = f"{index.kind} index, recall {index.recall:.3f}"
            return export_funnel(funnel, self.snapshot, index, base, extras)

    def predict(self, split: str) -> pl.DataFrame:
        rows = self.prepared.log.rows(SPLITS.index(split))
        if not len(rows):
            raise UserError(f"The run has no {split} rows.")
        funnel = self.funnel
        with step("Predicting"):
            predicted, source = predictions(funnel, self.examples, rows), self.prepared.source(rows)
        # The user's own column of the same name is kept, under another.
        return source.rename({name: f"{name}_given" for name in predicted.columns if name in source}).hstack(predicted)
