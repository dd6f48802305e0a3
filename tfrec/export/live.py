"""The two signatures of live service, which take a store's state in place of the snapshot's."""

import numpy as np
import tensorflow as tf

from tfrec.export import inputs as spec
from tfrec.export.inputs import Input, Inputs, candidate_input
from tfrec.export.signatures import Signatures, page_size
from tfrec.export.writer import Signature
from tfrec.features.schema import MOST_ADMITTED
from tfrec.funnel.candidates import MOST_RESULTS
from tfrec.layers.base import Tensors
from tfrec.layers.tensors import compact, join, pad_to

_HISTORY: Inputs = {
    "history_item_id": Input(tf.string, (None,), ""),
    "history_time": Input(tf.int64, (None,), 0),
    "history_tasks": Input(tf.int32, (None,), 0),
}
_RETRIEVED = ("vector_score", "word_score", "passes")


class LiveSignatures(Signatures):
    def _live_state(self, given: Tensors) -> Tensors:
        user_id, query, time, scene = self._context(given)
        state = {"query": query, "time": time} | self._funnel.inputs.encoded_scene(scene, time)
        state |= self._snapshot.profile(self._columns("user", given) | {"id": user_id})
        none = tf.zeros_like(time, tf.int32)[:, None]
        history = none, tf.cast(none, tf.int64), none
        if self._schema.has_history:
            rows = self._catalogue.rows(given["history_item_id"])
            others = (pad_to(given[name], tf.shape(rows)[1]) for name in ("history_time", "history_tasks"))
            # Items that are newer than this export leave no gap.
            history = tuple(compact(values, rows > 0) for values in (rows, *others))
        state |= dict(zip(("history_items", "history_times", "history_tasks"), history, strict=True))
        width = self._schema.statistics_width(per_candidate=False)
        # Retrieval reads no statistics.
        statistics = given.get("request_readings", tf.zeros([tf.size(time), width]))
        return state | {"past_queries": given.get("past_query", tf.fill(tf.shape(none), "")), "statistics": statistics}

    def _retrieve_live(self, given: Tensors) -> Tensors:
        retriever, state = self._funnel.retriever, self._live_state(given)
        assert retriever
        request = self._funnel.request(state)
        found, relaxed = retriever.retrieve(state, request, given | {"k": page_size(given)})
        listing = self._listing(found, retriever.k, names=("score", *_RETRIEVED))
        return listing | {"relaxed": relaxed, "vector": request["vector"]}

    def _rank_live(self, given: Tensors) -> Tensors:
        funnel, k, rows = self._funnel, page_size(given), self._catalogue.rows(given["item_id"])
        request = funnel.request(self._live_state(given))
        candidates = self._candidates(given, rows, given.get("item_readings", join([], rows)))
        candidates |= {"real": rows > 0, "passes": given.get("passes", rows > 0), "price": given["item_price"]}
        if funnel.retriever:
            request |= {"vector": given["vector"]}
            candidates |= funnel.retriever.merged(rows, given["vector_score"], given["word_score"])
        return self._listing(funnel.refine(request, candidates, given | {"k": k})["ranker"], MOST_RESULTS, k)

    def all(self) -> dict[str, Signature]:
        funnel, schema, found = self._funnel, self._schema, super().all()
        if not schema.has_items:
            return found
        state = self._context_inputs() | self._column_inputs("user") | (_HISTORY if schema.has_history else {})
        if schema.has_history and schema.has_query:
            state["past_query"] = Input(tf.string, (None,), "")
        listed = {"item_id": candidate_input(tf.string), "item_price": candidate_input(tf.float32, np.nan)}
        if funnel.retriever:
            admit = {"admit": Input(tf.string, (None,), "", most=MOST_ADMITTED)}
            found["retrieve_live"] = (state | self._narrowing_inputs() | admit, self._retrieve_live)
            listed |= {name: candidate_input(tf.bool if name == "passes" else tf.float32) for name in _RETRIEVED}
            listed["vector"] = Input(tf.float32, (funnel.retriever.model.settings.dim,))
        if width := schema.statistics_width(per_candidate=False):
            listed["request_readings"] = Input(tf.float32, (width,))
        if width := schema.statistics_width(per_candidate=True):
            listed["item_readings"] = Input(tf.float32, (None, width), per_candidate=True)
        if funnel.ranker:
            options = {"k": spec.NARROWING["k"]} | self._column_inputs("candidate") | self._fusion_inputs()
            found["rank_live"] = (state | listed | options, self._rank_live)
        return found
