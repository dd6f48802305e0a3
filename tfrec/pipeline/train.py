"""Trains the stages, each after those that it learns from."""

import gc
from collections.abc import Collection

import numpy as np
import tf_keras as keras

from tfrec.config import Config
from tfrec.data.log import TRAIN
from tfrec.data.prepared import Prepared
from tfrec.data.requests import positive_rows
from tfrec.funnel.catalogue import table_text
from tfrec.funnel.funnel import Funnel
from tfrec.funnel.inputs import Inputs
from tfrec.layers.lookup import fingerprint, string_tensor
from tfrec.layers.vocabulary import extend_vocabulary, learn_vocabulary
from tfrec.pipeline.examples import Examples
from tfrec.pipeline.fitting import Fitter
from tfrec.pipeline.indexing import add_index
from tfrec.pipeline.progress import step
from tfrec.pipeline.repeatable import repeatable
from tfrec.pipeline.train_preranker import distil_preranker, preranker_jobs
from tfrec.pipeline.train_ranker import ranker_jobs, train_matcher
from tfrec.pipeline.train_relevance import train_relevance
from tfrec.pipeline.train_retrieval import choose_word_weight, train_retrieval
from tfrec.pipeline.trained import Terms, Trained, add_retrieval, make_inputs
from tfrec.pipeline.workbench import Workbench

_STAGES = ("retrieval", "ranker", "preranker")


def learn_terms(prepared: Prepared, earlier: Terms | None = None) -> Terms | None:
    """From the catalogue and the training queries. Terms of an `earlier` run keep their ids."""
    log, schema = prepared.log, prepared.schema
    if not schema.has_text:
        return None
    texts = table_text(schema, log.items.filter(~log.items["in_test_only"]))
    asked = string_tensor(log.queries["id"][np.unique(log.column("query")[log.rows(TRAIN)])])
    vocabulary = extend_vocabulary(earlier.covering(texts), asked) if earlier else learn_vocabulary(texts, asked)
    return Terms(vocabulary, np.unique(fingerprint(texts)))


def set_up(
    config: Config, prepared: Prepared, fitter: Fitter, trained: Trained | None = None, inputs: Inputs | None = None
) -> Workbench:
    """With new models, unless `trained` ones are given."""
    keras.utils.set_random_seed(config.seed)
    with step("Encoding features"):
        trained = trained or Trained.untrained(config, prepared, learn_terms(prepared))
        inputs = inputs or make_inputs(config, prepared, trained.terms, with_test=False)
        return Workbench(config, prepared, trained, Funnel(config, inputs), Examples(prepared, inputs), fitter)


def _retrieval_stage(bench: Workbench, fitted: bool) -> None:
    if not fitted:
        train_retrieval(bench)
    # Each of these steps holds its own item vectors, in graphs that only a collection frees.
    gc.collect()
    choose_word_weight(bench)
    gc.collect()
    add_retrieval(bench.funnel, bench.trained, bench.prepared)
    if "relevance" in bench.trained.models:
        bench.index = add_index(bench.funnel, bench.examples)


@repeatable()
def train(bench: Workbench, stages: Collection[str] = _STAGES, fitted: Collection[str] = ()) -> None:
    """Those of `stages` that the config has. A stage that the user has `fitted` only gets what follows its `fit`.

    Models that learn from shown rows need no retrieval, and train beside it.
    """
    models, funnel, labelled = bench.trained.models, bench.funnel, bench.prepared.schema.labelled
    retrieves, ranks, preranks = (name in stages and name in models for name in _STAGES)
    on_shown_rows = ranker_jobs(bench, fitted="ranker" in fitted) if ranks and labelled else []
    on_shown_rows += preranker_jobs(bench) if preranks and "preranker" not in fitted else []
    with bench.beside(on_shown_rows):
        if retrieves:
            _retrieval_stage(bench, "retrieval" in fitted)
        with bench.beside(ranker_jobs(bench, fitted="ranker" in fitted) if ranks and not labelled else []):
            if ranks and "matcher" in models:
                train_matcher(bench)
    if ranks:
        funnel.ranker, funnel.matcher = models["ranker"], models.get("matcher")
        if "relevance" in models:
            train_relevance(bench)
            funnel.relevance = models["relevance"]
    if preranks:
        distil_preranker(bench)
        funnel.set_preranker(models["preranker"])


@repeatable()
def fit_newest(bench: Workbench) -> list[str]:
    """One more pass for the models that learn from single rows, whose names it returns. The others follow these."""
    models = bench.trained.models
    with bench.beside(ranker_jobs(bench) if "ranker" in models and bench.prepared.schema.labelled else []):
        if "retrieval" in models and len(positive_rows(bench.prepared.log, TRAIN)):
            train_retrieval(bench)
    return [name for name, model in models.items() if model.built]
