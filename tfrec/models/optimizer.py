"""The default optimizer. A step's cost does not grow with the embedding tables."""

from typing import Any

import tensorflow as tf
import tf_keras as keras

from tfrec.config.stages import Training

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7


def is_table(variable: tf.Variable) -> bool:
    return "embeddings" in variable.name


@keras.saving.register_keras_serializable("tfrec")
class AdamWithAdagradTables(keras.optimizers.legacy.Optimizer):
    """AdamW on dense weights, and Adagrad on the looked-up rows of embedding tables. Adam would move every row.

    Each step also shrinks dense kernels by the share `weight_decay`.
    """

    def __init__(
        self,
        learning_rate: float = 0.002,
        table_learning_rate: float = 0.05,
        table_accumulator: float = 1e-6,
        weight_decay: float = 0.0,
        name: str = "AdamWithAdagradTables",
        **kwargs: Any,
    ) -> None:
        super().__init__(name, **kwargs)
        self._set_hyper("learning_rate", learning_rate)
        self.table_learning_rate, self.table_accumulator = table_learning_rate, table_accumulator
        self.weight_decay = weight_decay

    def _create_slots(self, variables: list[tf.Variable]) -> None:
        for variable in variables:
            if is_table(variable):
                self.add_slot(variable, "squares", keras.initializers.Constant(self.table_accumulator))
            else:
                self.add_slot(variable, "squares")
                self.add_slot(variable, "momentum")

    def _prepare_local(self, device: str, dtype: tf.DType, state: dict) -> None:
        super()._prepare_local(device, dtype, state)
        step = tf.cast(self.iterations + 1, dtype)
        state[device, dtype].update(beta1_power=_BETA_1**step, beta2_power=_BETA_2**step)

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable, apply_state: dict) -> tf.Operation:
        state = apply_state[var.device, var.dtype.base_dtype]
        if self.weight_decay and "kernel" in var.name:
            var.assign_sub(self.weight_decay * var)
        return tf.raw_ops.ResourceApplyAdam(
            var=var.handle,
            m=self.get_slot(var, "momentum").handle,
            v=self.get_slot(var, "squares").handle,
            beta1_power=state["beta1_power"],
            beta2_power=state["beta2_power"],
            lr=state["lr_t"],
            beta1=_BETA_1,
            beta2=_BETA_2,
            epsilon=_EPSILON,
            grad=grad,
        )

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor, apply_state: dict
    ) -> tf.Operation:
        if not is_table(var):
            return self._resource_apply_dense(tf.scatter_nd(indices[:, None], grad, var.shape), var, apply_state)
        return tf.raw_ops.ResourceSparseApplyAdagrad(
            var=var.handle,
            accum=self.get_slot(var, "squares").handle,
            lr=self.table_learning_rate,
            grad=grad,
            indices=indices,
        )

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "learning_rate": self._serialize_hyperparameter("learning_rate"),
            "table_learning_rate": self.table_learning_rate,
            "table_accumulator": self.table_accumulator,
            "weight_decay": self.weight_decay,
        }


def _merge_repeated_rows(pairs: list[tuple[Any, tf.Variable]]) -> list[tuple[Any, tf.Variable]]:
    """A norm taken over a sparse gradient is right only once each row appears once."""
    merged = []
    for gradient, variable in pairs:
        if isinstance(gradient, tf.IndexedSlices):
            rows, places = tf.unique(gradient.indices)
            values = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
            gradient = tf.IndexedSlices(values, rows, gradient.dense_shape)
        merged.append((gradient, variable))
    return merged


def make_optimizer(settings: Training, steps_per_epoch: int = 1) -> keras.optimizers.legacy.Optimizer:
    """Weight decay is spread over an epoch, so the more data there is, the less it weighs."""

    def clip(pairs: list[tuple[Any, tf.Variable]]) -> list[tuple[Any, tf.Variable]]:
        gradients, variables = zip(*_merge_repeated_rows(pairs), strict=True)
        return list(zip(tf.clip_by_global_norm(gradients, settings.clip_norm)[0], variables, strict=True))

    transformers = [clip] if settings.clip_norm else None
    if settings.optimizer == "adagrad":
        return keras.optimizers.legacy.Adagrad(
            settings.learning_rate, settings.table_accumulator, gradient_transformers=transformers
        )
    return AdamWithAdagradTables(
        settings.learning_rate,
        settings.table_learning_rate,
        settings.table_accumulator,
        settings.weight_decay / steps_per_epoch,
        gradient_transformers=transformers,
    )
