"""Each user's actions, readable as of any time."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfrec.data.facts import Facts
from tfrec.data.grouping import stable_order
from tfrec.data.log import Log
from tfrec.data.storage import append_array, map_array
from tfrec.data.timeline import last_before

_TYPES = {"items": np.int32, "times": np.int64, "tasks": np.int32, "queries": np.int32, "bounds": np.int64}


@dataclass(frozen=True)
class History:
    """`items`, `times`, `tasks` and `queries` hold the actions user by user, oldest first, after one blank entry.

    User u's are at the positions above `bounds[u]`, up to and including `bounds[u + 1]`.
    """

    items: np.ndarray
    times: np.ndarray
    tasks: np.ndarray
    queries: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, log: Log, facts: Facts, task_bits: int) -> "History":
        user, item = log.column("user"), log.column("item")
        facts = facts[np.flatnonzero(facts.tasks & task_bits)]
        facts = facts[user[facts.row] > 0]
        # Simultaneous actions are ordered by item and task, so that the order of a file's rows makes no difference.
        facts = facts[stable_order(user[facts.row], facts.time, item[facts.row], facts.tasks & task_bits)]
        tasks = facts.tasks.astype(np.int32) & task_bits
        columns = [item[facts.row], facts.time, tasks, log.column("query")[facts.row]]
        columns.append(np.cumsum(np.bincount(user[facts.row], minlength=log.users.height)))
        return cls(*(np.insert(column, 0, 0) for column in columns))

    @classmethod
    def map(cls, folder: Path) -> "History":
        return cls(**{name: map_array(folder / name, dtype) for name, dtype in _TYPES.items()})

    def save(self, folder: Path) -> None:
        for name, dtype in _TYPES.items():
            append_array(folder / name, getattr(self, name).astype(dtype, copy=False))

    def span(self, users: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The position of each user's latest action strictly before the time, and how many there are up to it."""
        after = self.bounds[users]
        last = last_before(self.times, after, self.bounds[users + 1], times)
        return last, last - after


def latest_first(last: np.ndarray, count: np.ndarray, limit: int) -> np.ndarray:
    """The positions in each span, padded with 0 and no wider than the longest span needs."""
    steps = np.arange(np.clip(count.max(initial=0), 1, limit))
    return np.where(steps < count[:, None], last[:, None] - steps, 0)
