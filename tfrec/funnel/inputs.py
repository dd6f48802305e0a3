"""State and candidates to model inputs. Training and service both go through here.

A request's *state* is a dict of tensors with B rows, from the prepared log, an export's snapshot or a live store:

    user_codes, user_numbers                     the encoded profile: zeros and NaN for a guest
    query, time                                  raw text, and milliseconds
    scene_codes, scene_numbers                   the encoded scene
    history_items, history_times, history_tasks  [B, L], latest first: item rows (0 pads), milliseconds, task bits
    past_queries                                 [B, few] raw text
    statistics                                   the raw readings that do not depend on the candidate
"""

from collections.abc import Mapping

import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.config import Config
from tfrec.features.fields import FIRST_CODE
from tfrec.features.schema import Schema
from tfrec.features.statistics import MS_PER_DAY
from tfrec.funnel.catalogue import Catalogue
from tfrec.funnel.synonyms import Synonyms
from tfrec.layers.base import Tensors
from tfrec.layers.clock_signals import ClockSignals
from tfrec.layers.field_encoder import FieldEncoder, days
from tfrec.layers.folding import units
from tfrec.layers.match_signals import history_match, query_match, recency_weights
from tfrec.layers.statistic_signals import StatisticSignals
from tfrec.layers.tensors import as_float, unflatten
from tfrec.layers.tokenizer import QUERY_CHARACTERS, Tokenizer, Vocabulary
from tfrec.models.ranker import HISTORY_LENGTH, MATCHED_ATTRIBUTES


