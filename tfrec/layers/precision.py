"""Large matrix products in bfloat16, for training on processors that do them twice as fast. Weights stay float32."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import tensorflow as tf

_allowed = ContextVar("bfloat16", default=False)
# Below this, converting costs more than it saves.
_FEWEST_WEIGHTS = 2**15


@cache
def has_fast_bfloat16() -> bool:
    # With oneDNN off these products are slow, and with its instructions capped they abort the process.
    limited = os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "0" or {"ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"} & {
        *os.environ
    }
    processor = Path("/proc/cpuinfo")
    on_cpu = not tf.config.list_physical_devices("GPU")
    return not limited and on_cpu and processor.exists() and "avx512_bf16" in processor.read_text()


@contextmanager
def bfloat16_products(wanted: bool) -> Iterator[None]:
    token = _allowed.set(wanted and has_fast_bfloat16())
    try:
        yield
    finally:
        _allowed.reset(token)


def product(values: tf.Tensor, kernel: tf.Variable) -> tf.Tensor:
    if not _allowed.get() or kernel.shape.num_elements() < _FEWEST_WEIGHTS:
        return tf.matmul(values, kernel)
    return tf.cast(tf.matmul(tf.cast(values, tf.bfloat16), tf.cast(kernel, tf.bfloat16)), tf.float32)
