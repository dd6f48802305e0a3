"""A log in the form that Keras's `fit`, `evaluate` and `predict` take: `tfrec.Data`."""

import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import tensorflow as tf

from tfrec.config import Config, load_config, parse_config
from tfrec.data.deleted import deleted_users
from tfrec.data.grouping import in_batches
from tfrec.data.log import TEST, TRAIN
from tfrec.data.preparation import prepare
from tfrec.data.prepared import Prepared
from tfrec.data.sampling import keep_rates
from tfrec.errors import UserError
from tfrec.layers.base import LayerOrConfig
from tfrec.models.base import Model
from tfrec.models.mgdspr import MGDSPR
from tfrec.pipeline.batches import Batches, finite
from tfrec.pipeline.examples import specs
from tfrec.pipeline.fitting import Fitter
from tfrec.pipeline.keras_funnel import TrainedFunnel, split_number, stage_of
from tfrec.pipeline.prepare import print_notes
from tfrec.pipeline.retrieval_batches import RetrievalBatches
from tfrec.pipeline.shown_rows import PREDICTED_AT_ONCE, ToInputs, adapt, labelled_batches, with_targets
from tfrec.pipeline.train import learn_terms, set_up
from tfrec.pipeline.train_preranker import preranker_inputs
from tfrec.pipeline.train_ranker import ranker_inputs
from tfrec.pipeline.train_retrieval import adapt_retrieval
from tfrec.pipeline.trained import Trained, make_inputs
from tfrec.pipeline.workbench import Workbench


def _frame(table: Any) -> Any:
    """A `tf.data.Dataset` of column dicts, batched or not, as a frame. Anything else is left to the readers."""
    if not isinstance(table, tf.data.Dataset):
        return table
    if not isinstance(table.element_spec, dict) or table.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise UserError("A dataset must be finite, and its elements dicts from column names to values.")
    batched = all(spec.shape.rank for spec in table.element_spec.values())
    batches = (table.unbatch() if batched else table).batch(2**16).as_numpy_iterator()
    frames = [
        pl.DataFrame({name: each.tolist() if each.dtype == object else each for name, each in batch.items()})
        for batch in batches
    ]
    return pl.concat(frames or [pl.DataFrame()]).with_columns(pl.col(pl.Binary).cast(pl.String))


