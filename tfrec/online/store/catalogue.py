"""The items' attributes, which each process keeps in memory."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np
import polars as pl

from tfrec.features.schema import Schema
from tfrec.features.statistics import ITEM_PARTS
from tfrec.online.store.keys import hashes


class Catalogue:
    """`items` is a prepared log's table. Its row 0 is blank, and stands for an item that it lacks."""

    def __init__(self, items: pl.DataFrame, schema: Schema) -> None:
        self.ids = items["id"]
        self.row_of = dict(zip(self.ids.to_list(), range(items.height), strict=True))
        self.listed = items["listed"].to_numpy()
        self.titles = items.get_column("title", default=None)
        self.prices = items["price"].cast(pl.Float32).to_numpy() if "price" in items else np.full(items.height, np.nan)
        always = np.ones(items.height, bool)
        self.available = items["available"].fill_null(True).to_numpy() if "available" in items else always
        keyed = {field.name: field.values() for field in schema.fields["item"] if field.name in ITEM_PARTS}
        self.hashes = {
            part: hashes(part, items.select(values).to_series().to_list())
            for part, values in (keyed | {"item": pl.col("id")} if schema.statistics else {}).items()
        }

    def rows(self, ids: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self.row_of.get, ids, repeat(0)), np.int64)

    def parts(self, ids: list[str]) -> dict[str, np.ndarray]:
        """The items' side of the statistics' keys. An unknown item is counted under its ID alone."""
        rows = self.rows(ids)
        parts = {part: values[rows] for part, values in self.hashes.items()}
        if parts and len(unknown := np.flatnonzero(rows == 0)):
            parts["item"][unknown] = hashes("item", [ids[place] for place in unknown])
        return parts
