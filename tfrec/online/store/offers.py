"""Live stock and prices. The store keeps numbered batches of changes, and each process follows them in memory."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from pydantic_core import from_json

from tfrec.config import Config
from tfrec.errors import UserError
from tfrec.online.store.backend import Reader
from tfrec.online.store.catalogue import Catalogue
from tfrec.online.store.cells import Batch, Rows, read_column
from tfrec.online.store.header import Header, read_checked
from tfrec.online.store.keys import offers_key


class Change(NamedTuple):
    item: str
    role: Literal["price", "available"]
    value: float
    time: int


def read_changes(rows: Rows, config: Config, now: int) -> list[Change]:
    """Any catalogue may be told what is out of stock, whether or not its table has a column for that."""
    settings = config.items
    id_column, available = settings.id or str(config.events.item), settings.available or "available"
    wanted = [id_column, available, *filter(None, [settings.price])]
    table = Batch(rows, settings, "items", config.features.time_zone, wanted).table
    items = read_column(table, id_column, "id", required=True)
    prices, flags = read_column(table, settings.price, "number"), read_column(table, available, "flag")
    changes = []
    for row, (item, price, flag) in enumerate(zip(items, prices, flags, strict=True)):
        if price is None and flag is None:
            raise UserError(f"{table.place(row)}: give a value for {' or '.join(map(repr, wanted[1:]))}.")
        if price is not None and not 0 <= price < 1e38:
            raise UserError(f"{table.place(row)}, column {settings.price!r}: {price:g} is not a price.")
        changes += [] if price is None else [Change(item, "price", price, now)]
        changes += [] if flag is None else [Change(item, "available", flag, now)]
    return changes


def parse_changes(batches: Iterable[bytes | None]) -> list[Change]:
    return [Change(*fields) for batch in batches if batch for fields in from_json(batch)]


@dataclass(frozen=True)
class Wanted:
    """A request's stock and price filters."""

    min_price: float | None = None
    max_price: float | None = None
    include_unavailable: bool = False

    def passes(self, prices: np.ndarray, available: np.ndarray) -> np.ndarray:
        passes = available | self.include_unavailable
        for bound, within in ((self.min_price, np.greater_equal), (self.max_price, np.less_equal)):
            if bound is not None and not np.isnan(bound):
                passes &= within(prices, np.float32(bound))
        return passes


class Offers:
    """Arrays are by the catalogue's row. `_turn` counts the changes, and is 0 for an item that has had none."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._lock = catalogue, threading.Lock()
        self._restart("")

    def _restart(self, generation: str) -> None:
        self._generation, self._batches, self._changes = generation, 0, 0
        self._prices, self._available = self._catalogue.prices.copy(), self._catalogue.available.copy()
        self._turn, self._repriced = np.zeros(len(self._prices), np.int64), np.zeros(len(self._prices), bool)
        self._changed = np.zeros(0, np.int64)

    def follow(self, reader: Reader, header: Header) -> None:
        """Catches up with the store as it was at `header`, at least."""
        while header.generation != self._generation or header.offers > self._batches:
            generation = header.generation
            first = self._batches if generation == self._generation else 0
            numbers = range(first, header.offers)
            current, batches = read_checked(reader, header.layout, [offers_key(number) for number in numbers])
            if current.generation != generation:
                header = current
                continue
            with self._lock:
                if generation != self._generation:
                    self._restart(generation)
                if first == self._batches:  # Or another thread was quicker.
                    self._apply(parse_changes(batches))
                    self._batches += len(numbers)

    def _apply(self, changes: list[Change]) -> None:
        rows = self._catalogue.rows(change.item for change in changes)
        for row, change in zip(rows.tolist(), changes, strict=True):
            if row:
                self._changes += 1
                self._turn[row] = self._changes
                self._repriced[row] |= change.role == "price"
                (self._prices if change.role == "price" else self._available)[row] = change.value
        self._changed = np.flatnonzero(self._turn)

    def moved(self, wanted: Wanted, *, passing: bool) -> list[str]:
        """The items that a live change has made pass the filters, or fail them. Those changed last come first."""
        catalogue = self._catalogue
        with self._lock:
            rows = self._changed
            passes = wanted.passes(self._prices[rows], self._available[rows])
            rows = rows[
                (passes == passing) & (passes != wanted.passes(catalogue.prices[rows], catalogue.available[rows]))
            ]
            rows = rows[np.argsort(-self._turn[rows])]
        return catalogue.ids.gather(rows).to_list() if len(rows) else []

    def judge(self, rows: np.ndarray, wanted: Wanted) -> tuple[np.ndarray, np.ndarray]:
        """Whether each item passes, and its live price or NaN."""
        with self._lock:
            passes = wanted.passes(self._prices[rows], self._available[rows])
            return passes, np.where(self._repriced[rows], self._prices[rows], np.nan).astype(np.float32)

    def price(self, row: int) -> float | None:
        return None if np.isnan(price := self._prices[row]) else float(str(price))
