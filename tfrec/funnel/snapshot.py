"""The state that an export carries, as of the last event."""

from collections.abc import Collection

import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.config import Config
from tfrec.data.counters import Counters
from tfrec.data.forgetting import asked_by_others, is_deleted, vocabularies_without
from tfrec.data.log import part_columns
from tfrec.data.prepared import Prepared
from tfrec.features.fields import scene_key_field
from tfrec.features.schema import HISTORY_KEPT, PAST_QUERIES
from tfrec.features.statistics import NEVER, OWNER_STRIDE, Statistic
from tfrec.funnel.inputs import Inputs
from tfrec.layers.base import Tensors
from tfrec.layers.field_encoder import FieldEncoder
from tfrec.layers.lookup import StringLookup, string_tensor
from tfrec.layers.tensors import aligned_empty, as_float, frozen, join, take

# The age of a key without events: it stays below `NEVER` however much time is added.
_NEVER_STAYS = -1e30


class _Counters:
    """A statistic's readings as of the snapshot's time."""

    def __init__(self, statistic: Statistic, counters: Counters, time: int, numbers: int) -> None:
        """A key of one part is a number below `numbers`."""
        self.statistic = statistic
        readings = aligned_empty((len(counters.last), counters.sums[0].size + 1), np.float32)
        readings[:, :-1] = counters.sums.reshape(len(readings), -1)
        readings[1:, -1], readings[0, -1] = (time - counters.last[1:]) / 1000, _NEVER_STAYS
        self._readings, self._rows = frozen(readings), None
        if len(statistic.parts) == 1:
            rows = np.zeros(numbers, np.int32)
            rows[counters.keys[counters.keys < numbers]] = np.flatnonzero(counters.keys < numbers) + 1
            self._rows = frozen(rows)
        else:
            # The sentinel gives every search a place to land.
            self._keys = frozen(np.append(counters.keys, np.iinfo(np.int64).max)[None])

    def read(self, parts: Tensors) -> tf.Tensor:
        keys = self.statistic.key(parts)
        if self._rows is not None:
            return take(self._readings, take(self._rows, keys))
        places = tf.raw_ops.LowerBound(sorted_inputs=self._keys, values=tf.reshape(keys, [1, -1]))
        places = tf.reshape(places, tf.shape(keys))
        found = tf.gather(tf.convert_to_tensor(self._keys), places, axis=1)[0] == keys
        rows = tf.ensure_shape((places + 1) * tf.cast(found, tf.int32), keys.shape)
        return take(self._readings, rows)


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
        vocabularies = vocabularies_without(prepared, deleted)
        if "user/id" in vocabularies:
            vocabularies["user/id"] = vocabularies["user/id"].to_frame("id").select(pl.when(known).then("id"))["id"]
        self._user_encoder = FieldEncoder("user", self._schema.fields["user"], vocabularies)
        self._profiles = {f"user_{name}": frozen(values) for name, values in self._user_encoder.table(users).items()}
        queries, scenes = (table.filter(with_test | ~pl.col("in_test_only")) for table in (log.queries, log.scenes))
        self._users, self._scenes = (StringLookup(table["id"], table["number"].to_numpy()) for table in (users, scenes))
        shared = queries
        if (gone := is_deleted(log.users, deleted).to_numpy()).any():
            shared = log.queries.filter(asked_by_others(log, gone), with_test | ~pl.col("in_test_only"))
        self._queries = StringLookup(shared["key"], shared["part/query"].to_numpy())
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
            numbers = users.height if statistic.parts == ("user",) else log.described_by(statistic.parts[0])[1].height
            self._counters.append(_Counters(statistic, counters, self.time, numbers))

        history = replay.history
        last, count = history.span(np.arange(users.height), np.full(users.height, self.time))
        count = np.minimum(count, HISTORY_KEPT) * users["known"].to_numpy()
        steps = np.arange(count.sum()) - np.repeat(np.cumsum(count) - count, count)
        kept = np.insert(np.repeat(last, count) - steps, 0, 0)
        self._history_starts, self._history_counts = frozen(np.cumsum(count) - count + 1), frozen(count)
        self._history = {name: frozen(getattr(history, name)[kept]) for name in ("items", "times", "tasks")}
        recent = np.insert(steps, 0, 0) < PAST_QUERIES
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

    def _read(self, parts: Tensors, time: tf.Tensor, like: tf.Tensor, wanted: list[Statistic]) -> tf.Tensor:
        """A time before the snapshot's reads as the snapshot's."""
        readings = [each.read(parts) for each in self._counters if each.statistic in wanted]
        if not readings:
            return join([], like)
        is_age = np.concatenate([np.arange(each.shape[-1]) == each.shape[-1] - 1 for each in readings])
        seconds = tf.nn.relu(as_float(time - self.time))[..., None] * (is_age / np.float32(1000))
        return tf.maximum(tf.concat(readings, axis=-1) + seconds, NEVER)

    def candidate_statistics(self, parts: Tensors, time: tf.Tensor, rows: tf.Tensor, few: bool = False) -> tf.Tensor:
        """`few` are those that the pre-ranker reads."""
        both = {name: values[:, None] for name, values in parts.items()}
        both |= {name: take(table, rows) for name, table in self._item_parts.items()} | {
            "item": tf.cast(rows, tf.int64)
        }
        return self._read(both, time[:, None], rows, self._schema.statistics_of(per_candidate=True, few=few))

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
            "statistics": self._read(parts, time, user, self._schema.statistics_of(per_candidate=False)),
        }
