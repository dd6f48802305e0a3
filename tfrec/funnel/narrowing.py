"""Which items a request may be given.

A request's *narrowing* is a dict with the inputs of that name in docs/signatures.md. Any may be absent.
"""

import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.config.stages import Relevance
from tfrec.features.schema import Schema
from tfrec.funnel.catalogue import Catalogue
from tfrec.layers.base import Tensors
from tfrec.layers.lookup import fingerprint, string_tensor
from tfrec.layers.phrases import PhraseMatcher
from tfrec.layers.tensors import compact, contains, flatten_nonzero, frozen, stack_padded, take

_FILTERED_COLUMNS = {"category": ("category", "top_category"), "brand": ("brand",)}
# An approximate search returns enough to lose this many to exclusions.
_FEW_EXCLUSIONS = 100


def excludes_seen(schema: Schema, settings: Relevance) -> bool:
    """Whether, by default, a request leaves out what its user already took."""
    return bool(schema.task_bits(only_unrepeated=True)) if settings.exclude_seen is None else settings.exclude_seen


class Narrowing:
    def __init__(self, schema: Schema, catalogue: Catalogue, settings: Relevance) -> None:
        self._schema, self._catalogue = schema, catalogue
        table = catalogue.table
        self._offered = frozen(
            catalogue.listed & ~table["id"].is_in(settings.blocked_items).fill_null(False).to_numpy()
        )
        available = table["available"] if "available" in table else pl.repeat(True, table.height, eager=True)
        self._available = frozen(available.fill_null(True).to_numpy())
        self._values = {
            name: [frozen(fingerprint(string_tensor(table[column]))) for column in columns if column in table]
            for name, columns in _FILTERED_COLUMNS.items()
        }
        # When asked to leave out what was taken, and the log does not say which action that is, it is the last task.
        unrepeated = schema.task_bits(only_unrepeated=True)
        self._seen_bits = unrepeated or (1 << schema.task_bits().bit_length()) >> 1
        self._excludes_seen = excludes_seen(schema, settings)
        self._blocking = None
        if settings.blocked_for and schema.has_query:
            self._blocking = PhraseMatcher(list(settings.blocked_for), np.arange(1, len(settings.blocked_for) + 1))
            lists = [[], *settings.blocked_for.values()]
            self._blocked = frozen(stack_padded([catalogue.rows(tf.constant([["", *ids]])).numpy() for ids in lists]))

    @property
    def filters(self) -> list[str]:
        """The attribute filters that this catalogue can serve."""
        prices = ["min_price", "max_price"] if "price" in self._catalogue.table else []
        availability = ["include_unavailable"] if "available" in self._catalogue.table else []
        return [name for name, columns in self._values.items() if columns] + prices + availability

    def allowed(self, narrowing: Tensors, rows: tf.Tensor | None = None) -> tf.Tensor:
        """Whether `rows` [B, N] pass the filters. Without `rows`, the result broadcasts to [B, all rows]."""

        def read(table: tf.Variable) -> tf.Tensor:
            return tf.convert_to_tensor(table)[None] if rows is None else take(table, rows)

        on_sale = read(self._available)
        if "include_unavailable" in narrowing:
            on_sale |= narrowing["include_unavailable"][:, None]
        for name, within in (("min_price", tf.greater_equal), ("max_price", tf.less_equal)):
            if name in narrowing:
                bound = narrowing[name][:, None]
                on_sale &= within(read(self._catalogue.prices), bound) | tf.math.is_nan(bound)
        if "admit" in narrowing:
            on_sale |= self._admitted(self._catalogue.rows(narrowing["admit"]), rows)
        allowed = read(self._offered) & on_sale
        for name, columns in self._values.items():
            if name in narrowing:
                given = narrowing[name] != ""
                wanted = tf.where(given, fingerprint(narrowing[name]), -tf.ones([], tf.int64))[..., None]
                matches = [tf.reduce_any(read(column)[:, None] == wanted, axis=1) for column in columns]
                allowed &= tf.reduce_any(matches, axis=0) | ~tf.reduce_any(given, axis=1, keepdims=True)
        return allowed

    def _admitted(self, admitted: tf.Tensor, rows: tf.Tensor | None) -> tf.Tensor:
        if rows is not None:
            return contains(admitted, rows)
        places = tf.stack(flatten_nonzero(admitted)[::-1], axis=1)
        shape = [tf.shape(admitted)[0], len(self._catalogue.listed)]
        return tf.scatter_nd(places, tf.ones(tf.shape(places)[:1], tf.int32), shape) > 0

    def is_narrow(self, narrowing: Tensors) -> tf.Tensor:
        """[B]: whether an approximate search might leave too few."""
        flags = [tf.reduce_sum(tf.cast(narrowing["exclude"] != "", tf.int32), axis=1) > _FEW_EXCLUSIONS]
        flags += [tf.reduce_any(narrowing[name] != "", axis=1) for name in _FILTERED_COLUMNS if name in narrowing]
        flags += [~tf.math.is_nan(narrowing[name]) for name in ("min_price", "max_price") if name in narrowing]
        return tf.reduce_any(flags, axis=0)

    def excluded(self, state: Tensors, request: Tensors, narrowing: Tensors) -> tf.Tensor:
        """[B, at least 1] item rows to leave out."""
        unset = tf.zeros_like(state["time"], tf.int32)
        lists = [unset[:, None]]
        if "exclude" in narrowing:
            lists.append(self._catalogue.rows(narrowing["exclude"]))
        if self._schema.has_history:
            asked = narrowing.get("exclude_seen", unset)
            wanted = (asked >= 0 if self._excludes_seen else asked > 0)[:, None]
            seen = tf.bitwise.bitwise_and(state["history_tasks"], self._seen_bits) > 0
            lists.append(state["history_items"] * tf.cast(seen & wanted, tf.int32))
        if self._blocking:
            found = self._blocking.everywhere(request["query_units"])
            found = tf.reshape(found, [tf.shape(found)[0], -1])
            lists.append(tf.reshape(take(self._blocked, compact(found, found > 0)), [tf.shape(found)[0], -1]))
        rows = tf.concat(lists, axis=1)
        return compact(rows, rows > 0)
