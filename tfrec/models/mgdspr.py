"""MGDSPR, the retrieval model (Li et al., KDD 2021, arXiv 2106.09297)."""

from typing import Any

import tensorflow as tf

from tfrec.config.stages import Retrieval
from tfrec.features.schema import Schema
from tfrec.layers.attention import SelfAttention
from tfrec.layers.base import Layer, Tensors
from tfrec.layers.behaviour import LongTermBranch, SequenceBranch, split_windows
from tfrec.layers.dense import Dense
from tfrec.layers.embedding import FieldEmbedding, row_means
from tfrec.layers.feature_block import FeatureBlock
from tfrec.layers.item_tower import ItemTower, PaperItemTower
from tfrec.layers.pooled_history import PooledHistory
from tfrec.layers.query_unit import QueryUnit
from tfrec.layers.randomness import dropped
from tfrec.layers.sampled_softmax import Candidates, SampledSoftmax
from tfrec.layers.tensors import as_float, flatten_nonzero, gather_each, unflatten
from tfrec.layers.term_embedding import TermEmbedding
from tfrec.models.base import Model

_ATTRIBUTES = ("id", "category", "brand", "shop", "top_category")
_PROFILE_DIM, _PROFILE_MIN_COUNT, _PROFILE_BINS = 8, 10, 8


