"""What became known, and when. History and statistics are both built from this."""

from dataclasses import dataclass

import numpy as np

from tfrec.data.grouping import stable_order
from tfrec.data.log import TEST, Log
from tfrec.data.timeline import FOREVER


@dataclass(frozen=True)
class Facts:
    """In time order: an impression with the labels known at once, or a label that arrived later.

    `tasks` has one bit per task, and `row` is the event's row.
    """

    row: np.ndarray
    time: np.ndarray
    tasks: np.ndarray
    shown: np.ndarray

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, index: np.ndarray | slice) -> "Facts":
        return Facts(self.row[index], self.time[index], self.tasks[index], self.shown[index])

    def between(self, start: int, end: int) -> "Facts":
        return self[slice(*np.searchsorted(self.time, [start, end]))]

    def counts(self, tasks: int, *, labelled: bool) -> np.ndarray:
        """Zeros and ones, [facts, actions]."""
        done = [(self.tasks >> bit & 1).astype(bool) for bit in range(tasks)]
        return np.column_stack([self.shown, *done] if labelled else done)


def collect_facts(log: Log, *, with_test: bool, since: int = -FOREVER) -> Facts:
    wanted, time = (log.column("split") != TEST) | with_test, log.column("time")
    labels = [name for name in log.events.columns if name.startswith("label/")]
    bits = np.min_scalar_type(1 << len(labels) - 1)
    at_once, pieces = np.zeros(len(time), bits), []
    for bit, label in enumerate(labels):
        positive = log.column(label) == 1
        if (known_column := label.replace("label/", "known/", 1)) in log.events:
            late = (log.events[known_column] > log.events["time"]).arg_true().to_numpy()
            late = late[positive[late] & wanted[late]]
            positive[late] = False
            known = log.events[known_column].gather(late).to_numpy()
            late, known = late[known >= since].astype(np.int32), known[known >= since]
            pieces.append((late, known, np.full(len(late), 1 << bit, bits), np.zeros(len(late), bool)))
        at_once |= positive.astype(bits) << bit
    rows = np.flatnonzero(wanted & (time >= since)).astype(np.int32)
    pieces.insert(0, (rows, time[rows], at_once[rows], np.ones(len(rows), bool)))
    facts = Facts(*(np.concatenate(column) for column in zip(*pieces, strict=True)))
    del pieces
    return facts[stable_order(facts.time)]