class Data:
    """Reads and checks the tables, and makes each row's point-in-time features, once for any number of models.

    Args:
        config: A config file, or the same as a dict. It needs no `path` for a table that is given here.
        events, items, users: Each a pandas or Polars frame, or a `tf.data.Dataset` of column dicts.
        scratch: Where to keep the prepared log while this object lives. Default: the system's temporary folder.
    """

    def __init__(
        self,
        config: Config | Mapping[str, Any] | Path | str,
        *,
        events: Any = None,
        items: Any = None,
        users: Any = None,
        scratch: Path | str | None = None,
    ) -> None:
        if isinstance(config, Mapping):
            any_table = {} if (config.get("events") or {}).get("item") else {"stages": ["ranker"]}
            config = parse_config(any_table | dict(config))
        self.config = config if isinstance(config, Config) else load_config(config)
        given = {"events": events, "items": items, "users": users}
        frames = {name: _frame(table) for name, table in given.items() if table is not None}
        self._folder = tempfile.TemporaryDirectory(prefix="tfrec-", dir=scratch)
        deleted = deleted_users(Path(self._folder.name), self.config)
        print_notes(prepare(self.config, Path(self._folder.name), frames=frames, deleted=deleted))
        self.prepared = Prepared(Path(self._folder.name), self.config)
        self.schema = self.prepared.schema

    @cached_property
    def bench(self) -> Workbench:
        """What training shares, without any model. It has no item that only test rows know."""
        return set_up(self.config, self.prepared, Fitter(), Trained({}, learn_terms(self.prepared)))

    @cached_property
    def _with_test(self) -> Workbench:
        if not self.prepared.log.items["in_test_only"].any():
            return self.bench
        inputs = make_inputs(self.config, self.prepared, self.bench.trained.terms, with_test=True)
        return set_up(self.config, self.prepared, Fitter(), self.bench.trained, inputs)

    def model(
        self,
        kind: type,
        *,
        expert_layer: LayerOrConfig = None,
        tower_layer: LayerOrConfig = None,
        **settings: Any,
    ) -> Model:
        """A new model with its bins and scales fitted. `settings` replace those of the config's section for it."""
        stage, bench = stage_of(kind), self.bench
        if stage != "ranker" and not self.schema.has_items:
            raise UserError(f"{kind.__name__} needs events.item.")
        section = getattr(self.config, stage).model_dump(exclude_unset=True) | settings
        chosen = getattr(parse_config({"events": {"item": "item"}, "stages": ["retrieval"], stage: section}), stage)
        layers = {"expert_layer": expert_layer, "tower_layer": tower_layer}
        own: dict[str, Any] = {name: layer for name, layer in layers.items() if layer is not None}
        if stage == "retrieval":
            terms = bench.trained.terms
            model = kind(self.schema, chosen, terms.vocabulary.size if terms else 0, name=stage, **own)
            for inputs in (bench.funnel.inputs, self._with_test.funnel.inputs):
                inputs.history_length = max(inputs.history_length, chosen.windows.length)
            adapt_retrieval(model, self._training_batches(model), bench.funnel.inputs)
        else:
            keep = self.config.sampling.keep_negatives if self.schema.labelled else 1.0
            model = kind(self.schema, chosen, keep, name=stage, **own)
            adapt(model, self._to_inputs(model), bench.examples, self.config.seed)
        if self.schema.labelled or stage == "retrieval":
            batches = self._training_batches(model)
            model.epoch_steps = batches.shuffle.steps_per_epoch
            if not model.built:
                model.build_for(batches.epochs().element_spec[0])
        return model

    def _bench_of(self, split: int) -> Workbench:
        return self._with_test if split == TEST else self.bench

    def _to_inputs(self, model: Model, split: int = TRAIN) -> ToInputs:
        funnel = self._bench_of(split).funnel
        return ranker_inputs(funnel.inputs) if stage_of(type(model)) == "ranker" else preranker_inputs(funnel)

    def _retrieval(self, model: Model, split: int) -> RetrievalBatches:
        bench = self._bench_of(split)
        return RetrievalBatches(bench.examples, bench.funnel.inputs, self.config, model.settings, split)

    def _training_batches(self, model: Model, weights: np.ndarray | None = None) -> Batches:
        if isinstance(model, MGDSPR):
            return self._retrieval(model, TRAIN).batches(weights)
        return labelled_batches(self._to_inputs(model), self.bench.examples, model.settings, self.config, weights)

    def rows(self, split: str = "test", model: Model | None = None) -> pl.DataFrame:
        """A split's rows with your own columns, in the order of `predict`. MGDSPR reads only the positives."""
        number = split_number(split)
        rows = self._retrieval(model, number).rows if isinstance(model, MGDSPR) else self.prepared.log.rows(number)
        return self.prepared.source(rows)

    def _weights(self, column: str | None) -> np.ndarray | None:
        if column is None:
            return None
        cells = self.prepared.source_column(column)
        weights = None if cells is None or cells.dtype.is_nested() else cells.cast(pl.Float32, strict=False)
        if weights is None or weights.has_nulls() or not (weights.is_finite() & (weights >= 0)).all():
            raise UserError(
                f"sample_weight must name an events column with a number from 0 up in every row, not {column!r}."
            )
        return weights.to_numpy()

    def batches(self, model: Model, split: str = "train", *, sample_weight: str | None = None) -> tf.data.Dataset:
        """One epoch of (inputs, targets, weights). Training rows are sampled and shuffled anew each time it is read."""
        number, weights = split_number(split), self._weights(sample_weight)
        if not (self.schema.labelled or isinstance(model, MGDSPR)):
            raise UserError("Without tasks this model learns from retrieved items: `funnel` trains it, not `fit`.")
        if number == TRAIN:
            return self._training_batches(model, weights).epochs()
        if isinstance(model, MGDSPR):
            return self._retrieval(model, number).batches(weights).in_order()
        rows, rates = self.prepared.log.rows(number), keep_rates(self.schema.parents, model.keep_negatives)
        if not len(rows):
            raise UserError(f"The log has no {split} rows.")
        examples, to_inputs = self._bench_of(number).examples, self._to_inputs(model, number)

        def gather(part: np.ndarray) -> tuple:
            labels = examples.labels[part]
            # The heads' logits are those of sampled rows, so their loss must see negatives as rarely.
            counted = np.where(labels == 1, 1, rates) * (1 if weights is None else weights[part, None])
            return examples.state(part), examples.shown(part), labels[:, None], counted[:, None].astype(np.float32)

        parts = in_batches(rows, PREDICTED_AT_ONCE)
        return finite(lambda: map(gather, parts), len(parts), specs(gather(parts[0])), with_targets(to_inputs))

    def funnel(self, *models: Model) -> TrainedFunnel:
        """Joins fitted models, one for a stage at most, and trains what must lie between them."""
        return TrainedFunnel(self.bench, self._with_test, models)
