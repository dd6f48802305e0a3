"""Runs the simulation and holds its tables."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from importlib import resources
from pathlib import Path

import numpy as np
import polars as pl

from tfrec.data.shop import text
from tfrec.data.shop.behaviour import draw_labels, probabilities
from tfrec.data.shop.catalogue import Catalogue, items_table, make_catalogue
from tfrec.data.shop.engine import Engine
from tfrec.data.shop.queries import write_queries
from tfrec.data.shop.sampling import timestamps
from tfrec.data.shop.shoppers import Shoppers, make_shoppers, taste, users_table
from tfrec.data.shop.visits import DEVICES, Requests, make_requests
from tfrec.errors import UserError

# Bounds the memory that candidates take. Changing it changes the random draws.
REQUESTS_PER_CHUNK = 20_000


@dataclass(frozen=True, eq=False)
class Shop:
    """A log with its catalogue and profiles, and the truth behind them."""

    events: pl.DataFrame
    items: pl.DataFrame
    users: pl.DataFrame
    _catalogue: Catalogue = field(repr=False)
    _shoppers: Shoppers = field(repr=False)

    def write(self, folder: Path) -> Path:
        """Writes the three tables and a config that names their columns, and returns the config's path."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        for name, table in {"events": self.events, "items": self.items, "users": self.users}.items():
            table.write_parquet(folder / f"{name}.parquet")
        config = folder / "config.yaml"
        config.write_bytes(resources.files("tfrec.data.shop").joinpath("config.yaml").read_bytes())
        return config

    def taste(self, user_id: str, item_ids: Iterable[str]) -> np.ndarray:
        """The user's true affinity for each item, in log-odds of a click. Query, quality and position play no part."""
        try:
            shopper = np.array(self._user_rows[user_id])
            items = np.array([self._item_rows[item_id] for item_id in item_ids], dtype=np.int64)
        except KeyError as error:
            raise UserError(f"The simulated shop has no user or item {error}") from None
        return taste(self._shoppers, self._catalogue, shopper, items)

    @cached_property
    def _user_rows(self) -> dict[str, int]:
        return {user_id: row for row, user_id in enumerate(self.users["user_id"])}

    @cached_property
    def _item_rows(self) -> dict[str, int]:
        return {item_id: row for row, item_id in enumerate(self.items["item_id"])}


def simulate_shop(users: int = 2000, items: int = 3000, requests: int = 12000, days: int = 28, seed: int = 0) -> Shop:
    """A shop with about ten event rows a request. The same arguments give the same shop."""
    minimums = {"users": (users, 1), "items": (items, 20), "requests": (requests, 1), "days": (days, 1)}
    for name, (given, least) in (minimums | {"seed": (seed, 0)}).items():
        if given < least:
            raise UserError(f"The simulated shop's `{name}` must be at least {least}, not {given}")

    # Separate streams keep the catalogue and the profiles the same however many requests follow.
    item_rng, user_rng, log_rng = np.random.default_rng(seed).spawn(3)
    catalogue = make_catalogue(item_rng, items, days)
    shoppers = make_shoppers(user_rng, catalogue, users, days)
    events = _events_table(log_rng, catalogue, shoppers, make_requests(log_rng, catalogue, shoppers, requests, days))
    return Shop(events, items_table(item_rng, catalogue), users_table(user_rng, shoppers), catalogue, shoppers)


def _events_table(
    rng: np.random.Generator, catalogue: Catalogue, shoppers: Shoppers, requests: Requests
) -> pl.DataFrame:
    engine = Engine(catalogue)
    request_columns = _requests_table(rng, catalogue, shoppers, requests)
    chunks = []
    for first in range(0, len(requests), REQUESTS_PER_CHUNK):
        chunk = requests[first : first + REQUESTS_PER_CHUNK]
        pages, filled = engine.search(rng, chunk)
        request, slot = np.nonzero(filled)
        truth = {task: each[filled] for task, each in probabilities(catalogue, shoppers, chunk, pages).items()}
        shown = request_columns[first + request].with_columns(
            item_id=text.identifiers("i", pages[filled]), position=pl.Series(slot + 1, dtype=pl.Int32)
        )
        chunks.append(shown.hstack(draw_labels(rng, truth, chunk.day[request])))
    return pl.concat(chunks).select(
        *("user_id", "item_id", "time", "query", "request_id", "position", "device", "geohash"),
        *("click", "collect", "buy", "bought_at", "split", "true_click", "true_collect", "true_buy"),
    )


def _requests_table(
    rng: np.random.Generator, catalogue: Catalogue, shoppers: Shoppers, requests: Requests
) -> pl.DataFrame:
    count, time = len(requests), timestamps(requests.day)
    # Requests in the same millisecond fall in the same split.
    share_before = (time.rank("min").to_numpy() - 1) / count
    return pl.DataFrame(
        {
            "user_id": text.only(text.identifiers("u", requests.shopper), requests.shopper < shoppers.registered),
            "time": time,
            "query": write_queries(rng, catalogue, requests),
            "request_id": text.identifiers("r", np.arange(count)),
            "device": text.pick(DEVICES, requests.device),
            "geohash": text.only(shoppers.geohash.gather(requests.shopper), rng.random(count) > 0.1),
            "split": text.pick(["train", "valid", "test"], np.digitize(share_before, [0.8, 0.9])),
        }
    )
