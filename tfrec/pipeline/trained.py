"""What training learns, on disk, and the funnel made from it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.config import Config
from tfrec.data.log import LEARNED, TRAIN
from tfrec.data.neighbours import item_neighbours
from tfrec.data.prepared import Prepared
from tfrec.data.requests import popularity, positive_rows
from tfrec.data.timeline import find
from tfrec.funnel.catalogue import table_text
from tfrec.funnel.evidence import Evidence
from tfrec.funnel.funnel import Funnel
from tfrec.funnel.inputs import Inputs
from tfrec.funnel.key_terms import KeyTerms
from tfrec.funnel.narrowing import Narrowing
from tfrec.funnel.retriever import Retriever
from tfrec.layers.lookup import fingerprint
from tfrec.layers.tokenizer import Vocabulary
from tfrec.layers.vocabulary import extend_vocabulary
from tfrec.models.matcher import Matcher
from tfrec.models.mgdspr import MGDSPR
from tfrec.models.mmoe import MMoE
from tfrec.models.relevance import RelevanceHead
from tfrec.models.shared_bottom import SharedBottom
from tfrec.models.three_tower import ThreeTower
from tfrec.pipeline.repeatable import repeatable

_NEWEST = "newest"
_RANKERS = {"mmoe": MMoE, "shared_bottom": SharedBottom}
_SMALL_NETWORK = [64, 32]


@dataclass(frozen=True)
class Terms:
    """The vocabulary, and the fingerprints of the items' texts that it was made from."""

    vocabulary: Vocabulary
    texts: np.ndarray

    def covering(self, texts: tf.Tensor) -> Vocabulary:
        """With the terms of any of these texts that are new."""
        new = ~find(self.texts, fingerprint(texts).numpy())[1]
        return extend_vocabulary(self.vocabulary, tf.boolean_mask(texts, new)) if new.any() else self.vocabulary


@dataclass
class Trained:
    """`models` has those of `retrieval`, `ranker`, `matcher`, `relevance` and `preranker` that the stages call for."""

    models: dict[str, Any]
    terms: Terms | None
    word_weight: float = 0.0
    curves: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def untrained(cls, config: Config, prepared: Prepared, terms: Terms | None) -> "Trained":
        schema, keep, models = prepared.schema, config.sampling.keep_negatives if config.tasks else 1.0, {}
        if "retrieval" in config.stages:
            models["retrieval"] = MGDSPR(
                schema, config.retrieval, terms.vocabulary.size if terms else 0, name="retrieval"
            )
        if "ranker" in config.stages:
            models["ranker"] = _RANKERS[config.ranker.model](schema, config.ranker, keep, name="ranker")
        if len(models) == 2:
            models["relevance"] = RelevanceHead(_SMALL_NETWORK, name="relevance")
            if terms and schema.has_query:
                models["matcher"] = Matcher(terms.vocabulary.size, _SMALL_NETWORK, name="matcher")
        if "preranker" in config.stages:
            models["preranker"] = ThreeTower(schema, config.preranker, keep, name="preranker")
        return cls(models, terms)

    def save(self, folder: Path) -> None:
        for name, model in self.models.items():
            tf.train.Checkpoint(model=model).write(str(folder / name))
        if self.terms:
            np.savez(folder / "terms.npz", texts=self.terms.texts, **vars(self.terms.vocabulary))
        (folder / "training.json").write_text(json.dumps({"word_weight": self.word_weight, "curves": self.curves}))

    def save_newest(self, folder: Path, names: list[str]) -> None:
        """Adds these models as they are after their fit on the newest rows."""
        for name in names:
            tf.train.Checkpoint(model=self.models[name]).write(str(folder / _NEWEST / name))

    @classmethod
    def load(cls, folder: Path, config: Config, prepared: Prepared, *, newest: bool = False) -> "Trained":
        terms = read_terms(folder)
        models = cls.untrained(config, prepared, terms).models
        for name, model in models.items():
            # Layers take their values as they are built, on first use.
            tf.train.Checkpoint(model=model).read(str(weights_file(folder, name, newest=newest))).expect_partial()
        return cls(models, terms, **read_training(folder))


def read_terms(folder: Path) -> Terms | None:
    if not (folder / "terms.npz").exists():
        return None
    stored = dict(np.load(folder / "terms.npz"))
    return Terms(texts=stored.pop("texts"), vocabulary=Vocabulary(**stored))


def read_training(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "training.json").read_text())


def has_newest(folder: Path) -> bool:
    return (folder / _NEWEST).exists()


def weights_file(folder: Path, name: str, *, newest: bool) -> Path:
    return folder / _NEWEST / name if newest and (folder / _NEWEST / f"{name}.index").exists() else folder / name


def make_inputs(config: Config, prepared: Prepared, terms: Terms | None, *, with_test: bool) -> Inputs:
    """Without `with_test`, items that only test rows know are left out."""
    items, schema = prepared.log.items.filter(with_test | ~pl.col("in_test_only")), prepared.schema
    vocabulary = terms.covering(table_text(schema, items)) if terms else None
    return Inputs(config, schema, prepared.vocabularies, items, vocabulary)


def _key_terms(config: Config, prepared: Prepared, inputs: Inputs) -> KeyTerms | None:
    if not (config.relevance.filter and prepared.schema.has_query):
        return None
    log = prepared.log
    pairs = (
        log.events.select("query", "item")[positive_rows(log, LEARNED)].group_by("query", "item").agg(count=pl.len())
    )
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
def assemble(config: Config, prepared: Prepared, trained: Trained, inputs: Inputs) -> Funnel:
    funnel = Funnel(config, inputs, **{name: trained.models.get(name) for name in ("ranker", "matcher", "relevance")})
    if "retrieval" in trained.models:
        add_retrieval(funnel, trained, prepared)
    if "preranker" in trained.models:
        funnel.set_preranker(trained.models["preranker"])
    return funnel