class Inputs:
    def __init__(
        self,
        config: Config,
        schema: Schema,
        vocabularies: Mapping[str, pl.Series],
        items: pl.DataFrame,
        terms: Vocabulary | None,
    ) -> None:
        self.schema = schema
        self.history_length = max(config.retrieval.windows.length, HISTORY_LENGTH)
        self.tokenizer = Tokenizer(terms) if terms else None
        self.catalogue = Catalogue(schema, vocabularies, items, self.tokenizer)
        self.scene, self.candidate = (
            FieldEncoder(name, schema.fields[name], vocabularies) for name in ("scene", "candidate")
        )
        self._synonyms = Synonyms(config.relevance.synonyms) if config.relevance.synonyms else None
        self._clock = ClockSignals(config.features.time_zone, config.features.country) if schema.has_time else None
        self._request_statistics = StatisticSignals(schema, per_candidate=False)
        self.candidate_statistics = StatisticSignals(schema, per_candidate=True)
        self._few_statistics = StatisticSignals(schema, per_candidate=True, few=True)
        every, few = (schema.statistics_of(per_candidate=True, few=each) for each in (False, True))
        self._few_columns = np.flatnonzero(
            [each in few for each in every for _ in range(each.width(len(schema.actions)))]
        )

    def encoded_scene(self, columns: Tensors, like: tf.Tensor) -> Tensors:
        return {f"scene_{name}": values for name, values in self.scene(columns, like).items()}

    def item_features(self, candidates: Tensors) -> Tensors:
        """The catalogue's flat features, at the candidates' own `price` where they have one."""
        rows = tf.reshape(candidates["rows"], [-1])
        features = self.catalogue.features(rows)
        if "price" not in candidates:
            return features
        return self.catalogue.repriced(features, tf.reshape(candidates["price"], [-1]))

    def few_statistics(self, candidates: Tensors) -> tf.Tensor:
        """The pre-ranker's signals, from the candidates' `few_statistics` or from all their `statistics`."""
        if "few_statistics" in candidates:
            return self._few_statistics(candidates["few_statistics"])
        return self._few_statistics(tf.gather(candidates["statistics"], self._few_columns, axis=2))

    def _query(self, state: Tensors) -> Tensors:
        assert self.tokenizer
        past = state["past_queries"]
        texts, places = tf.unique(tf.concat([state["query"], tf.reshape(past, [-1])], 0))
        own, earlier = tf.split(places, [tf.size(state["query"]), -1])
        text_units = units(texts, QUERY_CHARACTERS)
        tokens = self.tokenizer.query(self._synonyms(text_units) if self._synonyms else text_units)
        inputs = {f"query_{name}": tf.gather(values, own) for name, values in tokens.items()}
        return inputs | {
            "query_units": tf.gather(text_units, own),
            "query_shares": self.tokenizer.weight_share(inputs["query_words"]),
            "past_query_words": unflatten(tf.gather(tokens["words"], earlier), past),
        }

    def _history(self, state: Tensors) -> Tensors:
        items, times, tasks = (
            state[f"history_{name}"][:, : self.history_length] for name in ("items", "times", "tasks")
        )
        bits = tf.bitwise.bitwise_and(tasks[..., None], 1 << np.arange(len(self.schema.tasks), dtype=np.int32))
        return {
            "history_items": items,
            "history_real": items > 0,
            "history_codes": self.catalogue.column("codes", items),
            "history_ages": tf.nn.relu(as_float(state["time"][:, None] - times) / MS_PER_DAY),
            "history_actions": as_float(bits > 0),
        }

    def request(self, state: Tensors) -> Tensors:
        """Everything that does not depend on the candidates."""
        inputs = {name: state[name] for name in ("user_codes", "user_numbers", "scene_codes", "scene_numbers", "time")}
        signals = [self._request_statistics(state["statistics"])]
        if self._clock:
            signals.append(self._clock(state["time"]))
        if self.schema.has_query:
            inputs |= self._query(state)
            signals.append(tf.math.log1p(tf.reduce_sum(as_float(inputs["query_words"] > 0), axis=1, keepdims=True)))
        if self.schema.has_history:
            inputs |= self._history(state)
        return inputs | {"request_signals": tf.concat(signals, axis=1)}

    def word_scores(self, request: Tensors, rows: tf.Tensor, items: Tensors) -> tf.Tensor:
        index = self.catalogue.word_index
        if index is None:
            return tf.zeros(tf.shape(rows))
        return index.score_items(request["query_terms"], items["item_terms"], items["item_term_owners"], tf.shape(rows))

    def history_signals(self, request: Tensors, codes: tf.Tensor) -> tf.Tensor:
        slots = list(self.schema.item_slots(*MATCHED_ATTRIBUTES).values())
        own, past = (tf.gather(each, slots, axis=2) for each in (codes, request["history_codes"][:, :HISTORY_LENGTH]))
        return history_match(
            past, own * tf.cast(own >= FIRST_CODE, tf.int32), request["history_real"][:, :HISTORY_LENGTH]
        )

    def _number_signals(self, request: Tensors, numbers: tf.Tensor) -> list[tf.Tensor]:
        """The item's age by each of its times, and its price against what the user has been taking."""
        signals = []
        for index, field in enumerate(self.schema.numeric("item")):
            if field.type == "time" and self.schema.has_time:
                hours = 24 * (days(request["time"])[:, None] - numbers[..., index])
                signals.append(tf.math.log1p(tf.where(hours < 0, 0.0, hours)))
            elif field.name == "price" and self.schema.has_history:
                past = self.catalogue.column("numbers", request["history_items"])[..., index]
                weights = recency_weights(tf.math.is_finite(past))
                usual = tf.reduce_sum(tf.math.multiply_no_nan(past, weights), axis=1) / tf.reduce_sum(weights, axis=1)
                signals.append(numbers[..., index] - usual[:, None])
        return [signal[..., None] for signal in signals]

    def pairs(self, request: Tensors, candidates: Tensors, items: Tensors | None = None) -> Tensors:
        """The ranker's inputs. `candidates` has `rows` and `statistics`, and may have encoded `candidate_*` columns.

        `items` are the candidates' flat features, by default the catalogue's.
        """
        rows = candidates["rows"]
        items = items or self.item_features(candidates)
        inputs = request | {name: unflatten(items[name], rows) for name in ("item_codes", "item_numbers")}
        widths = sum(field.slots for field in self.schema.discrete("candidate")), len(self.schema.numeric("candidate"))
        for name, width, missing in zip(("candidate_codes", "candidate_numbers"), widths, (0, np.nan), strict=True):
            unset = tf.fill([tf.shape(rows)[0], tf.shape(rows)[1], width], missing)
            inputs[name] = candidates.get(name, unset)
        signals = [
            self.candidate_statistics(candidates["statistics"]),
            *self._number_signals(request, inputs["item_numbers"]),
        ]
        if self.schema.has_query:
            inputs["item_words"] = unflatten(items["item_words"], rows)
            signals.append(query_match(request["query_words"], request["query_shares"], inputs["item_words"]))
            word_scores = (
                candidates["word_score"] if "word_score" in candidates else self.word_scores(request, rows, items)
            )
            signals.append(word_scores[..., None])
        if self.schema.has_history:
            signals.append(self.history_signals(request, inputs["item_codes"]))
        return inputs | {"pair_signals": tf.concat(signals, axis=-1)}
