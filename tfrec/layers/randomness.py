"""Randomness that depends only on a seed, so that training resumes after a kill with the same draws."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tensorflow as tf

_seeds: ContextVar[Iterator[tf.Tensor] | None] = ContextVar("seeds", default=None)
_DRAW_STRIDE = 2**32


@contextmanager
def seeded(seed: tf.Tensor | None, first_draw: int = 0) -> Iterator[None]:
    """Within this, draws follow from `seed`, int64 [2]. Without one they come from TensorFlow's global generator."""
    draws = itertools.count(first_draw)
    token = _seeds.set(None if seed is None else (seed + [draw * _DRAW_STRIDE, 0] for draw in draws))  # noqa: RUF005
    try:
        yield
    finally:
        _seeds.reset(token)


def uniform(shape: Any) -> tf.Tensor:
    """From [0, 1)."""
    seeds = _seeds.get()
    if seeds is None:
        return tf.random.uniform(shape)
    return tf.raw_ops.StatelessRandomUniform(shape=shape, seed=next(seeds))


def dropped(values: tf.Tensor, rate: float, training: bool) -> tf.Tensor:
    """Dropout."""
    if not (training and rate):
        return values
    return values * (tf.cast(uniform(tf.shape(values)) >= rate, values.dtype) / (1 - rate))
