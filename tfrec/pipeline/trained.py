"""What training learns, on disk, and the funnel made from it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import tensorflow as tf
import tf_keras as keras

from tfrec.config import Config
from tfrec.data.log import TRAIN
from tfrec.data.neighbours import item_neighbours
from tfrec.data.prepared import Prepared
from tfrec.data.requests import popularity, positive_rows
from tfrec.funnel.catalogue import table_text
from tfrec.funnel.evidence import Evidence
from tfrec.funnel.funnel import Funnel
from tfrec.funnel.inputs import Inputs
from tfrec.funnel.key_terms import KeyTerms
from tfrec.funnel.narrowing import Narrowing
from tfrec.funnel.retriever import Retriever
from tfrec.layers.tokenizer import Vocabulary
from tfrec.layers.vocabulary import extend_vocabulary
from tfrec.models.matcher import Matcher
from tfrec.models.mgdspr import MGDSPR
from tfrec.models.mmoe import MMoE
from tfrec.models.relevance import RelevanceHead
from tfrec.models.shared_bottom import SharedBottom
from tfrec.models.three_tower import ThreeTower
from tfrec.pipeline.repeatable import repeatable

_RANKERS = {"mmoe": MMoE, "shared_bottom": SharedBottom}
_SMALL_NETWORK = [64, 32]


@dataclass
class Trained:
    """`models` has those of `retrieval`, `ranker`, `matcher`, `relevance` and `preranker` that the stages call for."""

    models: dict[str, keras.Model]
    terms: Vocabulary | None
    word_weight: float = 0.0
    curves: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def untrained(cls, config: Config, prepared: Prepared, terms: Vocabulary | None) -> "Trained":
        schema, keep, models = prepared.schema, config.sampling.keep_negatives if config.tasks else 1.0, {}
        if "retrieval" in config.stages:
            models["retrieval"] = MGDSPR(schema, config.retrieval, terms.size if terms else 0, name="retrieval")
        if "ranker" in config.stages:
            models["ranker"] = _RANKERS[config.ranker.model](schema, config.ranker, keep, name="ranker")
        if len(models) == 2:
            models["relevance"] = RelevanceHead(_SMALL_NETWORK, name="relevance")
            if terms and schema.has_query:
                models["matcher"] = Matcher(terms.size, _SMALL_NETWORK, name="matcher")
        if "preranker" in config.stages:
            models["preranker"] = ThreeTower(schema, config.preranker, keep, name="preranker")
        return cls(models, terms)

    def save(self, folder: Path) -> None:
        tf.train.Checkpoint(**self.models).write(str(folder / "weights"))
        if self.terms:
            np.savez(folder / "terms.npz", **vars(self.terms))
        (folder / "training.json").write_text(json.dumps({"word_weight": self.word_weight, "curves": self.curves}))

    @classmethod
    def load(cls, folder: Path, config: Config, prepared: Prepared) -> "Trained":
        terms = Vocabulary(**np.load(folder / "terms.npz")) if prepared.schema.has_text else None
        models = cls.untrained(config, prepared, terms).models
        # Layers take their values as they are built, on first use.
        tf.train.Checkpoint(**models).read(str(folder / "weights")).expect_partial()
        return cls(models, terms, **json.loads((folder / "training.json").read_text()))


def make_inputs(config: Config, prepared: Prepared, terms: Vocabulary | None, *, with_test: bool) -> Inputs:
    """Without `with_test`, items that only test rows know are left out."""
    log, schema = prepared.log, prepared.schema
    items = log.items.filter(with_test | ~pl.col("in_test_only"))
    if terms and items["in_test_only"].any():
        terms = extend_vocabulary(terms, table_text(schema, items.filter("in_test_only")))
    return Inputs(config, schema, prepared.vocabularies, items, terms)


def _key_terms(config: Config, prepared: Prepared, inputs: Inputs) -> KeyTerms | None:
    if not (config.relevance.filter and prepared.schema.has_query):
        return None
    log = prepared.log
    pairs = log.events.select("query", "item")[positive_rows(log, TRAIN)].group_by("query", "item").agg(count=pl.len())
    key_terms = KeyTerms(
        inputs.catalogue, config.relevance, pairs.with_columns(query=log.queries["id"][pairs["query"]])
    )
    return key_terms if key_terms.phrases else None


def add_retrieval(funnel: Funnel, trained: Trained, prepared: Prepared) -> None:
    config, inputs = funnel.config, funnel.inputs
    narrowing = Narrowing(prepared.schema, inputs.catalogue, config.relevance)
    key_terms = _key_terms(config, prepared, inputs)
    funnel.retriever = Retriever(trained.models["retrieval"], inputs, narrowing, key_terms, trained.word_weight)
    if "relevance" in trained.models:
        counts = popularity(prepared.log, TRAIN)[: inputs.catalogue.table.height]
        funnel.evidence = Evidence(funnel.retriever, item_neighbours(prepared.log), counts)


@repeatable()
def assemble(config: Config, prepared: Prepared, trained: Trained, *, with_test: bool) -> Funnel:
    inputs = make_inputs(config, prepared, trained.terms, with_test=with_test)
    funnel = Funnel(config, inputs, **{name: trained.models.get(name) for name in ("ranker", "matcher", "relevance")})
    if "retrieval" in trained.models:
        add_retrieval(funnel, trained, prepared)
    if "preranker" in trained.models:
        funnel.set_preranker(trained.models["preranker"])
    return funnel
