"""What became known, and when. History and statistics are both built from this."""

from dataclasses import dataclass

import numpy as np

from tfrec.data.log import TEST, Log


@dataclass(frozen=True)
class Facts:
    """In time order: an impression with the labels known at once, or a label that arrived later.

    `tasks` has one bit per task, and `row` is the event's row.
    """

    row: np.ndarray
    time: np.ndarray
    tasks: np.ndarray
    shown: np.ndarray

    def __getitem__(self, index: np.ndarray | slice) -> "Facts":
        return Facts(self.row[index], self.time[index], self.tasks[index], self.shown[index])

    def between(self, start: int, end: int) -> "Facts":
        return self[slice(*np.searchsorted(self.time, [start, end]))]

    def counts(self, tasks: int, *, labelled: bool) -> np.ndarray:
        """Zeros and ones, [facts, actions]."""
        done = (self.tasks[:, None] >> np.arange(tasks) & 1).astype(bool)
        return np.column_stack([self.shown, done]) if labelled else done


def collect_facts(log: Log, *, with_test: bool) -> Facts:
    rows = np.flatnonzero((log.column("split") != TEST) | with_test)
    time = log.column("time")[rows]
    at_once = np.zeros(len(rows), np.int32)
    pieces = [(rows, time, at_once, np.ones(len(rows), bool))]
    for bit, label in enumerate(name for name in log.events.columns if name.startswith("label/")):
        positive = log.column(label)[rows] == 1
        if (known_column := label.replace("label/", "known/", 1)) in log.events:
            known = log.events[known_column].fill_null(log.events["time"]).to_numpy()[rows]
            late = np.flatnonzero(positive & (known > time))
            pieces.append((rows[late], known[late], np.full(len(late), 1 << bit, np.int32), np.zeros(len(late), bool)))
            positive[late] = False
        at_once |= positive.astype(np.int32) << bit
    facts = Facts(*(np.concatenate(column) for column in zip(*pieces, strict=True)))
    return facts[np.argsort(facts.time, kind="stable")]
