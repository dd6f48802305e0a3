"""The search work: queries, their exact answers, and the tuning of any engine against them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from latency import latency

K = 1000
Search = Callable[[Any], Any]  # one query to the rows found


class SearchTask:
    def __init__(self, folder: Path, queries: int, wanted_recall: float) -> None:
        self.vectors = np.ascontiguousarray(np.load(folder / "vectors.npy"), np.float32)
        self.queries = np.ascontiguousarray(np.load(folder / "queries.npy")[:queries], np.float32)
        self.wanted_recall = wanted_recall
        self._exact = [np.argpartition(self.vectors @ query, -K)[-K:].copy() for query in self.queries]

    def recall(self, search: Search, queries: Sequence[Any]) -> float:
        """`queries` are the task's, in the form that the engine takes."""
        hits = [np.isin(exact, search(query)).mean() for exact, query in zip(self._exact, queries, strict=True)]
        return float(np.mean(hits))

    def measure(self, search: Search, queries: Sequence[Any]) -> dict[str, Any]:
        return {"recall": self.recall(search, queries)} | latency(search, queries, calls=2 * len(queries))

    def fewest_leaves(self, searching: Callable[[int], Search], queries: Sequence[Any], leaves: int) -> int | None:
        """The fewest leaves to search that reach the wanted recall, to within 3%. None if no number does."""

        def recall_at(searched: int) -> float:
            return self.recall(searching(searched), queries)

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

    def tuned(
        self, searching: Callable[[int, int], Search], queries: Sequence[Any], leaves: int, rescored: Sequence[int]
    ) -> list[dict[str, Any]]:
        """For each number of rescored candidates that can reach the wanted recall, its figures. Fastest first.

        `searching` takes the number of leaves to search and the number of candidates to rescore.
        """
        results = []
        for count in rescored:
            searched = self.fewest_leaves(lambda searched, count=count: searching(searched, count), queries, leaves)
            if searched:
                setting = {"leaves": leaves, "leaves_searched": searched, "rescored": count}
                results.append(self.measure(searching(searched, count), queries) | setting)
        return sorted(results, key=lambda result: result["p50_ms"])
