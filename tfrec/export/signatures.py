"""The signatures of docs/signatures.md, over one funnel and its snapshot."""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from tfrec.export import inputs as spec
from tfrec.export.inputs import Input, Inputs, candidate_input, column_inputs, column_types, input_names, require
from tfrec.export.writer import Signature
from tfrec.features.fields import Group
from tfrec.funnel.candidates import MOST_RESULTS, PAGE
from tfrec.funnel.funnel import Funnel, ReadStatistics
from tfrec.funnel.snapshot import Snapshot
from tfrec.layers.base import Tensors
from tfrec.layers.field_encoder import unset_value
from tfrec.layers.tensors import pad_to, take, unflatten


def _is_unset(values: tf.Tensor, kind: str) -> tf.Tensor:
    return tf.math.is_nan(values) if kind == "number" else values == unset_value(kind)


def _real(given: Tensors, like: tf.Tensor) -> tf.Tensor:
    count = given["num_candidates"][:, None]
    return (count <= 0) | (tf.range(tf.shape(like)[1]) < count)


def page_size(given: Tensors) -> tf.Tensor:
    k = given["k"]
    within = require(tf.reduce_all((k >= 0) & (k <= MOST_RESULTS)), f"k must be from 1 to {MOST_RESULTS}")
    with tf.control_dependencies([within]):
        return tf.where(k == 0, PAGE, k)


