"""Training and predicting on the rows that were shown. Both ranking stages use this."""

from collections.abc import Callable, Collection

import numpy as np
import tensorflow as tf

from tfrec.config import Config
from tfrec.config.stages import Training
from tfrec.data.grouping import in_batches
from tfrec.data.log import TRAIN, VALID
from tfrec.data.sampling import head_weights, sample_rows, trainable
from tfrec.funnel.inputs import Inputs
from tfrec.layers.base import Tensors
from tfrec.models.task_heads import TaskHeads, task_logits
from tfrec.pipeline import metrics
from tfrec.pipeline.batches import Batches, Shuffle, batch_size
from tfrec.pipeline.examples import Examples, capped, traced
from tfrec.pipeline.threads import mapped

ToInputs = Callable[[Tensors, Tensors], Tensors]
PREDICTED_AT_ONCE = 4096
_ADAPTED_ON, _VALIDATED_ON = 50_000, 100_000
# Retrieved candidates have no per-candidate columns, so training sometimes hides them.
_HIDDEN_CANDIDATE_COLUMNS = 0.1


def model_inputs(names: Collection[str], inputs: Inputs, make: ToInputs) -> ToInputs:
    """`make` takes a request and its candidates. Whatever it gives beyond these `names` is never computed."""

    def to_inputs(state: Tensors, candidates: Tensors) -> Tensors:
        # Only retrieval reads earlier queries, and they are most of the text.
        state = state | {name: state[name][:, :0] for name in state.keys() & {"past_queries"}}
        made = candidates | make(inputs.request(state), candidates)
        return {name: made[name] for name in names if name in made}

    return to_inputs


def on_rows(function: Callable[[Tensors, Tensors], tf.Tensor | Tensors], examples: Examples) -> Callable:
    """Turns a function of state and shown candidates into one of event rows."""
    run = traced(function)

    def apply(rows: np.ndarray) -> np.ndarray | Tensors:
        parts = mapped(
            lambda part: run(examples.state(part), examples.shown(part)), in_batches(rows, PREDICTED_AT_ONCE)
        )
        return tf.nest.map_structure(lambda *arrays: np.concatenate(arrays), *parts)

    return apply


def adapt(model: TaskHeads, to_inputs: ToInputs, examples: Examples, seed: int) -> None:
    def numbers(state: Tensors, shown: Tensors) -> Tensors:
        return {name: each for name, each in to_inputs(state, shown).items() if name.endswith(("numbers", "signals"))}

    model.adapt(on_rows(numbers, examples)(capped(examples.log.rows(TRAIN), _ADAPTED_ON, seed)))


def with_targets(to_inputs: ToInputs) -> Callable[..., tuple]:
    return lambda state, shown, *targets_and_weights: (to_inputs(state, shown), *targets_and_weights)


def labelled_batches(
    to_inputs: ToInputs, examples: Examples, settings: Training, config: Config, row_weights: np.ndarray | None = None
) -> Batches:
    """The training rows, with negatives sampled afresh in each epoch. `row_weights` has one for every event row."""
    keep, train = config.sampling.keep_negatives, examples.log.rows(TRAIN)
    share = keep + (1 - keep) * float(examples.labels[train].any(axis=1).mean()) if keep < 1 else 1.0

    def sampled(places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return places[sample_rows(examples.labels[train[places]], keep, rng)] if keep < 1 else places

    def gather(places: np.ndarray, rng: np.random.Generator) -> tuple:
        rows = train[np.sort(places)]
        shown, labels = examples.shown(rows), examples.labels[rows]
        hidden = rng.random(len(rows)) < _HIDDEN_CANDIDATE_COLUMNS
        shown["candidate_codes"][hidden], shown["candidate_numbers"][hidden] = 0, np.nan
        weights = head_weights(labels, examples.schema.parents, keep)
        weights *= 1 if row_weights is None else row_weights[rows, None]
        return examples.state(rows), shown, labels[:, None], weights[:, None]

    shuffle = Shuffle(len(train), batch_size(settings, share * len(train)), config.seed, sampled, share)
    return Batches(shuffle, gather, with_targets(to_inputs))


def label_score(model: TaskHeads, to_inputs: ToInputs, examples: Examples, seed: int) -> Callable[[], float]:
    """The mean over tasks of the share of log loss saved against the task's mean, on validation rows."""
    schema, valid = examples.schema, capped(examples.log.rows(VALID), _VALIDATED_ON, seed)
    labels = examples.labels[valid]
    counted = trainable(labels, schema.parents)

    def probabilities(state: Tensors, shown: Tensors) -> tf.Tensor:
        inputs = to_inputs(state, shown)
        return model.probabilities(inputs, task_logits(model(inputs)))[:, 0]

    predict = on_rows(probabilities, examples)

    def score() -> float:
        p, gains, weights = predict(valid), [], []
        for index, task in enumerate(schema.tasks):
            if (rows := counted[:, index]).any() and task.weight:
                baseline = metrics.log_loss(labels[rows, index], np.full(rows.sum(), task.prior))
                gains.append(1 - metrics.log_loss(labels[rows, index], p[rows, index]) / baseline)
                weights.append(task.weight)
        return float(np.average(gains, weights=weights)) if gains else 0.0

    return score
