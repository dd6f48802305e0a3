"""The state that an export carries, as of the last event."""

from collections.abc import Collection

import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.config import Config
from tfrec.data.ledger import Counters
from tfrec.data.log import part_columns
from tfrec.data.prepared import Prepared
from tfrec.features.fields import scene_key_field
from tfrec.features.schema import HISTORY_KEPT, PAST_QUERIES
from tfrec.features.statistics import NEVER, OWNER_STRIDE, Statistic
from tfrec.funnel.inputs import Inputs
from tfrec.layers.base import Tensors
from tfrec.layers.field_encoder import FieldEncoder
from tfrec.layers.lookup import Lookup, StringLookup, string_tensor
from tfrec.layers.tensors import as_float, frozen, join, spans, take


class _Counters:
    def __init__(self, statistic: Statistic, counters: Counters) -> None:
        self.statistic = statistic
        self._rows, self._last = Lookup(counters.keys), frozen(counters.last)
        self._sums = frozen(counters.sums.reshape(len(counters.sums), -1))

    def read(self, parts: Tensors, time: tf.Tensor) -> list[tf.Tensor]:
        rows = self._rows(self.statistic.key(parts))
        age = tf.where(rows > 0, tf.nn.relu(as_float(time - take(self._last, rows)) / 1000), NEVER)
        return [take(self._sums, rows), age[..., None]]


class Snapshot:
    """Holds nothing about the `deleted` users, and with `export.users` off, nothing about any person."""

    def __init__(
        self, prepared: Prepared, inputs: Inputs, config: Config, deleted: Collection[str] = (), *, with_test: bool
    ) -> None:
        log, self._schema, self._inputs = prepared.log, prepared.schema, inputs
        replay = prepared.replay(with_test=with_test)
        self.time = replay.end_time
        users = log.users.filter(with_test | ~pl.col("in_test_only"))[: None if config.export.users else 1]
        known = ~pl.col("id").is_in(list(deleted)) & config.export.users
        users = users.with_columns(pl.when(known).then(pl.exclude("number")), known=known.fill_null(False))
        users = users.with_columns(pl.col("^part/.*$").fill_null(0))
        vocabularies = dict(prepared.vocabularies)
        if "user/id" in vocabularies:
            vocabularies["user/id"] = vocabularies["user/id"].to_frame("id").select(pl.when(known).then("id"))["id"]
        self._user_encoder = FieldEncoder("user", self._schema.fields["user"], vocabularies)
        self._profiles = {f"user_{name}": frozen(values) for name, values in self._user_encoder.table(users).items()}
        queries, scenes = (table.filter(with_test | ~pl.col("in_test_only")) for table in (log.queries, log.scenes))
        self._users, self._scenes = (StringLookup(table["id"], table["number"].to_numpy()) for table in (users, scenes))
        self._queries = StringLookup(queries["key"], queries["part/query"].to_numpy())
        self._user_parts, self._item_parts = (
            {name: frozen(values) for name, values in part_columns(table).items()}
            for table in (users, inputs.catalogue.table)
        )
        self._counters = []
        for statistic, counters in zip(self._schema.statistics, replay.final_state(), strict=True):
            if "user" in statistic.parts:
                owners = counters.keys // OWNER_STRIDE if len(statistic.parts) > 1 else counters.keys
                kept = np.append(users["known"].to_numpy(), False)[np.minimum(owners, users.height)]
                if not kept.all():
                    counters = Counters.of(counters.keys[kept], counters.last[1:][kept], counters.sums[1:][kept])
            if len(statistic.parts) > 1:
                counters = counters.capped(config.features.cross_cap)
            self._counters.append(_Counters(statistic, counters))

        history = replay.history
        last, count = history.span(np.arange(users.height), np.full(users.height, self.time))
        count = np.minimum(count, HISTORY_KEPT) * users["known"].to_numpy()
        kept = np.insert(-spans(-last, count - last)[0].numpy(), 0, 0)
        self._history_starts, self._history_counts = frozen(np.cumsum(count) - count + 1), frozen(count)
        self._history = {name: frozen(getattr(history, name)[kept]) for name in ("items", "times", "tasks")}
        recent = np.insert(np.arange(count.sum()) - np.repeat(np.cumsum(count) - count, count), 0, 0) < PAST_QUERIES
        asked, places = np.unique(history.queries[kept] * recent, return_inverse=True)
        self._query_texts, self._history_queries = (
            frozen(string_tensor(queries["id"][asked])),
            frozen(places.astype(np.int32)),
        )

    def profile(self, columns: Tensors) -> Tensors:
        """The state's `user_codes` and `user_numbers`, from raw columns."""
        return {f"user_{name}": values for name, values in self._user_encoder(columns, columns["id"]).items()}

    def parts(self, user_id: tf.Tensor, query: tf.Tensor, scene: Tensors) -> Tensors:
        """The request's side of the statistics' keys."""
        user = self._users(user_id)
        parts = {name: take(table, user) for name, table in self._user_parts.items()}
        parts["query"] = tf.cast(self._queries(tf.strings.lower(tf.strings.strip(query))), tf.int64)
        if field := scene_key_field(self._schema.fields["scene"]):
            parts["scene"] = tf.cast(self._scenes(scene[field.column]), tf.int64)
        return parts

    def _read(self, parts: Tensors, time: tf.Tensor, like: tf.Tensor, *, per_candidate: bool) -> tf.Tensor:
        chosen = [each for each in self._counters if each.statistic.per_candidate == per_candidate]
        return join([reading for each in chosen for reading in each.read(parts, time)], like)

    def candidate_statistics(self, parts: Tensors, time: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        both = {name: values[:, None] for name, values in parts.items()}
        both |= {name: take(table, rows) for name, table in self._item_parts.items()}
        return self._read(both, time[:, None], rows, per_candidate=True)

    def state(self, parts: Tensors, query: tf.Tensor, time: tf.Tensor, scene: Tensors) -> Tensors:
        """See `tfrec.funnel.inputs`."""
        user = tf.cast(parts["user"], tf.int32)
        count = take(self._history_counts, user)[:, None]
        steps = tf.range(tf.maximum(tf.reduce_max(count), 1))
        places = (take(self._history_starts, user)[:, None] + steps) * tf.cast(steps < count, tf.int64)
        return {
            **{name: take(table, user) for name, table in self._profiles.items()},
            "query": query,
            "time": time,
            **self._inputs.encoded_scene(scene, user),
            **{f"history_{name}": take(table, places) for name, table in self._history.items()},
            "past_queries": take(self._query_texts, take(self._history_queries, places[:, :PAST_QUERIES])),
            "statistics": self._read(parts, time, user, per_candidate=False),
        }
