"""The stored statistics of event rows."""

from typing import Any

import numpy as np

from tfrec.data.grouping import take_rows


class Readings:
    """Reads like an array [rows, width]. Each statistic has its own mapped file, and `PAST` rows may be left out."""

    dtype = np.dtype(np.float32)

    def __init__(self, blocks: list[np.ndarray], rows: int, slots: np.ndarray | None) -> None:
        self._blocks, self._slots = blocks, slots
        self.shape = rows, sum(block.shape[1] for block in blocks)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        if isinstance(index, tuple):
            return self[index[0]][..., index[1]]
        rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else np.asarray(index)
        if rows.dtype == bool:
            rows = np.flatnonzero(rows)
        if self._slots is not None and self._blocks and ((rows := self._slots[rows]) < 0).any():
            raise IndexError("A warm start keeps no statistics for the rows that were trained on before it.")
        nothing = np.zeros((*rows.shape, 0), self.dtype)
        return np.concatenate([nothing, *(take_rows(block, rows) for block in self._blocks)], axis=-1)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)
