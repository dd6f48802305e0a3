"""Decayed sums as stored values. `tfrec.features.statistics` defines what they mean.

Look-ups are what a read costs, so statistics with one owner share a value: a *page* of sorted entries, one for each
statistic, half-life and second part of the key. A request then reads one page for each item, and a few more.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tfrec.data.grouping import run_starts
from tfrec.data.timeline import find
from tfrec.features.schema import Schema
from tfrec.features.statistics import NEVER, Statistic
from tfrec.online.store.keys import state_keys

Parts = Mapping[str, np.ndarray]
# An entry's key is the number of its slot, then this many bits of the second part's hash.
_MEMBER_BITS = 56


class Counts(NamedTuple):
    """What to add to one statistic: `sums` [N, half-lives or 1, actions], each as of its time."""

    parts: Parts
    times: np.ndarray
    sums: np.ndarray


class _Slot(NamedTuple):
    """One half-life of a statistic, and where its sums and the statistic's age stand in the readings."""

    statistic: Statistic
    half_life: int
    sums: slice
    age: int


@dataclass(frozen=True)
class Entries:
    """Sorted by owner, then by `rows["key"]`."""

    owners: np.ndarray
    rows: np.ndarray

    def sort_keys(self) -> np.ndarray:
        pairs = np.empty((len(self.rows), 2), ">u8")
        pairs[:, 0], pairs[:, 1] = self.owners, self.rows["key"]
        return pairs.view("S16")[:, 0]


