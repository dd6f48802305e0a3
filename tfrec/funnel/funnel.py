"""retrieve -> pre-rank -> rank -> calibrate -> fuse."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfrec.config import Config
from tfrec.funnel.candidates import MOST_RESULTS, keep_best
from tfrec.funnel.evidence import Evidence
from tfrec.funnel.inputs import Inputs
from tfrec.funnel.retriever import Retriever
from tfrec.layers.base import MASKED, Tensors
from tfrec.layers.fusion import FORMULAS
from tfrec.layers.standing import standing
from tfrec.layers.tensors import frozen, per_candidate, take, unflatten
from tfrec.models.matcher import Matcher
from tfrec.models.ranker import Ranker
from tfrec.models.relevance import RelevanceHead
from tfrec.models.three_tower import ThreeTower

# From item rows [B, N], and whether only the few that the pre-ranker needs, to readings [B, N, width].
ReadStatistics = Callable[[tf.Tensor, bool], tf.Tensor]


@dataclass
class Funnel:
    """The stages that a run has. Training fills them in one by one.

    In the methods, `request` comes from `request`, `candidates` are as in `tfrec.funnel.candidates` with their
    `statistics`, `described` are the features of items that the catalogue lacks, and `options` may hold a request's
    narrowing and its fusion `weights` and `exponents`.
    """

    config: Config
    inputs: Inputs
    retriever: Retriever | None = None
    evidence: Evidence | None = None
    ranker: Ranker | None = None
    matcher: Matcher | None = None
    relevance: RelevanceHead | None = None
    preranker: ThreeTower | None = None

    def __post_init__(self) -> None:
        self.schema = schema = self.inputs.schema
        self.fusion = FORMULAS[self.config.fusion.formula](
            self.config.fusion, [task.name for task in schema.tasks], schema.parents
        )

    def set_preranker(self, model: ThreeTower) -> None:
        self.preranker, self._item_cache = model, frozen(self.inputs.catalogue.for_every_row(model.item_outputs)())

    def request(self, state: Tensors) -> Tensors:
        request = self.inputs.request(state)
        return self.retriever.with_vector(request) if self.retriever else request

    def prior(self, candidates: Tensors) -> tf.Tensor:
        """Retrieval's score as a logit."""
        assert self.retriever
        widened = 1 + self.retriever.word_weight / self.retriever.model.score_scale
        return candidates["retrieval_score"] / (self.retriever.model.settings.temperature * widened)

    def relevance_inputs(self, request: Tensors, candidates: Tensors, described: Tensors | None = None) -> Tensors:
        """The relevance head's inputs, and the ranker's raw `logits`."""
        assert self.ranker and self.evidence
        inputs = self.inputs.pairs(request, candidates, described)
        logits = self.ranker(inputs)
        scores, pair = [candidates["retrieval_score"]], inputs["pair_signals"]
        signals, rising = [self.evidence(inputs, candidates, described)], [logits[..., :1]]
        if width := self.schema.statistics_width(per_candidate=True):
            # Other people's actions, which the logits reflect too, may only ever count for an item.
            statistics = self.inputs.candidate_statistics
            rising.append(statistics.rising(pair[..., :width]))
            signals.append(
                tf.gather(pair, np.array([*statistics.personal, *range(width, pair.shape[-1])], np.int32), axis=2)
            )
        else:
            scores.append(logits[..., 0])
            signals += [logits, pair]
        if self.matcher:
            scores += [candidates["word_score"], self.matcher(self.matcher_inputs(inputs))]
            signals.append(scores[-1][..., None])
        signals += [standing(scores, candidates["real"]), per_candidate(request["request_signals"], logits)]
        joined = {"signals": tf.concat(signals, axis=-1), "rising_signals": tf.concat(rising, axis=-1)}
        return joined | {"prior": self.prior(candidates), "logits": logits}

    def matcher_inputs(self, ranker_inputs: Tensors) -> Tensors:
        """Without the statistics, which the relevance head weighs itself."""
        width = self.schema.statistics_width(per_candidate=True)
        return ranker_inputs | {"pair_signals": ranker_inputs["pair_signals"][..., width:]}

    def preranker_inputs(self, request: Tensors, candidates: Tensors, described: Tensors | None = None) -> Tensors:
        """Shown rows have no retrieval scores, and get zeros for what follows from them."""
        rows = candidates["rows"]
        items = described or self.inputs.item_features(candidates)
        inputs = request | {name: unflatten(items[name], rows) for name in ("item_codes", "item_numbers")}
        crosses = [self.inputs.few_statistics(candidates)]
        if self.schema.has_history:
            crosses.append(self.inputs.history_signals(request, inputs["item_codes"]))
        inputs["cross_signals"] = tf.concat(crosses, axis=-1)
        if "retrieval_score" not in candidates:
            prior = popularity = tf.zeros(tf.shape(rows))
            scores = [prior, prior]
        else:
            assert self.evidence
            prior, popularity = self.prior(candidates), self.evidence.popularity(rows)
            scores = [candidates["retrieval_score"], candidates["word_score"]]
        signals = [tf.stack([*scores, popularity], axis=-1), standing(scores, candidates["real"])]
        return inputs | {"retrieval_signals": tf.concat(signals, axis=-1), "prior": prior}

    def scored(
        self,
        logits: tf.Tensor,
        wanted: tf.Tensor | None,
        candidates: Tensors,
        described: Tensors | None,
        options: Tensors,
    ) -> Tensors:
        """From calibrated `logits` and the relevance logits `wanted`: `p`, `relevance` and the `score`.

        `wanted` is the log chance of being the first task's positive. Less the log of that task's probability once
        shown, it is the log chance of belonging on the page. `relevance` is that chance over the best candidate's.
        """
        real, rows = candidates["real"], candidates["rows"]
        p = tf.where(real[..., None], tf.sigmoid(logits), 0.0)
        fused = tf.cast(real, tf.float32)
        if self.schema.labelled:
            price = unflatten((described or self.inputs.item_features(candidates))["item_price"], rows)
            fused = self.fusion(p, real, price, options.get("weights"), options.get("exponents"))
        if wanted is None:
            return {"p": p, "relevance": tf.cast(real, tf.float32), "score": fused}
        belongs = tf.where(
            real, wanted - tf.math.log_sigmoid(logits[..., 0]) if self.schema.labelled else wanted, MASKED
        )
        belongs = tf.maximum(belongs - tf.reduce_max(belongs, axis=1, keepdims=True), -60.0)
        factor = tf.exp(self.config.fusion.relevance_exponent * belongs)
        # Low relevance must lower a negative score too.
        score = fused * tf.where(fused < 0, 2 - factor, factor)
        return {"p": p, "relevance": tf.where(real, tf.exp(belongs), 0.0), "score": score}

    def prerank(
        self, request: Tensors, candidates: Tensors, options: Tensors, described: Tensors | None = None
    ) -> Tensors:
        assert self.preranker
        inputs = self.preranker_inputs(request, candidates, described)
        items = self.preranker.item_outputs(inputs) if described else take(self._item_cache, candidates["rows"])
        outputs = self.preranker.upper(inputs, items)
        logits = self.preranker.calibration.logits(outputs["logits"])
        return candidates | self.scored(logits, outputs["relevance"], candidates, described, options)

    def rank(
        self, request: Tensors, candidates: Tensors, options: Tensors, described: Tensors | None = None
    ) -> Tensors:
        assert self.ranker
        if self.relevance:
            inputs = self.relevance_inputs(request, candidates, described)
            logits, wanted = inputs["logits"], self.relevance(inputs)
        else:
            logits, wanted = self.ranker(self.inputs.pairs(request, candidates, described)), None
        return candidates | self.scored(self.ranker.calibration.logits(logits), wanted, candidates, described, options)

    def refine(
        self, request: Tensors, retrieved: Tensors, options: Tensors, read: ReadStatistics | None = None
    ) -> dict[str, Tensors]:
        """The lists after the stages that follow retrieval, best first. Without `read`, they come with `statistics`."""
        lists, candidates = {}, retrieved
        if self.preranker:
            candidates = candidates | ({"few_statistics": read(candidates["rows"], True)} if read else {})
            keep = tf.maximum(self.config.preranker.keep, tf.reduce_max(options.get("k", 0)))
            lists["preranker"] = candidates = keep_best(self.prerank(request, candidates, options), keep)
            if "k" in options:
                # Only a request that asked for more than `keep` gets more, whatever it is batched with.
                own = tf.range(keep) < tf.maximum(self.config.preranker.keep, options["k"])[:, None]
                candidates = candidates | {"real": candidates["real"] & own}
        if self.ranker:
            candidates = candidates | ({"statistics": read(candidates["rows"], False)} if read else {})
            lists["ranker"] = keep_best(self.rank(request, candidates, options), MOST_RESULTS)
        return lists

    def recommend(self, state: Tensors, read: ReadStatistics, options: Tensors) -> tuple[dict[str, Tensors], tf.Tensor]:
        """Each stage's list, in order, and whether the key-term filter was relaxed."""
        assert self.retriever
        request = self.request(state)
        retrieved, relaxed = self.retriever.retrieve(state, request, options)
        return {"retrieval": retrieved, **self.refine(request, retrieved, options, read)}, relaxed
