"""The items as tensors, by row number."""

import itertools
from collections.abc import Callable, Mapping

import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.features.schema import Schema
from tfrec.index.words import WordIndex
from tfrec.layers.base import Tensors
from tfrec.layers.field_encoder import FieldEncoder, signed_log
from tfrec.layers.lookup import StringLookup, string_tensor
from tfrec.layers.tensors import CHUNK, aligned_empty, chunked, flatten_nonzero, frozen, spans, stack_padded, take
from tfrec.layers.tokenizer import ITEM_CHARACTERS, TITLE_CHARACTERS, Tokenizer


def item_text(schema: Schema, raw: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """The title, cut so that the attributes after it always fit, and those attributes."""
    parts = [tf.zeros_like(raw["id"])]
    for column in schema.text_columns:
        valid = tf.strings.unicode_transcode(raw[column], "UTF-8", "UTF-8")
        parts.append(
            tf.strings.substr(valid, 0, TITLE_CHARACTERS if column == "title" else ITEM_CHARACTERS, unit="UTF8_CHAR")
        )
    return tf.strings.join(parts, " ")


def table_text(schema: Schema, items: pl.DataFrame) -> tf.Tensor:
    return item_text(schema, {column: string_tensor(items[column]) for column in ["id", *schema.text_columns]})


class Catalogue:
    """`features` and `describe` give the same flat `item_*` tensors: one by row, the other from raw columns."""

    def __init__(
        self, schema: Schema, vocabularies: Mapping[str, pl.Series], items: pl.DataFrame, tokenizer: Tokenizer | None
    ) -> None:
        self._schema, self._tokenizer, self.table = schema, tokenizer, items
        self.listed = items["listed"].to_numpy()
        self.ids = frozen(string_tensor(items["id"]))
        self.rows = StringLookup(items["id"], np.arange(items.height))
        self._encoder = FieldEncoder("item", schema.fields["item"], vocabularies)
        self._tables = {f"item_{name}": frozen(values) for name, values in self._encoder.table(items).items()}
        prices = (
            items["price"].cast(pl.Float32).to_numpy()
            if "price" in items
            else np.full(items.height, np.nan, np.float32)
        )
        self._tables["item_price"] = self.prices = frozen(prices)
        self.word_index = None
        if tokenizer:
            self.texts = table_text(schema, items)
            words, terms, lengths = [], [], []
            for tokens in chunked(tokenizer.item)(self.texts):
                words.append(tokens["words"])
                terms.append(tokens["terms"][tokens["terms"] > 0])
                lengths.append(np.count_nonzero(tokens["terms"], axis=1))
            all_terms, all_lengths = np.concatenate(terms), np.concatenate(lengths)
            self._tables["item_words"] = frozen(stack_padded(words))
            self._terms, self._term_starts = frozen(all_terms), frozen(np.concatenate([[0], np.cumsum(all_lengths)]))
            if schema.has_query:
                self.word_index = WordIndex(tokenizer.vocabulary, all_terms, all_lengths, self.listed)

    def column(self, name: str, rows: tf.Tensor) -> tf.Tensor:
        return take(self._tables[f"item_{name}"], rows)

    def features(self, rows: tf.Tensor) -> Tensors:
        features = {name: take(table, rows) for name, table in self._tables.items()}
        if self._tokenizer:
            places, owners = spans(take(self._term_starts, rows), take(self._term_starts, rows + 1))
            features |= {"item_terms": take(self._terms, places), "item_term_owners": owners}
        return features

    def repriced(self, features: Tensors, prices: tf.Tensor) -> Tensors:
        """The features at other prices. NaN keeps the catalogue's."""
        given = ~tf.math.is_nan(prices)
        is_price = np.array([field.name == "price" for field in self._schema.numeric("item")], bool)
        numbers = tf.where(given[:, None] & is_price, signed_log(prices)[:, None], features["item_numbers"])
        return features | {"item_numbers": numbers, "item_price": tf.where(given, prices, features["item_price"])}

    def describe(self, raw: Tensors) -> Tensors:
        features = {f"item_{name}": values for name, values in self._encoder(raw, raw["id"]).items()}
        features["item_price"] = raw.get("price", tf.fill(tf.shape(raw["id"]), np.nan))
        if self._tokenizer:
            tokens = self._tokenizer.item(item_text(self._schema, raw))
            terms, owners = flatten_nonzero(tokens["terms"])
            features |= {"item_words": tokens["words"], "item_terms": terms, "item_term_owners": owners}
        return features

    def for_every_row(self, tower: Callable[[Tensors], tf.Tensor]) -> Callable[[], np.ndarray]:
        """A function that runs an item tower, with its weights of that moment, over the catalogue."""
        run = chunked(lambda rows: tower(self.features(rows)), tf.int32)

        def outputs() -> np.ndarray:
            chunks = run(tf.range(self.table.height))
            first = next(chunks)
            # Filled in place, since joining the chunks would need the memory twice.
            whole = aligned_empty((self.table.height, *first.shape[1:]), first.dtype)
            for at, chunk in enumerate(itertools.chain([first], chunks)):
                whole[at * CHUNK : (at + 1) * CHUNK] = chunk
            return whole

        return outputs
