"""The search work: queries, their exact answers, and the tuning of any engine against them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from latency import in_turns

K = 1000
Search = Callable[[np.ndarray], Any]  # one query [1, dim] to the rows found


class SearchTask:
    def __init__(self, folder: Path, queries: int, wanted_recall: float) -> None:
        self.vectors = np.ascontiguousarray(np.load(folder / "vectors.npy"), np.float32)
        self.queries = np.ascontiguousarray(np.load(folder / "queries.npy")[:queries, None], np.float32)
        self.wanted_recall = wanted_recall
        self._exact = [np.argpartition(self.vectors @ query[0], -K)[-K:].copy() for query in self.queries]

    def recall(self, search: Search) -> float:
        hits = [np.isin(exact, search(query)).mean() for exact, query in zip(self._exact, self.queries, strict=True)]
        return float(np.mean(hits))

    def fewest_leaves(self, searching: Callable[[int], Search], leaves: int) -> int | None:
        """The fewest leaves to search that reach the wanted recall, to within 3%. None if no number does."""

        def recall_at(searched: int) -> float:
            return self.recall(searching(searched))

        too_few, enough, previous = 0, min(4, leaves), 0.0
        while (recall := recall_at(enough)) < self.wanted_recall:
            # When twice the leaves find nothing more, the limit is quantisation.
            if enough == leaves or recall - previous < 1e-3:
                return None
            too_few, enough, previous = enough, min(2 * enough, leaves), recall
        while enough - too_few > max(1, 0.03 * enough):
            middle = (too_few + enough) // 2
            too_few, enough = (too_few, middle) if recall_at(middle) >= self.wanted_recall else (middle, enough)
        return enough

    def tuned(self, searching: Callable[[int, int], Search], leaves: int, rescored: Sequence[int]) -> tuple[int, int]:
        """The fastest numbers of leaves to search and of candidates to rescore, which `searching` takes."""
        reaching = {}
        for count in rescored:
            if searched := self.fewest_leaves(lambda searched, count=count: searching(searched, count), leaves):
                reaching[searched, count] = searching(searched, count), self.queries
        times = in_turns(reaching, calls=len(self.queries), turns=3)
        return min(times, key=lambda setting: times[setting]["p50_ms"])
