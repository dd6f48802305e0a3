"""The default optimizer. A step's cost does not grow with the embedding tables."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf
import tf_keras as keras

from tfrec.config.stages import Training
from tfrec.layers.embedding import summed_by_place

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7
_MOST_AVERAGED_STEPS, _FEWEST_AVERAGED_STEPS = 100, 24
Pairs = list[tuple[Any, tf.Variable]]


def is_table(variable: tf.Variable) -> bool:
    return "embeddings" in variable.name


@keras.saving.register_keras_serializable("tfrec")
class TableAwareOptimizer(keras.optimizers.legacy.Optimizer):
    """AdamW or Adagrad on dense weights, and Adagrad on the looked-up rows of tables. Adam would move every row.

    Each step shrinks dense kernels by the share `weight_decay`. With `averaged_steps`, it also keeps a moving average
    of the dense weights, which `WeightAverage` puts to use.
    """

    def __init__(
        self,
        learning_rate: float = 0.002,
        table_learning_rate: float = 0.05,
        table_accumulator: float = 1e-6,
        weight_decay: float = 0.0,
        dense: str = "adam",
        clip_norm: float | None = None,
        averaged_steps: int = 0,
        name: str = "TableAwareOptimizer",
    ) -> None:
        super().__init__(name, gradient_transformers=[self._clipped] if clip_norm else None)
        self._set_hyper("learning_rate", learning_rate)
        self.table_learning_rate, self.table_accumulator = table_learning_rate, table_accumulator
        self.weight_decay, self.dense, self.clip_norm = weight_decay, dense, clip_norm
        self.averaged_steps = averaged_steps

    def build(self, variables: Iterable[tf.Variable]) -> None:
        """Makes the optimizer's own variables, which the first step otherwise does."""
        self._create_all_weights(list(variables))

    def _create_slots(self, variables: list[tf.Variable]) -> None:
        for variable in variables:
            if is_table(variable) or self.dense == "adagrad":
                self.add_slot(variable, "squares", keras.initializers.Constant(self.table_accumulator))
            else:
                self.add_slot(variable, "squares")
                self.add_slot(variable, "momentum")
            if self.averaged_steps and not is_table(variable):
                self.add_slot(variable, "average", lambda *_, start=variable, **__: tf.identity(start))

    def _clipped(self, pairs: Pairs) -> Pairs:
        gradients, variables = zip(*pairs, strict=True)
        # A norm over a sparse gradient is right only once each row appears once.
        merged = [
            tf.IndexedSlices(*_merged(each.values, each.indices), each.dense_shape)
            if isinstance(each, tf.IndexedSlices)
            else each
            for each in gradients
        ]
        return list(zip(tf.clip_by_global_norm(merged, self.clip_norm)[0], variables, strict=True))

    def _prepare_local(self, device: str, dtype: tf.DType, state: dict) -> None:
        super()._prepare_local(device, dtype, state)
        step = tf.cast(self.iterations + 1, dtype)
        adam = {"beta1": _BETA_1, "beta2": _BETA_2, "epsilon": _EPSILON}
        adam |= {"beta1_power": _BETA_1**step, "beta2_power": _BETA_2**step}
        state[device, dtype].update(
            adam={name: tf.convert_to_tensor(value) for name, value in adam.items()},
            decay=tf.constant(self.weight_decay),
            newest_share=1 / tf.minimum(step, max(self.averaged_steps, 1)),
        )

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable, apply_state: dict) -> tf.Operation:
        state, squares = apply_state[var.device, var.dtype.base_dtype], self.get_slot(var, "squares").handle
        if self.weight_decay and "kernel" in var.name:
            var.assign_sub(state["decay"] * var, read_value=False)
        if self.dense == "adagrad" or is_table(var):
            done = tf.raw_ops.ResourceApplyAdagrad(var=var.handle, accum=squares, lr=state["lr_t"], grad=grad)
        else:
            momentum = self.get_slot(var, "momentum").handle
            done = tf.raw_ops.ResourceApplyAdam(
                var=var.handle, m=momentum, v=squares, lr=state["lr_t"], grad=grad, **state["adam"]
            )
        if not self.averaged_steps or is_table(var):
            return done
        average = self.get_slot(var, "average")
        return tf.raw_ops.ResourceApplyGradientDescent(
            var=average.handle, alpha=state["newest_share"], delta=average - var
        )

    def _resource_apply_sparse_duplicate_indices(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor, apply_state: dict
    ) -> tf.Operation:
        if not is_table(var):
            return self._resource_apply_dense(tf.scatter_nd(indices[:, None], grad, var.shape), var, apply_state)
        grad, indices = _merged(grad, indices)
        # Only a gather fetches rows ahead of their use, so this is twice as fast as the fused op.
        squares = self.get_slot(var, "squares")
        summed = _rows(squares, indices) + tf.square(grad)
        tf.raw_ops.ResourceScatterUpdate(resource=squares.handle, indices=indices, updates=summed)
        moved = _rows(var, indices) - grad * (self.table_learning_rate * tf.math.rsqrt(summed))
        return tf.raw_ops.ResourceScatterUpdate(resource=var.handle, indices=indices, updates=moved)

    def get_config(self) -> dict[str, Any]:
        names = ("table_learning_rate", "table_accumulator", "weight_decay", "dense", "clip_norm", "averaged_steps")
        own = {name: getattr(self, name) for name in names}
        return own | {"name": self._name, "learning_rate": self._serialize_hyperparameter("learning_rate")}


def _rows(variable: tf.Variable, indices: tf.Tensor) -> tf.Tensor:
    # Under a strategy, a slot offers only its handle here.
    return tf.raw_ops.ResourceGather(resource=variable.handle, indices=indices, dtype=variable.dtype)


def _merged(values: tf.Tensor, indices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A sparse gradient with each row once."""
    rows, places = tf.unique(indices)
    summed = summed_by_place(values, tf.range(tf.size(places)), places, tf.size(rows))
    return tf.ensure_shape(summed, [None, *values.shape[1:]]), rows


def make_optimizer(settings: Training, steps_per_epoch: int = 1) -> TableAwareOptimizer:
    """Weight decay is spread over an epoch, so the more data there is, the less it weighs."""
    averaged_steps = min(max(steps_per_epoch, _FEWEST_AVERAGED_STEPS), _MOST_AVERAGED_STEPS)
    return TableAwareOptimizer(
        settings.learning_rate,
        settings.table_learning_rate,
        settings.table_accumulator,
        settings.weight_decay / steps_per_epoch,
        settings.optimizer,
        settings.clip_norm,
        averaged_steps if settings.average_weights else 0,
    )


class WeightAverage(keras.callbacks.Callback):
    """Holds the optimizer's averages in the model from an epoch's validation to the next epoch's start.

    Tables are not averaged: that would touch every row at every step.
    """

    def __init__(self) -> None:
        super().__init__()
        self._trained: list[tuple[tf.Variable, tf.Tensor]] = []

    def on_test_begin(self, logs: Any = None) -> None:
        optimizer = self.model.optimizer
        if getattr(optimizer, "averaged_steps", 0) and not self._trained:
            optimizer.build(self.model.trainable_weights)  # Some may never have had a gradient.
            self._trained = [(each, tf.identity(each)) for each in self.model.trainable_weights if not is_table(each)]
            for weight, _ in self._trained:
                weight.assign(optimizer.get_slot(weight, "average"))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.on_test_begin()

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        for weight, values in self._trained:
            weight.assign(values)
        self._trained = []