class Counters:
    """The statistics whose keys start with `owner`: either those of a request, or those of its candidates."""

    def __init__(self, owner: str, per_candidate: bool, slots: list[_Slot], tag: int, actions: int) -> None:
        self.owner, self.per_candidate, self._slots, self._tag = owner, per_candidate, slots, tag
        self._half_lives = np.array([slot.statistic.half_lives_ms[slot.half_life] for slot in slots], float)
        # Adding to a large float32 again and again drifts. A user's crosses are most of the store, and stay small.
        precision = "<f4" if owner == "user" and per_candidate else "<f8"
        self._row = np.dtype([("key", "<u8"), ("last", "<i8"), ("sums", precision, (actions,))])
        self._opaque = np.dtype(f"V{self._row.itemsize}")  # NumPy copies these much faster than records.

    def _members(self, slot: int, parts: Parts) -> np.ndarray:
        names = self._slots[slot].statistic.parts
        return parts[names[1]] if names[1:] else np.ones(1, np.uint64)

    def _entry_keys(self, slot: int, members: np.ndarray) -> np.ndarray:
        return members >> np.uint64(64 - _MEMBER_BITS) | np.uint64(slot << _MEMBER_BITS)

    def _decay(self, keys: np.ndarray, ms: np.ndarray) -> np.ndarray:
        return np.exp2(-ms / self._half_lives[keys >> np.uint64(_MEMBER_BITS)])[:, None]

    def _rows(self, pages: Sequence[bytes | None]) -> tuple[np.ndarray, np.ndarray]:
        """All entries, and how many each page has."""
        filled = [page or b"" for page in pages]
        sizes = np.fromiter(map(len, filled), np.int64, len(filled)) // self._row.itemsize
        return np.frombuffer(b"".join(filled), self._row), sizes

    def page_keys(self, owners: np.ndarray) -> list[bytes]:
        return state_keys(owners, self._tag)

    def read(
        self, parts: Parts, pages: Sequence[bytes | None], page_of: np.ndarray, time: int, out: np.ndarray
    ) -> None:
        """Fills its columns of the zeros in `out` [N, width]. `page_of` has the page of each of the owner's values."""
        rows, sizes = self._rows(pages)
        keys, opaque = rows["key"].copy(), rows.view(self._opaque)
        for number, slot in enumerate(self._slots):
            wanted = self._entry_keys(number, self._members(number, parts))
            if len(wanted) > 1:  # One owner, and many items.
                places, found = find(keys, wanted)
            else:
                matches = np.flatnonzero(keys == wanted[0])
                places = np.full(len(pages), -1)
                places[np.searchsorted(np.cumsum(sizes), matches, "right")] = matches
                places = places[page_of]
                found = places >= 0
            at = slice(None) if found.all() else np.flatnonzero(found)
            entries = opaque[places[at]].view(self._row)
            out[at, slot.sums] = entries["sums"]
            if slot.half_life == 0:
                out[:, slot.age] = NEVER
                out[at, slot.age] = np.maximum(time - entries["last"], 0) / 1000

    def entries(self, counts: Mapping[str, Counts]) -> Entries:
        """Adds up by key. `counts` are by the statistic's name."""
        columns = []
        for number, slot in enumerate(self._slots):
            parts, times, sums = counts[slot.statistic.name]
            owners, members = np.broadcast_arrays(parts[self.owner], self._members(number, parts))
            named = np.flatnonzero((owners != 0) & (members != 0))
            own_sums = sums[named, slot.half_life % sums.shape[1]]
            columns.append((owners[named], self._entry_keys(number, members[named]), times[named], own_sums))
        owners, keys, times, sums = map(np.concatenate, zip(*columns, strict=True))
        order = np.lexsort([keys, owners])
        owners, keys, times = owners[order], keys[order], times[order]
        starts = np.flatnonzero(run_starts(owners, keys))
        rows = np.empty(len(starts), self._row)
        if len(starts):
            rows["key"], rows["last"] = keys[starts], np.maximum.reduceat(times, starts)
            ages = np.repeat(rows["last"], np.diff(starts, append=len(times))) - times
            rows["sums"] = np.add.reduceat(sums[order] * self._decay(keys, ages), starts)
        return Entries(owners[starts], rows)

    def pages(self, entries: Entries) -> Iterator[tuple[bytes, bytes]]:
        content, starts = entries.rows.view(np.uint8).data, np.flatnonzero(run_starts(entries.owners))
        bounds = pairwise([*(starts * self._row.itemsize).tolist(), len(content)])
        return zip(self.page_keys(entries.owners[starts]), (bytes(content[a:b]) for a, b in bounds), strict=True)

    def merged(self, new: Entries, pages: Sequence[bytes | None]) -> Entries:
        """`pages` are those of the distinct owners, in order. A negative sum takes an earlier count back."""
        stored, sizes = self._rows(pages)
        old = Entries(np.repeat(np.unique(new.owners), sizes), stored)
        places, found = find(old.sort_keys(), new.sort_keys())
        rows, both = new.rows.copy(), (new.rows[found], stored[places[found]])
        rows["last"][found] = last = np.maximum(both[0]["last"], both[1]["last"])
        rows["sums"][found] = sum(each["sums"] * self._decay(each["key"], last - each["last"]) for each in both)
        np.maximum(rows["sums"], 0, out=rows["sums"])
        added, opaque = ~found, rows.view(self._opaque)
        merged = np.insert(stored.view(self._opaque), places[added], opaque[added])
        merged[(places + np.cumsum(added))[found]] = opaque[found]
        return Entries(np.insert(old.owners, places[added], new.owners[added]), merged.view(self._row))


def declare_counters(schema: Schema) -> list[Counters]:
    """Readings are laid out as in `tfrec.data.replay.Partition.read`."""
    actions, slots = len(schema.actions), defaultdict(list)
    for per_candidate in (False, True):
        start = 0
        for statistic in schema.statistics_of(per_candidate=per_candidate):
            age = start + statistic.width(actions) - 1
            for half_life, column in enumerate(range(start, age, actions)):
                slot = _Slot(statistic, half_life, slice(column, column + actions), age)
                slots[statistic.parts[0], per_candidate].append(slot)
            start = age + 1
    return [Counters(*kind, each, tag, actions) for tag, (kind, each) in enumerate(slots.items())]
