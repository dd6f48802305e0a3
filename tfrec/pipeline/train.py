"""Trains the stages in order. No test row is read."""

import numpy as np
import tf_keras as keras

from tfrec.config import Config
from tfrec.data.log import SPLITS, TRAIN, VALID
from tfrec.data.prepared import Prepared
from tfrec.data.requests import sample_requests
from tfrec.errors import UserError
from tfrec.funnel.catalogue import table_text
from tfrec.funnel.funnel import Funnel
from tfrec.layers.lookup import string_tensor
from tfrec.layers.tokenizer import Vocabulary
from tfrec.layers.vocabulary import learn_vocabulary
from tfrec.pipeline.examples import Examples
from tfrec.pipeline.indexing import add_index
from tfrec.pipeline.progress import step
from tfrec.pipeline.repeatable import repeatable
from tfrec.pipeline.retrieved_lists import Lists, sample_lists
from tfrec.pipeline.train_preranker import train_preranker
from tfrec.pipeline.train_ranker import train_matcher, train_ranker
from tfrec.pipeline.train_relevance import train_relevance
from tfrec.pipeline.train_retrieval import train_retrieval
from tfrec.pipeline.trained import Trained, add_retrieval, make_inputs

_HELD_OUT_PAIRS, _TRAINING_PAIRS = 800_000, 400_000


def learn_terms(prepared: Prepared) -> Vocabulary | None:
    log, schema = prepared.log, prepared.schema
    if not schema.has_text:
        return None
    asked = log.queries["id"][np.unique(log.column("query")[log.rows(TRAIN)])]
    return learn_vocabulary(table_text(schema, log.items.filter(~log.items["in_test_only"])), string_tensor(asked))


def _retrieved_lists(funnel: Funnel, examples: Examples, split: int, title: str, pairs: int) -> list[Lists]:
    """About `pairs` candidates in all: a few requests get long lists, and many get short ones."""
    requests = sample_requests(examples.log, split, funnel.config.ranker.requests, funnel.config.seed)
    if not len(requests):
        raise UserError(f"Ranking after retrieval needs {SPLITS[split]} rows that are positives of the first task.")
    return sample_lists(title, funnel, examples, requests, min(max(pairs // len(requests), 16), 128))


def held_out_lists(funnel: Funnel, examples: Examples) -> list[Lists]:
    return _retrieved_lists(funnel, examples, VALID, "Retrieving for held-out requests", _HELD_OUT_PAIRS)


@repeatable()
def train(config: Config, prepared: Prepared) -> Trained:
    keras.utils.set_random_seed(config.seed)
    with step("Encoding features"):
        trained = Trained.untrained(config, prepared, learn_terms(prepared))
        inputs = make_inputs(config, prepared, trained.terms, with_test=False)
        examples = Examples(prepared, inputs)
    funnel, models, curves = Funnel(config, inputs), trained.models, trained.curves
    if "retrieval" in models:
        curves["retrieval"], trained.word_weight = train_retrieval(config, models["retrieval"], inputs, examples)
    lists, held_out = [], []
    if "relevance" in models:
        add_retrieval(funnel, trained, prepared)
        add_index(funnel, examples)
        held_out = held_out_lists(funnel, examples)
        if "matcher" in models or not prepared.schema.labelled:
            lists = _retrieved_lists(funnel, examples, TRAIN, "Retrieving negatives", _TRAINING_PAIRS)
    if "ranker" in models:
        curves["ranker"] = train_ranker(funnel, models["ranker"], examples, lists, held_out)
    if "matcher" in models:
        curves["matcher"] = train_matcher(funnel, models["matcher"], lists, held_out)
    if "relevance" in models:
        funnel.ranker, funnel.matcher = models["ranker"], models.get("matcher")
        curves["relevance"], teacher = train_relevance(funnel, models["relevance"], held_out)
    if "preranker" in models:
        curves["preranker"] = train_preranker(funnel, models["preranker"], examples, held_out, teacher)
    return trained
