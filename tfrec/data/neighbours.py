"""Which items people take shortly after which."""

import numpy as np
import polars as pl

from tfrec.data.log import LEARNED, Log
from tfrec.features.statistics import OWNER_STRIDE

_REACH, _PER_ITEM = 10, 100
# Taking B after A says less about taking A after B.
_BACKWARD = 0.5


def item_neighbours(log: Log) -> tuple[np.ndarray, np.ndarray]:
    """Keys `earlier * OWNER_STRIDE + later` of item rows, and their strengths, from the training split's positives."""
    positives = log.events.filter(log.within(LEARNED) & (log.labels()[:, 0] == 1), pl.col("user") > 0)
    ordered = positives.select("user", "time", pl.col("item").cast(pl.Int64)).sort("user", "time", "item").lazy()
    pairs = [
        ordered.select("item", other=pl.col("item").shift(-step), same=pl.col("user") == pl.col("user").shift(-step))
        .filter("same")
        .select("item", "other", strength=pl.lit((1 if step > 0 else _BACKWARD) * abs(step) ** -0.5))
        for step in range(-_REACH, _REACH + 1)
        if step
    ]
    strongest = (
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
    return strongest["key"].to_numpy(), strongest["strength"].to_numpy()
