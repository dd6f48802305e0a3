"""Which rows each head trains on, and with what weight."""

from collections.abc import Sequence

import numpy as np


def trainable(labels: np.ndarray, parents: Sequence[int | None]) -> np.ndarray:
    """[rows, tasks]: a conditional task counts only where its parent happened."""
    everywhere = np.ones(len(labels), bool)
    return np.column_stack([everywhere if parent is None else labels[:, parent] == 1 for parent in parents])


def keep_rates(parents: Sequence[int | None], keep_negatives: float) -> list[float]:
    """The share of its negatives' weight that each head is left with. Conditional heads see no sampled row."""
    return [keep_negatives if parent is None else 1.0 for parent in parents]


def sample_rows(labels: np.ndarray, keep_negatives: float, rng: np.random.Generator) -> np.ndarray:
    """Keeps every row with any positive label, and a share of the others."""
    return np.flatnonzero(labels.any(axis=1) | (rng.random(len(labels)) < keep_negatives))


def head_weights(labels: np.ndarray, parents: Sequence[int | None], keep_negatives: float) -> np.ndarray:
    """[rows, tasks]. A head's negative that another task's positive saved from sampling is weighed down instead.

    All of a head's negatives are then thinned by one rate, which is what makes adding `ln rate` to its logit exact.
    """
    saved = labels.any(axis=1, keepdims=True) & (labels == 0)
    return (np.where(saved, keep_rates(parents, keep_negatives), 1.0) * trainable(labels, parents)).astype(np.float32)
