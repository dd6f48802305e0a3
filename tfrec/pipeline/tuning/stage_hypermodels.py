"""The three stages' search spaces and trials."""

from typing import Any

from tfrec.data.log import VALID
from tfrec.data.requests import positive_rows
from tfrec.errors import UserError
from tfrec.models.ranker import HISTORY_LENGTH
from tfrec.pipeline.fitting import Fitter
from tfrec.pipeline.train_preranker import distil_preranker, preranker_jobs
from tfrec.pipeline.train_ranker import adapt_ranker, calibrate_ranker, plan_ranker
from tfrec.pipeline.train_retrieval import train_retrieval
from tfrec.pipeline.tuning.hypermodel import StageHyperModel
from tfrec.pipeline.tuning.space import Options
from tfrec.pipeline.workbench import Workbench


def _rates_around(settings: Any) -> dict[str, Options]:
    """What suits Adam does not suit Adagrad, so these follow the config."""
    rates = {name: getattr(settings, name) for name in ("learning_rate", "table_learning_rate")}
    return {name: (rate / 4, rate * 4) for name, rate in rates.items()}


class RetrievalHyperModel(StageHyperModel):
    """MGDSPR, scored by a blend of NDCG and recall at 100 over the whole catalogue, without word matching."""

    stage = "retrieval"
    untunable = ("preset", "candidates", "index", "index_recall", "word_weight")

    def default_space(self) -> dict[str, Options]:
        settings = self.data.config.retrieval
        space: dict[str, Options] = {
            **_rates_around(settings),
            "temperature": (settings.temperature / 2, settings.temperature * 2),
            "dim": [64, 128, 256],
            "dropout": (0.0, 0.4),
            "hard_negatives": [0, 4, 16],
            "min_count": [1, 3, 10],
        }
        has_pseudo_queries = self.data.schema.has_query and self.data.schema.text_columns
        return space | ({"pseudo_queries": [0.0, 1.0, 2.0]} if has_pseudo_queries else {})

    def train(self, bench: Workbench) -> None:
        if not len(positive_rows(bench.prepared.log, VALID)):
            raise UserError("Tuning retrieval needs validation rows that are positives of the first task.")
        windows = bench.trained.models[self.stage].settings.windows
        bench.funnel.inputs.history_length = max(windows.length, HISTORY_LENGTH)
        train_retrieval(bench)


class RankerHyperModel(StageHyperModel):
    """Scored by the share of log loss saved on shown rows. Without tasks, by minus the loss on retrieved lists."""

    stage = "ranker"
    untunable = ("requests",)

    def default_space(self) -> dict[str, Options]:
        settings = self.data.config.ranker
        space: dict[str, Options] = {
            **_rates_around(settings),
            "weight_decay": (0.03, 1.0),
            "embedding_l2": (1e-5, 1e-2),
            "embedding_dim": [4, 8, 16],
            "min_count": [3, 10, 30],
            "dropout": (0.0, 0.3),
            "cross_rank": [0, 32],
            "expert": [[64, 32], [128, 64], [256, 128]],
        }
        return space | ({"experts": [2, 4, 8]} if settings.model == "mmoe" else {})

    def upstream_stages(self) -> list[str]:
        return [] if self.data.schema.labelled else ["retrieval"]

    def train(self, bench: Workbench) -> None:
        if not self.data.schema.labelled:
            bench.retrieved, bench.held_out = self.upstream.retrieved, self.upstream.held_out
        # Calibration is left to `finish`: it costs a graph and a pass, and leaves the score as it is.
        adapt_ranker(bench)
        plan_ranker(bench)()

    def finish(self, model: Any) -> None:
        if self.data.schema.labelled:
            calibrate_ranker(self._bench(model, Fitter()))


class PrerankerHyperModel(StageHyperModel):
    """Scored by minus its distillation loss. That ignores the cost of serving, so the default sizes stay small."""

    stage = "preranker"
    untunable = ("keep",)

    def default_space(self) -> dict[str, Options]:
        return _rates_around(self.data.config.preranker) | {
            "weight_decay": (0.0, 0.3),
            "embedding_dim": [4, 8, 16],
            "min_count": [3, 10, 30],
            "tower": [[32], [64], [128, 64]],
            "width": [16, 32, 48],
        }

    def upstream_stages(self) -> list[str]:
        return ["retrieval", "ranker"]

    def train(self, bench: Workbench) -> None:
        for job in preranker_jobs(bench):
            job()
        distil_preranker(bench)
