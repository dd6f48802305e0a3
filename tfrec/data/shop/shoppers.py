"""The people who visit, and what each of them likes."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tfrec.data.shop import text
from tfrec.data.shop.catalogue import Catalogue
from tfrec.data.shop.sampling import Pools, choose, draw, zipf
from tfrec.data.shop.vocabulary import CATEGORIES, CITIES, COLOURS, NO_BRAND, TAGS

FEMALE_LEAN = np.array([each.female_lean for each in CATEGORIES])
AGE_LEAN = np.array([each.age_lean for each in CATEGORIES])
FAVOURITES = 3


@dataclass(frozen=True)
class Shoppers:
    """One entry per shopper: the `registered` users in order of joining, then guests, who have tastes but no ID."""

    registered: int
    joined: np.ndarray
    activity: np.ndarray
    age: np.ndarray
    female: np.ndarray
    city: np.ndarray
    geohash: pl.Series
    chinese: np.ndarray
    device: np.ndarray
    eagerness: np.ndarray
    favourites: np.ndarray  # [shoppers, FAVOURITES] items, whose categories and brands are the liked ones
    colour: np.ndarray
    style: np.ndarray
    price_level: np.ndarray


def make_shoppers(rng: np.random.Generator, catalogue: Catalogue, registered: int, days: int) -> Shoppers:
    count = 2 * registered
    late = registered // 5
    joined = np.zeros(count)
    joined[registered - late : registered] = np.sort(rng.uniform(0, days, late))
    age = np.minimum(18 + rng.gamma(2.2, 8, count), 80).astype(np.int64)
    female = rng.random(count) < 0.52
    city = draw(rng, zipf(len(CITIES), 0.6), count)
    latitude, longitude, chinese_share = np.array([each[1:] for each in CITIES])[city].T

    everything = Pools(np.zeros(len(catalogue), dtype=np.int64), np.sqrt(catalogue.popularity))
    owner = np.repeat(np.arange(count), FAVOURITES)
    options = everything.like(rng, np.zeros_like(owner), 6)
    lean = _demographic_lean(catalogue.category[options], female[owner, None], age[owner, None])
    return Shoppers(
        registered=registered,
        joined=joined,
        activity=rng.lognormal(0, 1.1, count),
        age=age,
        female=female,
        city=city,
        geohash=geohashes(latitude + rng.normal(0, 0.06, count), longitude + rng.normal(0, 0.06, count)),
        chinese=rng.random(count) < chinese_share,
        device=draw(rng, [0.65, 0.25, 0.1], count),
        eagerness=rng.normal(0, 0.4, count),
        favourites=choose(rng, options, 1.5 * lean).reshape(count, FAVOURITES),
        colour=draw(rng, zipf(len(COLOURS), 0.4), count),
        style=rng.integers(len(TAGS), size=count),
        price_level=0.006 * (age - 35) + rng.normal(0, 0.4, count),
    )


def taste(shoppers: Shoppers, catalogue: Catalogue, shopper: np.ndarray, item: np.ndarray) -> np.ndarray:
    """What personal liking adds to the log-odds of a click. `shopper` and `item` broadcast."""
    favourites = shoppers.favourites[shopper]

    def is_liked(attribute: np.ndarray) -> np.ndarray:
        return np.any(attribute[favourites] == attribute[item][..., None], axis=-1)

    return (
        0.6 * is_liked(catalogue.category)
        + 0.8 * (is_liked(catalogue.brand) & (catalogue.brand[item] != NO_BRAND))
        + 0.5 * (catalogue.colour[item] == shoppers.colour[shopper])
        + 0.4 * (catalogue.style[item] == shoppers.style[shopper])
        - 0.7 * np.abs(catalogue.price_level[item] - shoppers.price_level[shopper])
        + 0.35 * _demographic_lean(catalogue.category[item], shoppers.female[shopper], shoppers.age[shopper])
    )


def users_table(rng: np.random.Generator, shoppers: Shoppers) -> pl.DataFrame:
    count = shoppers.registered
    gender = text.pick(["male", "female"], shoppers.female[:count].astype(np.int64))
    city = text.pick([each[0] for each in CITIES], shoppers.city[:count])
    return pl.DataFrame(
        {
            "user_id": text.identifiers("u", np.arange(count)),
            "age": text.only(pl.Series(shoppers.age[:count]), rng.random(count) > 0.1),
            "gender": text.only(gender, rng.random(count) > 0.08),
            "city": text.only(city, rng.random(count) > 0.04),
        }
    )


def geohashes(latitude: np.ndarray, longitude: np.ndarray) -> pl.Series:
    """Six characters: 15 bits of longitude interleaved with 15 of latitude."""
    east = ((longitude + 180) / 360 * 2**15).astype(np.int64)
    north = ((latitude + 90) / 180 * 2**15).astype(np.int64)
    code = np.zeros_like(east)
    for bit in range(15):
        code |= (east >> bit & 1) << (2 * bit + 1) | (north >> bit & 1) << (2 * bit)
    alphabet = list("0123456789bcdefghjkmnpqrstuvwxyz")
    characters = [text.pick(alphabet, code >> shift & 31) for shift in range(25, -1, -5)]
    return pl.select(pl.concat_str(characters)).to_series()


def _demographic_lean(category: np.ndarray, female: np.ndarray, age: np.ndarray) -> np.ndarray:
    return FEMALE_LEAN[category] * np.where(female, 1, -1) + AGE_LEAN[category] * (age - 35) / 15
