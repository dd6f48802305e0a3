"""The first stage: vector search and word matching, merged, narrowed and held to the query's key terms."""

import tensorflow as tf

from tfrec.funnel.candidates import PAGE, keep_best
from tfrec.funnel.inputs import Inputs
from tfrec.funnel.key_terms import KeyTerms
from tfrec.funnel.narrowing import Narrowing
from tfrec.index.vectors import ExactIndex, VectorIndex, inner_products, top_rows
from tfrec.layers.base import MASKED, Tensors
from tfrec.layers.tensors import as_tensor, contains, frozen, gather_each, pad_to, take, unflatten
from tfrec.models.mgdspr import MGDSPR


class Retriever:
    """`score = user vector . item vector + word_weight * BM25`. Search is exact until `index` is replaced."""

    def __init__(
        self, model: MGDSPR, inputs: Inputs, narrowing: Narrowing, key_terms: KeyTerms | None, word_weight: float
    ) -> None:
        self.model, self.narrowing, self.key_terms, self.word_weight = model, narrowing, key_terms, word_weight
        self._inputs, self._catalogue = inputs, inputs.catalogue
        self.k = min(model.settings.candidates, int(self._catalogue.listed.sum()))
        self._all_vectors = self._catalogue.for_every_row(model.item_vectors)
        self.vectors = frozen(self._all_vectors())
        self.exact = ExactIndex(self.vectors, self._catalogue.listed)
        self.index: VectorIndex = self.exact

    def refresh(self) -> None:
        """Recomputes the item vectors after training has moved the weights."""
        self.vectors.assign(as_tensor(self._all_vectors()), read_value=False)

    def past(self, request: Tensors) -> Tensors:
        """The history in the form that the user tower takes."""
        if not self._inputs.schema.has_history:
            return {}
        rows, index = tf.unique(tf.reshape(request["history_items"], [-1]))
        past = {"codes": self._catalogue.column("codes", rows), "vectors": take(self.vectors, rows)}
        return past | {"index": unflatten(index, request["history_items"])}

    def with_vector(self, request: Tensors) -> Tensors:
        """The request with its `vector`, which the later stages reuse."""
        return request | {"vector": self.model.user_vectors(request, self.past(request))}

    def item_vectors(self, rows: tf.Tensor, described: Tensors | None = None) -> tf.Tensor:
        return unflatten(self.model.item_vectors(described), rows) if described else take(self.vectors, rows)

    def merged(self, rows: tf.Tensor, vector_score: tf.Tensor, word_score: tf.Tensor) -> Tensors:
        score = vector_score + self.word_weight * word_score
        return {"rows": rows, "vector_score": vector_score, "word_score": word_score, "retrieval_score": score}

    def score(self, request: Tensors, rows: tf.Tensor, described: Tensors | None = None) -> Tensors:
        """Both channels' scores for any items. `described` are their features, if they are not the catalogue's."""
        words = self._catalogue.word_index
        if words and self.index is self.exact and not described:
            # In a small catalogue the query's postings are fewer than the candidates' terms.
            word_score = gather_each(words.scores(request["query_terms"]), rows)
        else:
            word_score = self._inputs.word_scores(
                request, rows, described or self._catalogue.features(tf.reshape(rows, [-1]))
            )
        return self.merged(rows, inner_products(request["vector"], self.item_vectors(rows, described)), word_score)

    def channels(self, request: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        """Both channels' scores for every row."""
        vector_score, words = self.exact.scores(request["vector"]), self._catalogue.word_index
        return vector_score, words.scores(request["query_terms"]) if words else tf.zeros_like(vector_score)

    def pool(self, request: Tensors) -> Tensors:
        """`rows` with both channels' scores, for trying other weights: all rows, or what the indexes find."""
        if self.index is not self.exact:
            return self._search_indexes(request, {}, self.k, with_words=True)
        vector_score, word_score = self.channels(request)
        rows = tf.range(len(self._catalogue.listed)) * tf.cast(self.narrowing.allowed({}), tf.int32)
        return self.merged(tf.broadcast_to(rows, tf.shape(vector_score)), vector_score, word_score)

    def _search_everything(self, request: Tensors, narrowing: Tensors, size: tf.Tensor) -> Tensors:
        vector_score, word_score = self.channels(request)
        score = vector_score + self.word_weight * word_score if self._catalogue.word_index else vector_score
        rows = top_rows(tf.where(self.narrowing.allowed(narrowing), score, MASKED), size)
        return self.merged(rows, gather_each(vector_score, rows), gather_each(word_score, rows))

    def _search_indexes(
        self, request: Tensors, narrowing: Tensors, size: tf.Tensor, with_words: bool = False
    ) -> Tensors:
        rows = self.index.search(request["vector"], self.k)
        if self._catalogue.word_index and (self.word_weight or with_words):
            matched = self._catalogue.word_index.search(request["query_terms"], self.k // 2 + 1)
            rows = tf.concat([rows, matched * tf.cast(~contains(rows, matched), tf.int32)], axis=1)
        rows *= tf.cast(self.narrowing.allowed(narrowing, rows), tf.int32)
        return self.score(request, pad_to(rows, tf.maximum(size, tf.shape(rows)[1])))

    def _found(self, request: Tensors, narrowing: Tensors, size: tf.Tensor) -> Tensors:
        if self.index is self.exact:
            return self._search_everything(request, narrowing, size)
        pool = self._search_indexes(request, narrowing, size)
        if not narrowing:
            return pool
        narrow = self.narrowing.is_narrow(narrowing)[:, None]

        def exact_where_narrow() -> Tensors:
            exact = self._search_everything(request, narrowing, tf.shape(pool["rows"])[1])
            return {name: tf.where(narrow, exact[name], pool[name]) for name in pool}

        return tf.cond(tf.reduce_any(narrow), exact_where_narrow, lambda: pool)

    def retrieve(self, state: Tensors, request: Tensors, narrowing: Tensors) -> tuple[Tensors, tf.Tensor]:
        """The best k candidates, and whether [B] others were kept because too few had the key terms to fill a page."""
        excluded = self.narrowing.excluded(state, request, narrowing)
        pool = self._found(request, narrowing, self.k + tf.shape(excluded)[1])
        real = (pool["rows"] > 0) & ~contains(excluded, pool["rows"])
        found = keep_best(pool | {"score": pool["retrieval_score"], "real": real, "passes": real}, self.k)
        if self.key_terms is None:
            return found, tf.zeros_like(state["time"], tf.bool)
        passes = self.key_terms.passes(request["query_units"], found["rows"]) & found["real"]
        passing, all_found = (tf.reduce_sum(tf.cast(each, tf.int32), axis=1) for each in (passes, found["real"]))
        relaxed = passing < tf.minimum(narrowing.get("k", PAGE), all_found)
        real = found["real"] & (passes | relaxed[:, None])
        return keep_best(found | {"real": real, "passes": passes}, self.k), relaxed
