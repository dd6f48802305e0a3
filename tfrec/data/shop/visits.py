"""Sessions and their requests: who comes, when, and with what in mind."""

from dataclasses import dataclass, fields

import numpy as np

from tfrec.data.shop.catalogue import Catalogue
from tfrec.data.shop.sampling import MINUTE, Pools, choose, draw
from tfrec.data.shop.shoppers import FAVOURITES, Shoppers, taste
from tfrec.data.shop.vocabulary import NO_BRAND

DEVICES = ["phone", "desktop", "tablet"]
HOURLY_TRAFFIC = [3.0, 2, 1, 1, 1, 1, 2, 3, 4, 5, 6, 6, 7, 7, 6, 6, 6, 6, 7, 8, 10, 10, 8, 5]
GUEST_SHARE = 0.07

# What a query states, with its share of a session's first requests and of its later, more specific ones.
QUERY_FORMS: dict[tuple[str, ...], tuple[float, float]] = {
    (): (20, 8),
    ("department",): (9, 3),
    ("brand",): (4, 3),
    ("category",): (36, 22),
    ("brand", "department"): (5, 5),
    ("brand", "category"): (11, 21),
    ("colour", "category"): (7, 15),
    ("material", "category"): (4, 9),
    ("brand", "colour", "category"): (2, 9),
    ("brand", "model"): (2, 5),
}


@dataclass(frozen=True)
class Requests:
    """One entry per request, in time order. A query describes some attributes of the `wanted` item."""

    shopper: np.ndarray
    day: np.ndarray
    device: np.ndarray
    wanted: np.ndarray
    form: np.ndarray
    chinese: np.ndarray
    mistyped: np.ndarray
    uses_synonym: np.ndarray

    def __len__(self) -> int:
        return len(self.day)

    def __getitem__(self, rows: slice | np.ndarray) -> "Requests":
        return Requests(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    def states(self, attribute: str) -> np.ndarray:
        return _forms_with(attribute)[self.form]


def make_requests(
    rng: np.random.Generator, catalogue: Catalogue, shoppers: Shoppers, count: int, days: int
) -> Requests:
    is_first = rng.random(count) < 0.4
    is_first[0] = True
    session = np.cumsum(is_first) - 1
    sessions = int(is_first.sum())

    elapsed = np.cumsum(rng.lognormal(0.2, 0.8, count) * MINUTE)
    elapsed -= elapsed[is_first][session]
    duration = np.maximum.reduceat(elapsed, np.flatnonzero(is_first))
    start = np.minimum(_start_times(rng, sessions, days), days - duration - MINUTE)
    shopper = _visitors(rng, shoppers, start)
    device = np.where(rng.random(sessions) < 0.85, shoppers.device[shopper], rng.integers(len(DEVICES), size=sessions))
    chinese = shoppers.chinese[shopper] ^ (rng.random(sessions) < 0.08)

    same_category = Pools(catalogue.category, catalogue.popularity)
    intent = _intents(rng, catalogue, shoppers, same_category, shopper, start)[session]
    shopper, day = shopper[session], start[session] + elapsed
    # Later requests may move on to another item of the category, or to a neighbouring category.
    neighbours = Pools(catalogue.department, catalogue.popularity).like(rng, intent, 1)
    options = np.hstack([same_category.like(rng, intent, 4), neighbours])
    rethought = _most_appealing(rng, catalogue, shoppers, shopper, day, options)
    wanted = np.where(is_first | (rng.random(count) < 0.55), intent, rethought)

    first_shares, later_shares = np.array(list(QUERY_FORMS.values())).T
    form = np.where(is_first, draw(rng, first_shares, count), draw(rng, later_shares, count))
    form[_forms_with("brand")[form] & (catalogue.brand[wanted] == NO_BRAND)] = list(QUERY_FORMS).index(("category",))
    requests = Requests(
        shopper=shopper,
        day=day,
        device=device[session],
        wanted=wanted,
        form=form,
        chinese=chinese[session],
        mistyped=(rng.random(count) < 0.09) & (form != list(QUERY_FORMS).index(())),
        uses_synonym=(rng.random(count) < 0.12) & _forms_with("category")[form],
    )
    return requests[np.argsort(day, kind="stable")]


def _forms_with(attribute: str) -> np.ndarray:
    return np.array([attribute in form for form in QUERY_FORMS])


def _start_times(rng: np.random.Generator, count: int, days: int) -> np.ndarray:
    daily_traffic = np.where(np.arange(days) % 7 >= 5, 1.25, 1.0)
    return draw(rng, daily_traffic, count) + (draw(rng, HOURLY_TRAFFIC, count) + rng.random(count)) / 24


def _visitors(rng: np.random.Generator, shoppers: Shoppers, start: np.ndarray) -> np.ndarray:
    """A guest, or a user drawn by activity from those who have joined by then."""
    count, registered = len(start), shoppers.registered
    cumulative = np.cumsum(shoppers.activity[:registered])
    newest = np.maximum(np.searchsorted(shoppers.joined[:registered], start, side="right") - 1, 0)
    user = np.searchsorted(cumulative, rng.random(count) * cumulative[newest])
    return np.where(rng.random(count) < GUEST_SHARE, rng.integers(registered, len(shoppers.joined), count), user)


def _intents(
    rng: np.random.Generator,
    catalogue: Catalogue,
    shoppers: Shoppers,
    same_category: Pools,
    shopper: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    """The item that each session has in mind. Half are needs of the moment, outside the favourite categories."""
    count = len(shopper)
    favourite = shoppers.favourites[shopper, rng.integers(FAVOURITES, size=count)]
    habitual = same_category.like(rng, favourite, 6)
    passing = draw(rng, catalogue.popularity, habitual.shape)
    options = np.where(rng.random((count, 1)) < 0.5, habitual, passing)
    return _most_appealing(rng, catalogue, shoppers, shopper, start, options)


def _most_appealing(
    rng: np.random.Generator,
    catalogue: Catalogue,
    shoppers: Shoppers,
    shopper: np.ndarray,
    day: np.ndarray,
    options: np.ndarray,
) -> np.ndarray:
    appeal = taste(shoppers, catalogue, shopper[:, None], options) + catalogue.trend(options, day[:, None])
    return choose(rng, options, np.where(catalogue.on_sale(options, day[:, None]), appeal, -100))
