"""Counters on disk: the final ones in full, and those of a few earlier moments as differences from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfrec.data.counters import Counters, Overlaid, State
from tfrec.data.grouping import stable_order, take_rows
from tfrec.data.log import moves
from tfrec.data.storage import append_array, map_array
from tfrec.data.timeline import find
from tfrec.features.statistics import Statistic


class Checkpoint(NamedTuple):
    """The state from the facts strictly before `time`."""

    time: int
    with_test: bool


@dataclass(frozen=True)
class States:
    """One statistic at each checkpoint, of which there are at most 8.

    Bit c of `unchanged` says that a key's final counters also hold at checkpoint c. Otherwise they are in
    `earlier[c]`, or the key had no events yet.
    """

    final: Counters
    unchanged: np.ndarray
    earlier: list[Counters]

    @classmethod
    def map(cls, folder: Path, statistic: Statistic, actions: int, checkpoints: int) -> "States":
        def counters(name: object) -> Counters:
            keys, last = (map_array(folder / f"{name}.{part}", np.int64) for part in ("keys", "last"))
            sums = map_array(folder / f"{name}.sums", np.float32, len(statistic.half_life_hours), actions)
            return Counters(keys, last, sums)

        return cls(counters("final"), map_array(folder / "unchanged", np.uint8), [*map(counters, range(checkpoints))])

    def view(self, checkpoint: int) -> State:
        """For look-ups. Nothing is loaded."""
        return Overlaid(self.earlier[checkpoint], _Unchanged(self, checkpoint))

    def counters(self, checkpoint: int) -> Counters:
        earlier = self.earlier[checkpoint]
        places = np.searchsorted(self.final.keys, earlier.keys)
        exists = (self.unchanged >> checkpoint & 1).view(bool)
        exists[places] = True
        counters = self.final.take(np.flatnonzero(exists))
        rows = np.searchsorted(counters.keys, earlier.keys) + 1
        counters.last[rows], counters.sums[rows] = earlier.last[1:], earlier.sums[1:]
        return counters

    def renumbered(self, statistic: Statistic, numbers: Mapping[str, np.ndarray]) -> "States":
        places, keys = _renumbering(self.final.keys, statistic, numbers)
        earlier = [renumbered(counters, statistic, numbers) for counters in self.earlier]
        return States(self.final.take(places, keys), self.unchanged[places], earlier)


def append_states(folder: Path, pieces: Sequence[States]) -> None:
    """Each piece's keys must be above those of the one before, and those that the folder has."""
    # The blank row is written once.
    starts = [int(folder.exists()), *[1] * (len(pieces) - 1)]
    append_array(folder / "unchanged", *(each.unchanged for each in pieces))
    for number, name in enumerate(["final", *range(len(pieces[0].earlier))]):
        counters = [(each.final, *each.earlier)[number] for each in pieces]
        append_array(folder / f"{name}.keys", *(each.keys for each in counters))
        for part in ("last", "sums"):
            rows = (getattr(each, part)[start:] for each, start in zip(counters, starts, strict=True))
            append_array(folder / f"{name}.{part}", *rows)


@dataclass(frozen=True)
class _Unchanged:
    states: States
    checkpoint: int

    def get(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        final = self.states.final
        place, found = find(final.keys, keys)
        found[found] = self.states.unchanged[place[found]] >> self.checkpoint & 1
        rows = np.where(found, place + 1, 0)
        return final.last[rows], take_rows(final.sums, rows)


def renumbered(counters: Counters, statistic: Statistic, numbers: Mapping[str, np.ndarray]) -> Counters:
    """`numbers` gives each part's new number by its old one. Keys with a part that has become 0 are dropped."""
    if not any(moves(numbers[part]) for part in statistic.parts):
        return counters
    return counters.take(*_renumbering(counters.keys, statistic, numbers))


def _renumbering(
    keys: np.ndarray, statistic: Statistic, numbers: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    new = {part: numbers[part][old] for part, old in statistic.numbers(keys).items()}
    kept = np.flatnonzero(np.logical_and.reduce([each > 0 for each in new.values()]))
    keys = statistic.key(new)[kept]
    if (keys[1:] > keys[:-1]).all():
        return kept, keys
    order = stable_order(keys)
    return kept[order], keys[order]
