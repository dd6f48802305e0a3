"""A statistic's state at one moment."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from tfrec.data.grouping import take_rows
from tfrec.data.timeline import find
from tfrec.features.statistics import OWNER_STRIDE, Statistic

NO_TIME = np.iinfo(np.int64).min // 2


class State(Protocol):
    def get(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """New arrays of each key's last time and sums: `NO_TIME` and zeros for a key without events."""


@dataclass(frozen=True)
class Counters:
    """Row 0 of `last` and `sums` [rows, half-lives, actions] is blank; row i + 1 is `keys[i]`, which ascend."""

    keys: np.ndarray
    last: np.ndarray
    sums: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, last: np.ndarray, sums: np.ndarray) -> "Counters":
        return cls(keys, np.insert(last, 0, NO_TIME), np.insert(sums, 0, 0, axis=0))

    @classmethod
    def empty(cls, statistic: Statistic, actions: int) -> "Counters":
        nothing = np.zeros(0, np.int64)
        return cls.of(nothing, nothing, np.zeros((0, len(statistic.half_life_hours), actions), np.float32))

    @classmethod
    def at(cls, keys: np.ndarray, state: State) -> "Counters":
        """Those of these ascending keys that the state has."""
        last, sums = state.get(keys)
        known = np.flatnonzero(last != NO_TIME)
        return cls.of(keys[known], last[known], take_rows(sums, known))

    def get(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        place, found = find(self.keys, keys)
        rows = np.where(found, place + 1, 0)
        return self.last[rows], take_rows(self.sums, rows)

    def take(self, places: np.ndarray, keys: np.ndarray | None = None) -> "Counters":
        """The counters at these places in `self.keys`, under new keys if any are given."""
        rows = np.insert(places + 1, 0, 0)
        return Counters(self.keys[places] if keys is None else keys, self.last[rows], take_rows(self.sums, rows))

    def updated(self, newer: "Counters") -> "Counters":
        if not len(self.keys):
            return newer
        place, found = find(self.keys, newer.keys)
        added = np.flatnonzero(~found)
        keys = np.insert(self.keys, place[added], newer.keys[added])
        last, sums = (np.insert(each, place[added] + 1, 0, axis=0) for each in (self.last, self.sums))
        rows = place + np.cumsum(~found) + found
        last[rows], sums[rows] = newer.last[1:], newer.sums[1:]
        return Counters(keys, last, sums)

    def capped(self, cap: int) -> "Counters":
        """Keeps, of a two-part statistic, each owner's `cap` most recently active keys."""
        owners = self.keys // OWNER_STRIDE
        crowded = np.flatnonzero((np.bincount(owners) > cap)[owners])
        if not len(crowded):
            return self
        frame = pl.DataFrame({"owner": owners[crowded], "last": self.last[crowded + 1]})
        keep = np.ones(len(owners), bool)
        keep[crowded] = frame.select(pl.col("last").rank("ordinal", descending=True).over("owner") <= cap).to_series()
        return self.take(np.flatnonzero(keep))


@dataclass(frozen=True)
class Overlaid:
    """A few counters that replace those of a large state, which is left as it is."""

    top: Counters
    under: State

    def get(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        last, sums = self.top.get(keys)
        missing = last == NO_TIME
        last[missing], sums[missing] = self.under.get(keys[missing])
        return last, sums
