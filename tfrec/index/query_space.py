"""Coordinates in which distances between items are differences in their scores for real queries."""

from typing import NamedTuple

import numpy as np


class QuerySpace(NamedTuple):
    """Items and queries, each times its own matrix, keep their inner products.

    Real queries vary along few directions. Partitions and codes made in this space spend nothing on the others, which
    can cut the items that a search must score tenfold.
    """

    for_items: np.ndarray
    for_queries: np.ndarray

    @classmethod
    def of(cls, queries: np.ndarray) -> "QuerySpace":
        count, dim = queries.shape
        if not queries.any():
            return cls(*[np.eye(dim, dtype=np.float32)] * 2)
        variances, directions = np.linalg.eigh(queries.T.astype(np.float64) @ queries)
        # The fewer the queries, the more room is left for directions that they missed.
        spread = np.sqrt(np.maximum(variances, 0) / variances.mean() + dim / (10 * count))
        return cls((directions * spread).astype(np.float32), (directions / spread).astype(np.float32))

    def items(self, vectors: np.ndarray) -> np.ndarray:
        """Centred too, which shifts all of one query's scores alike."""
        moved = vectors @ self.for_items
        moved -= moved.mean(axis=0)
        return moved
