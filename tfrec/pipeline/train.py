"""Trains the stages in order."""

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
from tfrec.pipeline.train_preranker import distil_preranker, train_preranker
from tfrec.pipeline.train_ranker import train_matcher, train_ranker
from tfrec.pipeline.train_relevance import train_relevance
from tfrec.pipeline.train_retrieval import choose_word_weight, train_retrieval
from tfrec.pipeline.trained import Terms, Trained, add_retrieval, make_inputs
from tfrec.pipeline.workbench import Workbench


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


def _ranker_stage(bench: Workbench, fitted: bool) -> None:
    models, funnel = bench.trained.models, bench.funnel
    train_ranker(bench, fitted=fitted)
    funnel.ranker = models["ranker"]
    if "matcher" in models:
        train_matcher(bench)
        funnel.matcher = models["matcher"]
    if "relevance" in models:
        train_relevance(bench)
        funnel.relevance = models["relevance"]


def _preranker_stage(bench: Workbench, fitted: bool) -> None:
    if not fitted:
        train_preranker(bench)
    distil_preranker(bench)
    bench.funnel.set_preranker(bench.trained.models["preranker"])


STAGES = {"retrieval": _retrieval_stage, "ranker": _ranker_stage, "preranker": _preranker_stage}


@repeatable()
def train(bench: Workbench, stages: Collection[str] = tuple(STAGES), fitted: Collection[str] = ()) -> None:
    """Those of `stages` that the config has. A stage that the user has `fitted` only gets what follows its `fit`."""
    for name, stage in STAGES.items():
        if name in stages and name in bench.trained.models:
            stage(bench, name in fitted)


@repeatable()
def fit_newest(bench: Workbench) -> list[str]:
    """One more pass for the models that learn from single rows, whose names it returns. The others follow these."""
    if "retrieval" in bench.trained.models and len(positive_rows(bench.prepared.log, TRAIN)):
        train_retrieval(bench)
    if "ranker" in bench.trained.models and bench.prepared.schema.labelled:
        train_ranker(bench, fitted=False)
    return [name for name, model in bench.trained.models.items() if model.built]