class Behaviour(Layer):
    """`[H_real; H_short; H_long]` from `Q_mgs` and the history, which indexes the `past` items' codes and vectors."""

    def __init__(self, schema: Schema, settings: Retrieval, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.schema, self.settings = schema, settings = (
            Schema.model_validate(schema),
            Retrieval.model_validate(settings),
        )
        width, zero_vector = settings.width, settings.zero_vector
        self._slots = schema.item_slots(*_ATTRIBUTES)
        fields = {field.name: field for field in schema.fields["item"]}
        self.attributes = FieldEmbedding(
            [fields[name] for name in self._slots], width, settings.min_count, most_values=settings.most_values
        )
        self.join = Dense(width)
        self.sequences = {
            name: SequenceBranch(width, settings.heads, name == "realtime", zero_vector, settings.dropout)
            for name in settings.branches
            if name != "long_term"
        }
        has_long_term = "long_term" in settings.branches
        self.long_term = LongTermBranch(width, settings.long_term_form, zero_vector) if has_long_term else None

    def call(self, queries: tf.Tensor, inputs: Tensors, past: Tensors) -> list[tf.Tensor]:
        attributes = self.attributes(tf.gather(past["codes"], list(self._slots.values()), axis=1))
        joined = tf.reshape(attributes, [-1, len(self._slots) * self.settings.width])
        items = self.join(tf.concat([joined, past["vectors"]], axis=1) if self.settings.simple_paths else joined)
        windows = split_windows(inputs["history_ages"], inputs["history_real"], self.settings.windows)
        states = []
        for name, branch in self.sequences.items():
            columns, real = windows[name]
            states.append(branch(queries, tf.gather(items, gather_each(past["index"], columns)), real))
        if self.long_term:
            columns, real = windows["long_term"]
            actions = (gather_each(inputs["history_actions"], columns) > 0) & real[..., None]
            pooled = tf.split(attributes, [-1, 1], axis=1)[0] if "top_category" in self._slots else attributes
            states.append(self.long_term(queries, tf.gather(pooled, gather_each(past["index"], columns)), actions))
        return states


class MGDSPR(Model):
    """Two towers whose inner product is the score.

        user vector = self-attention over [CLS; Q_mgs; H_real; H_short; H_long], read at CLS

    With `simple_paths`, the query's terms and the pooled history also reach the user vector directly, and the rest
    starts at zero: training begins from a working keyword and item-similarity search. Parts that the log cannot fill
    are not built. `terms` is the size of the text vocabulary.
    """

    steps_per_call = 1

    def __init__(self, schema: Schema, settings: Retrieval, terms: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.schema, self.settings = schema, settings = (
            Schema.model_validate(schema),
            Retrieval.model_validate(settings),
        )
        self.terms = terms
        dim, width, simple = settings.dim, settings.width, settings.simple_paths
        self.text = TermEmbedding(terms, dim, settings.term_scale) if schema.has_text else None
        tower = PaperItemTower if settings.item_tower == "paper" else ItemTower
        self.item_tower = tower(schema.fields["item"], dim, settings.min_count, schema.has_text, settings.most_values)

        # A history says more than an ID, and does not memorise.
        self._skipped_id = int(schema.has_history)
        self.profile = [
            FeatureBlock(group, fields, _PROFILE_DIM, _PROFILE_MIN_COUNT, _PROFILE_BINS)
            for group, fields in (
                ("user", schema.fields["user"][self._skipped_id :]),
                ("scene", schema.fields["scene"]),
            )
            if fields
        ]
        self.profile_to_width = Dense(width) if self.profile else None
        self.cls = self.add_weight("cls", (1, width), initializer="random_normal")
        granularities: list[str] = [name for name in settings.granularities if name != "history" or schema.has_history]
        asks = schema.has_query and granularities not in ([], ["mix"])
        self.query_unit = QueryUnit(width, settings.heads, granularities) if asks else None
        self.word_to_width = Dense(width) if asks and width != dim else None
        self.behaviour = Behaviour(schema, settings) if schema.has_history and settings.branches else None
        self.fusion = SelfAttention(width, settings.heads, first_only=True)
        self.to_vector = Dense(dim, initializer="zeros" if simple and schema.has_text else "glorot_uniform")
        pooled = simple and schema.has_history
        length, actions = settings.windows.length, len(schema.tasks)
        self.pooled_history = PooledHistory(dim, length, actions, settings.zero_vector) if pooled else None
        self._dropout = settings.dropout if simple else 0.0
        self.softmax = SampledSoftmax(settings.temperature, settings.hard_negatives)

    def adapt(self, sample: Tensors) -> None:
        """Fits the bins of numeric features."""
        for layer in (self.item_tower, *self.profile):
            layer.adapt(sample)

    @property
    def score_scale(self) -> float:
        """About how far scores range: 1 for cosines, otherwise what a well-separated softmax needs."""
        return 1.0 if self.settings.cosine else 15 * self.settings.temperature

    def _finish(self, vectors: tf.Tensor) -> tf.Tensor:
        return tf.math.l2_normalize(vectors, axis=1, epsilon=1e-6) if self.settings.cosine else vectors

    def item_vectors(self, items: Tensors) -> tf.Tensor:
        """[M, dim] from flat `item_codes`, `item_numbers`, `item_words`, `item_terms` and `item_term_owners`."""
        text = None
        if self.text and self.settings.item_tower == "paper":
            text = self.text.mean(items["item_words"])
        elif self.text:
            text = self.text.direction(items["item_terms"], items["item_term_owners"], tf.shape(items["item_codes"])[0])
        return self._finish(self.item_tower(items, text))

    def query_direction(self, inputs: Tensors) -> tf.Tensor:
        batch = tf.shape(inputs["user_codes"])[0]
        if self.text is None or not self.schema.has_query:
            return tf.zeros([batch, self.settings.dim])
        return self.text.direction(*flatten_nonzero(inputs["query_terms"]), batch)

    def _query_rows(self, inputs: Tensors) -> tf.Tensor:
        assert self.text and self.query_unit

        words = inputs["query_words"]
        past = inputs["past_query_words"] if "history" in self.query_unit.granularities else words[:, None][:, :0]
        # Words repeat, so each is embedded once.
        distinct, places = tf.unique(tf.concat([tf.reshape(words, [-1]), tf.reshape(past, [-1])], 0))
        own, earlier = tf.split(places, [tf.size(words), -1])
        vectors = self.word_to_width(self.text(distinct)) if self.word_to_width else self.text(distinct)
        query = {"words": unflatten(tf.gather(vectors, own), words), "real_words": words > 0}
        query |= {name: inputs[f"query_{name}"] for name in ("characters", "pairs")}
        by_query = [tf.shape(past)[0] * tf.shape(past)[1], tf.shape(past)[2]]
        means = row_means(vectors, tf.reshape(earlier, by_query), tf.reshape(past > 0, by_query))
        query["history"] = unflatten(means, past[..., 0])
        query["real_history"] = past[..., 0] > 0
        return self.query_unit(query)

    def recent(self, inputs: Tensors, past: Tensors, training: bool = False) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        columns = past["index"], inputs["history_actions"], inputs["history_real"]
        index, actions, real = (column[:, : self.settings.windows.length] for column in columns)
        return tf.gather(dropped(past["vectors"], self._dropout, training), index), actions, real

    def user_vectors(self, inputs: Tensors, past: Tensors, training: bool = False) -> tf.Tensor:
        """[B, dim]. `past` has some items' `codes` and `vectors`, and the history [B, L] as an `index` into them."""
        cls = tf.tile(self.cls, [tf.shape(inputs["user_codes"])[0], 1])
        if self.profile_to_width:
            profile = inputs | {"user_codes": inputs["user_codes"][:, self._skipped_id :]}
            cls += self.profile_to_width(tf.concat([block(profile) for block in self.profile], axis=1))
        rows = [cls[:, None]]
        if self.query_unit:
            rows.append(self._query_rows(inputs))
        if self.behaviour:
            # A feed has no query, so there CLS asks the question.
            rows += self.behaviour(rows[-1], inputs, past)
        rows = tf.concat(rows, axis=1)
        fused = self.fusion(rows, tf.ones(tf.shape(rows)[:2], tf.bool))[:, 0]
        vector = self.to_vector(dropped(fused, self._dropout, training))
        if self.settings.simple_paths:
            query = self.query_direction(inputs)
            vector += query
            if self.pooled_history:
                vector += self.pooled_history(query, *self.recent(inputs, past, training))
        return self._finish(vector)

    def call(self, inputs: Tensors, training: bool = False) -> Tensors:
        """Item features are those of the batch's distinct items, which `history_index` refers to."""
        items = self.item_vectors(inputs)
        past = {"codes": inputs["item_codes"], "vectors": items, "index": inputs.get("history_index")}
        return {"users": self.user_vectors(inputs, past, training), "items": items}

    def predictions(self, inputs: Tensors, outputs: Tensors) -> tf.Tensor:
        """Each request's vector."""
        return outputs["users"]

    def batch_loss(self, inputs: Tensors, targets: tf.Tensor, outputs: Tensors, weights: tf.Tensor | None) -> tf.Tensor:
        """The first items, one for each entry of `log_q`, are the candidates. `targets` [B] index them."""
        log_q = inputs["log_q"] * float(self.settings.log_q)
        weights = tf.ones(tf.shape(targets)) if weights is None else as_float(weights)
        candidates = Candidates(targets, log_q, inputs["ignored"], weights)
        return self.softmax(outputs["users"], tf.split(outputs["items"], [tf.size(log_q), -1])[0], candidates)
