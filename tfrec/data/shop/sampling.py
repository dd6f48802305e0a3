"""Vectorised random draws, and the simulation's clock: days since the log began."""

import numpy as np
import polars as pl

START = np.datetime64("2025-03-03", "us")  # a Monday
MINUTE = 1 / (24 * 60)


def timestamps(day: np.ndarray) -> pl.Series:
    """To the millisecond. NaN becomes null."""
    elapsed = np.round(np.nan_to_num(day) * 86_400_000).astype("timedelta64[ms]")
    return pl.Series(START + elapsed).set(pl.Series(np.isnan(day)), None)


def draw(rng: np.random.Generator, weights: np.ndarray | list[float], size: int | tuple[int, ...]) -> np.ndarray:
    return rng.choice(len(weights), size=size, p=np.divide(weights, np.sum(weights)))


def zipf(count: int, exponent: float = 1.0) -> np.ndarray:
    return np.arange(1.0, count + 1) ** -exponent


def choose(rng: np.random.Generator, options: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """One option from each row, with softmax probabilities (the Gumbel-max trick)."""
    return options[np.arange(len(options)), np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)]


class Pools:
    """Draws members of given groups by weight, without visiting the whole group."""

    def __init__(self, group: np.ndarray, weight: np.ndarray) -> None:
        self._group = group
        self._members = np.argsort(group, kind="stable")
        self._cumulative = np.concatenate([[0.0], np.cumsum(weight[self._members])])
        self._bounds = np.concatenate([[0], np.cumsum(np.bincount(group))])

    def like(self, rng: np.random.Generator, member: np.ndarray, count: int) -> np.ndarray:
        """[len(member), count] draws from each member's group, with replacement."""
        group = self._group[member][:, None]
        first, end = self._bounds[group], self._bounds[group + 1]
        low, high = self._cumulative[first], self._cumulative[end]
        found = np.searchsorted(self._cumulative, low + rng.random((len(member), count)) * (high - low)) - 1
        return self._members[np.clip(found, first, end - 1)]
