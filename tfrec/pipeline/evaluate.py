"""Everything in a run's metrics.json."""

from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tfrec.data.log import SPLITS, TEST, TRAIN, VALID
from tfrec.data.requests import sample_requests
from tfrec.funnel.candidates import PAGE
from tfrec.funnel.funnel import Funnel
from tfrec.index.build import IndexReport
from tfrec.pipeline.evaluate_funnel import FunnelEvaluation
from tfrec.pipeline.evaluate_ranker import evaluate_gates, evaluate_tasks
from tfrec.pipeline.examples import Examples, capped, make_guests
from tfrec.pipeline.predict import raw_logits
from tfrec.pipeline.progress import step

_EXAMPLE_QUERIES, _EXAMPLE_RESULTS = 6, PAGE // 2
# A query that fewer people asked could identify one of them.
_FEWEST_ASKERS = 5
_COVERAGE_ROWS = 50_000


def _coverage(examples: Examples, seed: int) -> dict[str, float]:
    """The share of training rows in which each feature has a value, or each statistic's key an earlier event."""
    schema, prepared = examples.schema, examples.prepared
    shares = {
        f"{group}: {field.name.split('/', 1)[-1]}": field.coverage
        for group, fields in schema.fields.items()
        for field in fields
    }
    rows = capped(examples.log.rows(TRAIN), _COVERAGE_ROWS, seed)
    for per_candidate, readings in ((False, prepared.request_statistics), (True, prepared.candidate_statistics)):
        statistics = schema.statistics_of(per_candidate=per_candidate)
        for statistic, end in zip(
            statistics, np.cumsum([each.width(len(schema.actions)) for each in statistics]), strict=True
        ):
            shares[f"statistic: {statistic.name}"] = float((readings[rows, end - 1] >= 0).mean())
    if schema.has_history:
        shares["history"] = float((examples.history_lengths(rows) > 0).mean())
    return shares


def _examples(funnel: Funnel, examples: Examples, lists: FunnelEvaluation) -> list[dict[str, Any]]:
    """What a guest gets for some of the commonest queries, or for none. Item statistics are left out."""
    log, items = examples.log, funnel.inputs.catalogue.table
    asker = "user" if funnel.schema.fields["user"] else "request"
    askers = log.events.filter(pl.col("query") > 0).group_by("query").agg(askers=pl.col(asker).n_unique())
    common = askers.filter(pl.col("askers") >= _FEWEST_ASKERS).sort("askers", "query", descending=True)["query"]
    queries = log.queries["id"][common.head(_EXAMPLE_QUERIES)].to_list()
    if funnel.schema.has_query and not queries:
        # No logged query is safe to show, so these are the openings of some titles.
        titles = items.filter("listed")["title" if "title" in items else "id"].drop_nulls()
        queries = (
            titles.gather_every(max(len(titles) // _EXAMPLE_QUERIES, 1))
            .str.extract(r"^\W*(\S{1,12}( \S+){0,2})")
            .drop_nulls()
            .to_list()
        )
    queries = [*queries[:_EXAMPLE_QUERIES], ""]
    rows = log.rows(VALID)[-1:].repeat(len(queries))
    state = examples.state(rows)
    make_guests(state)
    if funnel.schema.has_query:
        state["query"] = np.array(queries, object)
    found = lists.retrieve(state)[1]["rows"]
    shown = items.select("id", title=pl.col("title") if "title" in items else pl.lit(None))
    return [
        {"query": query, "results": shown[best[best > 0][:_EXAMPLE_RESULTS]].to_dicts()}
        for query, best in zip(queries, found, strict=True)
    ]


class Evaluation:
    """On `split`: by default the test split, or validation if there is none."""

    def __init__(self, funnel: Funnel, examples: Examples, index: IndexReport | None, split: int | None = None) -> None:
        self.funnel, self.examples, self._index = funnel, examples, index
        log, config = examples.log, funnel.config
        self._split = split if split is not None else TEST if len(log.rows(TEST)) else VALID
        self.rows = capped(log.rows(self._split), config.evaluation.rows, config.seed)
        self.requests = sample_requests(log, self._split, config.evaluation.requests, config.seed)
        self.has_probabilities = bool(funnel.ranker and funnel.schema.labelled)
        has_lists = funnel.retriever and len(self.requests)
        self.lists = FunnelEvaluation(funnel, examples, self.requests) if has_lists else None

    @cached_property
    def _raw_logits(self) -> np.ndarray:
        return raw_logits(self.funnel, self.examples, self.rows)

    @cached_property
    def probabilities(self) -> np.ndarray:
        assert self.funnel.ranker
        return self.funnel.ranker.calibration(self._raw_logits).numpy()

    def metrics(self) -> dict[str, Any]:
        funnel, examples, log = self.funnel, self.examples, self.examples.log
        result: dict[str, Any] = {
            "name": funnel.config.name,
            "split": SPLITS[self._split],
            "data": {
                "rows": {name: int(log.within(number).sum()) for number, name in enumerate(SPLITS)},
                "users": log.users.height - 1,
                "items": int(log.items["listed"].sum()),
                "queries": log.queries.height - 1,
            },
            "coverage": _coverage(examples, funnel.config.seed),
        }
        if funnel.ranker:
            with step("Evaluating the ranker"):
                result["gates"] = evaluate_gates(funnel, examples, self.rows)
                if self.has_probabilities:
                    result["tasks"] = evaluate_tasks(funnel, examples, self.rows, self._raw_logits)
        if funnel.retriever and self._index:
            result |= {"index": asdict(self._index), "word_weight": funnel.retriever.word_weight}
        if self.lists:
            result |= {"funnel": self.lists.run(), "examples": _examples(funnel, examples, self.lists)}
        return result
