"""Which items people take shortly after which."""

from itertools import pairwise

import numpy as np
import polars as pl

from tfrec.data.log import LEARNED, Log
from tfrec.features.statistics import OWNER_STRIDE

_REACH, _PER_ITEM = 10, 100
# Each positive makes up to `2 * _REACH` pairs, so these bound the result and the memory.
_MOST_POSITIVES, _POSITIVES_AT_ONCE = 2_000_000, 250_000
# Taking B after A says less about taking A after B.
_BACKWARD = 0.5


def item_neighbours(log: Log) -> tuple[np.ndarray, np.ndarray]:
    """Keys `earlier * OWNER_STRIDE + later` of item rows, and their strengths, from the latest training positives."""
    rows = np.flatnonzero(log.within(LEARNED) & (log.labels()[:, 0] == 1) & (log.column("user") > 0))
    positives = log.events.select("user", "time", "item")[rows].top_k(_MOST_POSITIVES, by=["time", "user", "item"])
    ordered = positives.cast({"item": pl.Int64}).sort("user", "time", "item")
    cuts = np.sort(ordered["item"].to_numpy())[_POSITIVES_AT_ONCE::_POSITIVES_AT_ONCE].tolist()
    strongest = pl.concat([_strongest(ordered.lazy(), *each) for each in pairwise([0, *cuts, OWNER_STRIDE])])
    return strongest["key"].to_numpy(), strongest["strength"].to_numpy()


def _strongest(ordered: pl.LazyFrame, low: int, high: int) -> pl.DataFrame:
    """The neighbours of the items in [low, high)."""
    pairs = [
        ordered.select("item", other=pl.col("item").shift(-step), same=pl.col("user") == pl.col("user").shift(-step))
        .filter("same", pl.col("item").is_between(low, high, closed="left"))
        .select("item", "other", strength=pl.lit((1 if step > 0 else _BACKWARD) * abs(step) ** -0.5))
        for step in range(-_REACH, _REACH + 1)
        if step
    ]
    return (
        pl.concat(pairs)
        # Whole numbers add up to the same in any order, which keeps a run repeatable.
        .group_by("item", "other")
        .agg((pl.col("strength") * 1000).cast(pl.Int64).sum())
        .sort("item", "strength", "other", descending=[False, True, False])
        .filter(pl.int_range(pl.len()).over("item") < _PER_ITEM)
        .select(
            key=pl.col("item") * OWNER_STRIDE + pl.col("other"), strength=(pl.col("strength") / 1000).cast(pl.Float32)
        )
        .collect()
    )
