"""Each user's actions, readable as of any time."""

import numpy as np

from tfrec.data.facts import Facts
from tfrec.data.log import Log
from tfrec.data.timeline import Timeline


class History:
    """`items`, `times`, `tasks` and `queries` hold the actions user by user, oldest first, after one blank entry."""

    def __init__(self, log: Log, facts: Facts, task_bits: int) -> None:
        facts = facts[(facts.tasks & task_bits != 0) & (log.column("user")[facts.row] > 0)]
        # Simultaneous actions are ordered by item, so that the order of a file's rows makes no difference.
        facts = facts[np.lexsort([log.column("item")[facts.row], facts.time])]
        self._timeline = Timeline(log.column("user")[facts.row], facts.time)
        facts = facts[self._timeline.order]
        columns = log.column("item")[facts.row], facts.time, facts.tasks & task_bits, log.column("query")[facts.row]
        self.items, self.times, self.tasks, self.queries = (np.insert(column, 0, 0) for column in columns)

    def span(self, users: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The position of each user's latest action strictly before the time, and how many there are up to it."""
        start, end = self._timeline.before(users, times)
        return end, end - start


def latest_first(last: np.ndarray, count: np.ndarray, limit: int) -> np.ndarray:
    """The positions in each span, padded with 0 and no wider than the longest span needs."""
    steps = np.arange(np.clip(count.max(initial=0), 1, limit))
    return np.where(steps < count[:, None], last[:, None] - steps, 0)