class Signatures:
    def __init__(self, funnel: Funnel, snapshot: Snapshot) -> None:
        self._funnel, self._snapshot, self._schema = funnel, snapshot, funnel.schema
        self._catalogue = funnel.inputs.catalogue
        self._tasks = [f"p_{task.name}" for task in self._schema.tasks] if self._schema.labelled else []
        self._types = {group: column_types(fields) for group, fields in self._schema.fields.items()}
        self._types["item"] |= {
            column: "text" for column in self._schema.text_columns if column not in self._types["item"]
        }
        for group in ("item", "user"):
            self._types[group].pop("id", None)
        # With no item, the columns are simply the table's.
        self._prefixes = {group: f"{group}_" if self._schema.has_items else "" for group in self._types}

    def _columns(self, group: Group, given: Tensors) -> Tensors:
        names = input_names(self._prefixes[group], self._types[group])
        return {column: tf.reshape(given[name], [-1]) for column, name in names.items()}

    def _column_inputs(self, group: Group) -> Inputs:
        per_candidate = self._schema.has_items and group in ("item", "candidate")
        return column_inputs(self._prefixes[group], self._types[group], per_candidate=per_candidate)

    def _scene(self, given: Tensors, blank: tf.Tensor) -> Tensors:
        """An unset scene column takes its commonest value. In a plain table it stays missing, as it was in training."""
        names, scene = input_names(self._prefixes["scene"], self._types["scene"]), {}
        for field in self._schema.fields["scene"]:
            unset = unset_value(field.type)
            values = given.get(names[field.column], tf.fill(tf.shape(blank), unset))
            if self._schema.has_items and field.commonest is not None:
                values = tf.where(_is_unset(values, field.type), tf.constant(field.commonest, unset.dtype), values)
            scene[field.column] = values
        return scene

    def _context(self, given: Tensors) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, Tensors]:
        """The user ID, the query, the time and the scene's columns."""
        blank = tf.fill(tf.shape(next(iter(given.values())))[:1], "")
        request = given if self._schema.has_items else {name: given[name] for name in self._table_request()}
        user_id, query = (request.get(name, blank) for name in spec.REQUEST)
        time = request.get("time", tf.zeros_like(blank, tf.int64))
        time = tf.where(time == 0, tf.constant(self._snapshot.time, tf.int64), time)
        return user_id, query, time, self._scene(given, blank)

    def state(self, given: Tensors) -> tuple[Tensors, ReadStatistics]:
        """The request's state from the snapshot, and the reader of its candidates' statistics."""
        user_id, query, time, scene = self._context(given)
        parts = self._snapshot.parts(user_id, query, scene)
        return self._snapshot.state(parts, query, time, scene), partial(
            self._snapshot.candidate_statistics, parts, time
        )

    def _probabilities(self, p: tf.Tensor) -> Tensors:
        return {name: p[..., index] for index, name in enumerate(self._tasks)}

    def _listing(self, best: Tensors, width: int, k: tf.Tensor | None = None, names: tuple = ("score",)) -> Tensors:
        real = pad_to(best["real"], width)
        real = real if k is None else real & (tf.range(width) < k[:, None])
        columns = {"item_id": take(self._catalogue.ids, best["rows"][:, :width])} | {name: best[name] for name in names}
        columns |= self._probabilities(best["p"]) if "p" in best else {}
        listed = {
            name: tf.where(real, pad_to(values, width), tf.zeros([], values.dtype)) for name, values in columns.items()
        }
        return listed | {"count": tf.reduce_sum(tf.cast(real, tf.int32), axis=1)}

    def _retrieve(self, given: Tensors) -> Tensors:
        retriever, (state, _) = self._funnel.retriever, self.state(given)
        assert retriever
        found, relaxed = retriever.retrieve(state, self._funnel.request(state), {})
        return self._listing(found, retriever.k) | {"relaxed": relaxed}

    def _recommend(self, given: Tensors) -> Tensors:
        options = given | {"k": page_size(given)} if "k" in given else {}
        lists, relaxed = self._funnel.recommend(*self.state(given), options)
        width = MOST_RESULTS if options else PAGE
        return self._listing([*lists.values()][-1], width, options.get("k")) | {"relaxed": relaxed}

    def _candidates(self, given: Tensors, rows: tf.Tensor, statistics: tf.Tensor) -> Tensors:
        encoded = self._funnel.inputs.candidate(self._columns("candidate", given), tf.reshape(rows, [-1]))
        columns = {f"candidate_{name}": unflatten(values, rows) for name, values in encoded.items() if values.shape[1]}
        return columns | {"rows": rows, "statistics": statistics}

    def _score(self, stage: Callable[..., Tensors], given: Tensors, *, new: bool) -> Tensors:
        (state, read), ids = self.state(given), given["item_id"]
        request, rows = self._funnel.request(state), self._catalogue.rows(ids)
        described = (
            self._catalogue.describe(self._columns("item", given) | {"id": tf.reshape(ids, [-1])}) if new else None
        )
        candidates = self._candidates(given, rows, read(rows, False)) | {"few_statistics": read(rows, True)}
        candidates["real"] = _real(given, ids) & (ids != "")
        if self._funnel.retriever:
            candidates |= self._funnel.retriever.score(request, rows, described)
        scored = stage(request, candidates, given, described)
        return {"score": scored["score"], "relevance": scored["relevance"], **self._probabilities(scored["p"])}

    def _table_request(self) -> Inputs:
        user = {"user_id": spec.REQUEST["user_id"]} if self._schema.fields["user"] else {}
        return user | (spec.TIME if self._schema.has_time else {})

    def _predict_table(self, given: Tensors) -> Tensors:
        state, read = self.state(given)
        rows = tf.zeros_like(state["time"], tf.int32)[:, None]
        candidates = self._candidates(given, rows, read(rows, False)) | {"real": rows == 0}
        return self._probabilities(self._funnel.rank(self._funnel.request(state), candidates, {})["p"][:, 0])

    def _stacked(self, given: Tensors) -> tf.Tensor:
        p = tf.stack([given[name] for name in self._tasks], axis=-1)
        with tf.control_dependencies(
            [require(tf.reduce_all((p >= 0) & (p <= 1)), "probabilities must be from 0 to 1")]
        ):
            return tf.identity(p)

    def _calibrate(self, given: Tensors) -> Tensors:
        assert self._funnel.ranker
        return self._probabilities(self._funnel.ranker.calibration.from_probabilities(self._stacked(given)))

    def _fuse(self, given: Tensors) -> Tensors:
        p = self._stacked(given)
        real = _real(given, p) & tf.ones(tf.shape(p)[:2], tf.bool)
        return {"score": self._funnel.fusion(p, real, given["price"], given["weights"], given["exponents"])}

    def _context_inputs(self) -> Inputs:
        return spec.REQUEST | (spec.TIME if self._schema.has_time else {}) | self._column_inputs("scene")

    def _fusion_inputs(self) -> Inputs:
        return spec.fusion_inputs(len(self._tasks)) if self._tasks and self._funnel.ranker else {}

    def _narrowing_inputs(self) -> Inputs:
        assert self._funnel.retriever
        return spec.NARROWING | {name: spec.FILTERS[name] for name in self._funnel.retriever.narrowing.filters}

    def all(self) -> dict[str, Signature]:
        funnel, schema, found = self._funnel, self._schema, {}
        context, fusion = self._context_inputs(), self._fusion_inputs()
        if fusion:
            probabilities = dict.fromkeys(self._tasks, candidate_input(tf.float32))
            found["calibrate"] = (probabilities, self._calibrate)
            found["fuse"] = (
                probabilities | {"price": candidate_input(tf.float32, np.nan)} | spec.COUNT | fusion,
                self._fuse,
            )
        if not schema.has_items:
            table = self._table_request() | self._column_inputs("scene") | self._column_inputs("candidate")
            return found | {"serving_default": (table, self._predict_table)}
        listed = (
            context | {"item_id": candidate_input(tf.string)} | spec.COUNT | self._column_inputs("candidate") | fusion
        )
        for name, model, stage in (("prerank", funnel.preranker, funnel.prerank), ("rank", funnel.ranker, funnel.rank)):
            if model:
                found[name] = (listed, partial(self._score, stage, new=False))
                found[f"{name}_new"] = (listed | self._column_inputs("item"), partial(self._score, stage, new=True))
        if not funnel.retriever:
            return found | {"serving_default": found["rank"]}
        return found | {
            "serving_default": (spec.REQUEST, self._recommend),
            "retrieve": (spec.REQUEST, self._retrieve),
            "recommend": (context | self._narrowing_inputs() | fusion, self._recommend),
            "query_vector": (context, lambda given: {"vector": funnel.request(self.state(given)[0])["vector"]}),
            "item_vector": ({"item_id": Input(tf.string)}, self._item_vector),
        }

    def _item_vector(self, given: Tensors) -> Tensors:
        assert self._funnel.retriever
        rows = self._catalogue.rows(given["item_id"])
        return {"vector": tf.where(rows[:, None] > 0, self._funnel.retriever.item_vectors(rows), 0.0)}
