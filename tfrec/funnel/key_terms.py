"""Relevance control: a query's brands, categories and attributes, which its results must have."""

from collections.abc import Callable

import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.config.stages import Relevance
from tfrec.funnel.catalogue import Catalogue
from tfrec.layers.folding import units
from tfrec.layers.lookup import Lookup, string_tensor
from tfrec.layers.phrases import PhraseMatcher, whole_phrase_keys
from tfrec.layers.tensors import CHUNK, chunked, compact, frozen, take
from tfrec.layers.tokenizer import ITEM_CHARACTERS, QUERY_CHARACTERS

_PLACEHOLDER = (
    r"(?i)^[\W\d]*((others?|unknown|generic|unbranded|no ?(brand|name)|none|null|n/?a|misc|various|"
    r"无品牌|無品牌|其他|其它|无|未知|ノーブランド品?|その他|sonstige|autres?|otros?)[\W\d]*)*$"
)
# A term is dropped if it would have removed more than this share of the positives of the queries that have it.
# People do click other brands when shown them, yet a named brand is what they least want replaced.
_TOLERATED, _TOLERATED_FOR_BRANDS = 0.03, 0.4
_BRAND = 0
_MOST_PER_QUERY = 8


def _phrases(items: pl.DataFrame, settings: Relevance) -> pl.DataFrame:
    """`phrase`, its `term` number (shared by synonyms), the term's `group`, and whether the user `listed` it."""
    columns = ["brand", "category", "top_category", *(f"feature/{name}" for name in settings.attributes)]
    frames = [pl.DataFrame(schema={"phrase": pl.String, "group": pl.Int32})]
    for group, column in enumerate(columns):
        if column in items:
            values = items[column].str.split(",").explode() if column.startswith("feature/") else items[column]
            values = values.drop_nulls().unique().sort()
            frames.append(pl.DataFrame({"phrase": values.filter(~values.str.contains(_PLACEHOLDER)), "group": group}))
    frames += [
        pl.DataFrame({"phrase": [phrase]}).with_columns(group=len(columns) + at)
        for at, phrase in enumerate(settings.key_terms)
    ]

    def keys(phrases: list[str]) -> list[int]:
        return whole_phrase_keys(phrases)[0].tolist()

    table = pl.concat(frames, how="vertical_relaxed")
    table = table.with_columns(key=pl.Series(keys(table["phrase"].to_list()), dtype=pl.Int64))
    table = table.filter(~pl.col("key").is_in([0, *keys(settings.ignored_terms)])).unique(
        "key", keep="first", maintain_order=True
    )
    table = table.with_row_index("term", 1).with_columns(listed=pl.col("key").is_in(keys(settings.key_terms)))
    for group_phrases in settings.synonyms:
        members = pl.DataFrame({"phrase": group_phrases, "key": keys(group_phrases)})
        named = pl.col("key").is_in(members["key"].to_list())
        shared = table.filter(named).head(1).drop("phrase", "key").join(members.unique("key"), how="cross")
        table = pl.concat([table.filter(~named), shared], how="diagonal")
    return table


def _found(matches: Callable[[tf.Tensor], tf.Tensor], texts: tf.Tensor, limit: int) -> pl.DataFrame:
    """The distinct (`row`, `term`) pairs of the texts."""
    frames = []
    for index, terms in enumerate(chunked(lambda text: matches(units(text, limit)))(texts)):
        places = np.nonzero(terms)
        frames.append(pl.DataFrame({"row": places[0] + index * CHUNK, "term": terms[places].astype(np.int64)}))
    return pl.concat(frames).unique()


class KeyTerms:
    """An item passes if, of each kind of key term in the query, it has at least one.

    An item has a term if its text does, but one with a brand of its own has no other brand. `positives` (`query`,
    `item` row, `count`) are the training split's.
    """

    def __init__(self, catalogue: Catalogue, settings: Relevance, positives: pl.DataFrame) -> None:
        phrases = _phrases(catalogue.table, settings).with_columns(pl.col("term").cast(pl.Int64))
        terms = phrases.select("term", "group", "listed").unique()
        self._stride = int(terms["term"].to_numpy().max(initial=0)) + 1
        matcher = PhraseMatcher(phrases["phrase"].to_list(), phrases["term"].to_numpy())
        mentions = _found(matcher.everywhere, catalogue.texts, ITEM_CHARACTERS).join(terms, "term")
        is_brand = pl.col("group") == _BRAND
        brands = catalogue.table["brand"] if "brand" in catalogue.table else pl.Series([None], dtype=pl.String)
        own = _found(matcher.everywhere, string_tensor(brands), ITEM_CHARACTERS).with_columns(own=True)
        branded = np.flatnonzero((~brands.str.contains(_PLACEHOLDER)).fill_null(False).to_numpy())
        mentions = mentions.join(own, ["row", "term"], "left").with_columns(
            has=~is_brand | pl.col("own").is_not_null() | ~pl.col("row").is_in(branded.tolist())
        )
        had = mentions.filter("has").select(item="row", term="term")

        # A brand that is mostly seen in other brands' titles is an ordinary word.
        ordinary = mentions.group_by("term").agg(pl.col("has").mean()).filter(pl.col("has") < 0.5)["term"]
        asked = _found(matcher.longest, string_tensor(positives["query"]), QUERY_CHARACTERS).join(terms, "term")
        judged = asked.join(
            positives.with_columns(row=pl.int_range(pl.len()), item=pl.col("item").cast(pl.Int64)), "row"
        )
        judged = judged.join(had.with_columns(has=True), ["item", "term"], "left")
        judged = judged.with_columns(lost=pl.col("count") * ~pl.col("has").any().over("row", "group"))
        losses = judged.group_by("term", "group").agg(share=pl.col("lost").sum() / pl.col("count").sum())
        harmful = losses.filter(pl.col("share") > pl.when(is_brand).then(_TOLERATED_FOR_BRANDS).otherwise(_TOLERATED))[
            "term"
        ]
        dropped = pl.col("term").is_in([*ordinary, *harmful]) & ~pl.col("listed")

        self.phrases = phrases.filter(~dropped)["phrase"].to_list()
        groups = np.full(self._stride, -1, np.int32)
        kept = terms.filter(~dropped)
        groups[kept["term"].to_numpy()] = kept["group"].to_numpy()
        # Dropped terms stay in the matcher: "dog food" must not turn into "food" by being dropped.
        self._matcher, self._groups = matcher, frozen(groups)
        pairs = had.join(kept, "term").select(pl.col("item") * self._stride + pl.col("term")).to_series()
        self._had = Lookup(pairs.sort().to_numpy())

    def passes(self, query_units: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        """[B, N] for item `rows` [B, N]."""
        terms = self._matcher.longest(query_units)
        terms = compact(terms, take(self._groups, terms) >= 0)[:, :_MOST_PER_QUERY]
        groups = take(self._groups, terms)
        has = self._had(tf.cast(rows, tf.int64)[:, None] * self._stride + tf.cast(terms, tf.int64)[..., None]) > 0
        same_kind = groups[:, :, None] == groups[:, None]
        satisfied = tf.reduce_any(same_kind[..., None] & has[:, None], axis=2)
        return tf.reduce_all(satisfied | (terms == 0)[..., None], axis=1)
