"""The statistics, declared once for preparation, the snapshot and any live store.

For each key a statistic keeps the time of its last event and, per action and half-life, the decayed sum

    sum over the key's events e of  2 ** -((last - time(e)) / half_life)

That is a fixed amount of space, and it does not depend on the order in which events arrive. A reading is those sums
followed by the seconds since `last`, or all zeros and -1 for a key without events.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

MS_PER_HOUR = 3_600_000
MS_PER_DAY = 24 * MS_PER_HOUR
NEVER = -1.0

ITEM_PARTS = ("item", "shop", "category", "brand", "form")
# The first part of a two-part key fills the bits above these.
OWNER_STRIDE = 2**31

# Each key, and how many of the half-lives it keeps, counted from the longest: sparse keys need few.
_KEYS: dict[tuple[str, ...], int | None] = {
    ("user",): None,
    ("user", "scene"): 2,
    ("query",): 1,
    ("item",): 3,
    ("shop",): 1,
    ("item", "scene"): 1,
    ("item", "audience"): 1,
    ("user", "item"): 1,
    ("user", "category"): 1,
    ("user", "form"): 1,
    ("user", "brand"): 1,
    ("user", "shop"): 1,
    ("query", "item"): 1,
    ("query", "category"): 1,
}
FEW_KEYS = (("item",), ("user", "item"), ("user", "category"), ("query", "item"))


class Statistic(BaseModel):
    parts: tuple[str, ...]
    half_life_hours: tuple[float, ...]

    @property
    def name(self) -> str:
        return " x ".join(self.parts)

    @property
    def per_candidate(self) -> bool:
        return any(part in ITEM_PARTS for part in self.parts)

    @property
    def half_lives_ms(self) -> list[int]:
        return [max(round(hours * MS_PER_HOUR), 1) for hours in self.half_life_hours]

    def width(self, actions: int) -> int:
        """The length of one reading."""
        return len(self.half_life_hours) * actions + 1

    def key(self, numbers: Mapping[str, Any]) -> Any:
        """One int64 from the numbers of the key's parts, which are NumPy arrays or tensors."""
        first, *rest = (numbers[part] for part in self.parts)
        return first * OWNER_STRIDE + rest[0] if rest else first

    def numbers(self, keys: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `key`."""
        return dict(zip(self.parts, np.divmod(keys, OWNER_STRIDE) if self.parts[1:] else [keys], strict=True))


def declare_statistics(parts: Collection[str], half_life_hours: Sequence[float]) -> list[Statistic]:
    """Every statistic whose key the log can fill."""
    ascending = tuple(sorted(half_life_hours))
    return [
        Statistic(parts=key, half_life_hours=ascending[-kept:] if kept else ascending)
        for key, kept in _KEYS.items()
        if all(part in parts for part in key)
    ]
