"""The MMoE training work that the product and its peers share: sizes, and seeded rows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

ID_COLUMNS = 24
ID_VALUES = 760_000
NUMBERS = 16
TASKS = ("click", "like", "cart", "purchase")
EMBEDDING_SIZE = 16
EXPERTS = 4
TOWER_SIZES = (32,)
BATCH_SIZE = 2048

_FILE = "mmoe.npz"
_TASK_LOG_ODDS = (-1.0, -2.5, -3.0, -4.0)


@dataclass(frozen=True)
class MmoeWork:
    table_sizes: np.ndarray  # [24]
    ids: np.ndarray  # int32 [rows, 24], from 0 to below the column's table size
    numbers: np.ndarray  # float32 [rows, 16]
    labels: np.ndarray  # float32 [rows, 4], 0 or 1

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(folder / _FILE, **vars(self))

    @classmethod
    def load(cls, folder: Path) -> "MmoeWork":
        with np.load(folder / _FILE) as arrays:
            return cls(**arrays)

    def features(self) -> dict[str, np.ndarray]:
        """`id_0` to `id_23`, and `numbers`."""
        ids = {name: np.ascontiguousarray(column) for name, column in zip(self.tables(), self.ids.T, strict=True)}
        return ids | {"numbers": self.numbers}

    def tables(self) -> dict[str, int]:
        """Each ID column's name and number of values."""
        return {f"id_{column}": int(size) for column, size in enumerate(self.table_sizes)}


def make_mmoe_work(rows: int = 100 * BATCH_SIZE, scale: int = 1, seed: int = 0) -> MmoeWork:
    """`scale` multiplies every table's size."""
    random = np.random.default_rng(seed)
    # As in real logs, a few columns (user, item) hold most of the values and many hold a handful.
    shares = np.geomspace(75_000, 1, ID_COLUMNS)
    sizes = np.round(shares / shares.sum() * ID_VALUES).astype(np.int64)
    sizes[0] += ID_VALUES - sizes.sum()
    sizes *= scale

    numbers = random.standard_normal((rows, NUMBERS), dtype=np.float32)
    log_odds = _TASK_LOG_ODDS + numbers @ random.normal(0, 0.2, (NUMBERS, len(TASKS)))
    ids = np.empty((rows, ID_COLUMNS), np.int32)
    for column, size in enumerate(sizes):
        # Log-uniform ranks follow Zipf's law. Shuffling keeps the popular rows from sharing cache lines.
        ranks = ((size + 1.0) ** random.random(rows)).astype(np.int64) - 1
        ids[:, column] = random.permutation(size)[ranks]
        log_odds += random.normal(0, 0.15, (size, len(TASKS)))[ids[:, column]]
    labels = (random.logistic(size=log_odds.shape) < log_odds).astype(np.float32)
    return MmoeWork(sizes, ids, numbers, labels)
