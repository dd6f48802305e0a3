"""A small schema, tiny models of it, and random batches in the form that they take."""

import numpy as np

from tfrec.config.stages import Preranker, Ranker, Retrieval
from tfrec.features.fields import Field
from tfrec.features.schema import Schema, TaskSchema
from tfrec.models.matcher import Matcher
from tfrec.models.mgdspr import MGDSPR
from tfrec.models.mmoe import MMoE
from tfrec.models.relevance import RelevanceHead
from tfrec.models.shared_bottom import SharedBottom
from tfrec.models.three_tower import ThreeTower

from ..layers.reference import first, normal

TERMS, VALUES = 30, 40
ATTRIBUTES = ("id", "category", "top_category", "brand", "shop")


def category(name):
    return Field(name=name, column=name, type="category", at_least=[VALUES] * 100)


def number(name):
    return Field(name=name, column=name, type="number")


SCHEMA = Schema(
    fields={
        "user": [category("id"), category("gender"), number("age")],
        "item": [*map(category, ATTRIBUTES), number("price")],
        "scene": [category("device")],
        "candidate": [],
    },
    tasks=[
        TaskSchema(name="click", prior=0.3),
        TaskSchema(name="buy", parent=0, weight=2.5, prior=0.1),
        TaskSchema(name="like", weight=0.5, prior=0.02),
    ],
    labelled=True,
    has_time=True,
    has_query=True,
    has_position=True,
    text_columns=["title"],
)
WINDOWS = {"anchor": "request", "realtime_minutes": 60, "short_term_days": 10, "long_term_days": 30}
RANKER = {"embedding_dim": 2, "bins": 4, "cross_rank": 2, "experts": 3, "expert": [8, 6], "tower": [5]}


def schema_with(fields=(), **changes):
    return SCHEMA.model_copy(update={"fields": SCHEMA.fields | dict(fields)} | changes)


def mgdspr(schema=SCHEMA, **settings):
    return MGDSPR(schema, Retrieval(**{"dim": 8, "width": 4, "heads": 2, "windows": WINDOWS} | settings), TERMS)


def ranker(kind=MMoE, schema=SCHEMA, keep_negatives=1.0, **settings):
    return kind(schema, Ranker(**RANKER | settings), keep_negatives)


def three_tower(keep_negatives=1.0, **settings):
    return ThreeTower(SCHEMA, Preranker(**{"embedding_dim": 2, "tower": [6], "width": 4} | settings), keep_negatives)


def _features(schema, group, *shape):
    rng = np.random.default_rng(len(group))
    return {
        f"{group}_codes": rng.integers(2, 2 + VALUES, (*shape, len(schema.discrete(group))), np.int32),
        f"{group}_numbers": normal(*shape, len(schema.numeric(group))),
    }


def _request(schema, lengths):
    rng, real = np.random.default_rng(0), first(lengths)
    actions = (rng.random((*real.shape, len(schema.tasks))) < [1, 0.5, 0.3][: len(schema.tasks)]) & real[..., None]
    history = {"history_real": real, "history_actions": actions.astype(np.float32)}
    return _features(schema, "user", len(lengths)) | _features(schema, "scene", len(lengths)) | history


def retrieval_batch(schema=SCHEMA):
    """A user with all three windows, one with only a short-term one, and one with no history and no query."""
    words = np.int32([[2, 3, 0], [4, 5, 6], [7, 0, 0], [0, 0, 0], [8, 2, 9], [10, 11, 0]])
    inputs = _request(schema, [7, 2, 0]) | _features(schema, "item", len(words))
    inputs |= {
        "item_words": words,
        "item_terms": words[words > 0],
        "item_term_owners": np.nonzero(words)[0].astype(np.int32),
        "query_words": np.int32([[2, 12, 3], [7, 0, 0], [0, 0, 0]]),
        "query_terms": np.int32([[12, 3, 2], [7, 0, 0], [0, 0, 0]]),
        "query_characters": np.int32([[5, 6, 7], [8, 0, 0], [0, 0, 0]]),
        "query_pairs": np.int32([[9, 4], [0, 0], [0, 0]]),
        "past_query_words": np.int32([[[4, 5], [13, 0]], [[0, 0], [6, 0]], [[0, 0], [0, 0]]]),
        "history_index": np.int32([[1, 5, 2, 4, 0, 3, 1], [4, 2, 0, 0, 0, 0, 0], [0] * 7]),
        "history_ages": np.float32([[0.01, 0.02, 1, 5, 12, 20, 45], [2, 3, 0, 0, 0, 0, 0], [0] * 7]),
        "log_q": -np.float32([0.1, 2, 1, 0.5]),
        "ignored": np.zeros((0, 2), np.int32),
    }
    return inputs, np.int32([0, 2, 0])


def ranking_batch(schema=SCHEMA, requests=3, candidates=4):
    """Inputs for the rankers, the pre-ranker and the relevance head, and labels."""
    rng, shape = np.random.default_rng(0), (requests, candidates)
    inputs = _request(schema, np.resize([3, 0, 1], requests))
    inputs |= _features(schema, "item", *shape) | _features(schema, "candidate", *shape)
    inputs |= {f"{name}_signals": normal(*shape, 3, seed=len(name)) for name in ("pair", "cross", "retrieval")}
    inputs |= {
        "history_codes": _features(schema, "item", requests, 3)["item_codes"][..., ::-1]
        * inputs["history_real"][..., None],
        "request_signals": normal(requests, 2),
        "signals": normal(*shape, 5),
        "rising_signals": normal(*shape, 2, seed=2),
        "query_words": rng.integers(1, TERMS, (requests, 3), np.int32),
        "query_shares": np.full((requests, 3), 1 / 3, np.float32),
        "item_words": rng.integers(0, TERMS, (*shape, 6), np.int32),
        "prior": normal(*shape),
        "log_weight": np.abs(normal(*shape, seed=1)),
    }
    return inputs, (rng.random((*shape, len(schema.tasks))) < 0.5).astype(np.float32)


def _relevance_batch():
    inputs, labels = ranking_batch()
    return inputs, labels[..., 0]


# Each makes a model, its inputs and its targets.
MODELS = {
    "mgdspr": lambda: (mgdspr(), *retrieval_batch()),
    "mmoe": lambda: (ranker(MMoE, keep_negatives=0.2), *ranking_batch()),
    "shared_bottom": lambda: (ranker(SharedBottom), *ranking_batch()),
    "three_tower": lambda: (three_tower(0.5), *ranking_batch()),
    "matcher": lambda: (Matcher(TERMS, [4]), *_relevance_batch()),
    "relevance": lambda: (RelevanceHead([4]), *_relevance_batch()),
}
