"""The items: what is true of them, and the imperfect listing that sellers write."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tfrec.data.shop import text
from tfrec.data.shop.sampling import draw, timestamps, zipf
from tfrec.data.shop.vocabulary import (
    BRANDS,
    CATEGORIES,
    COLOURS,
    DEPARTMENT_OF_CATEGORY,
    DEPARTMENTS,
    FILLER,
    MATERIALS,
    NO_BRAND,
    TAGS,
    names,
)


@dataclass(frozen=True)
class Catalogue:
    """One entry per item. Attributes index the vocabulary, and times are days."""

    category: np.ndarray
    department: np.ndarray
    brand: np.ndarray
    colour: np.ndarray
    material: np.ndarray
    style: np.ndarray
    shop: np.ndarray
    model: pl.Series
    chinese: np.ndarray
    price_level: np.ndarray  # log of the price over the category's usual one
    quality: np.ndarray
    popularity: np.ndarray
    published: np.ndarray
    withdrawn: np.ndarray
    peak_day: np.ndarray
    peak_height: np.ndarray
    category_phase: np.ndarray

    def __len__(self) -> int:
        return len(self.category)

    def on_sale(self, item: np.ndarray, day: np.ndarray) -> np.ndarray:
        return (self.published[item] <= day) & (day < self.withdrawn[item])

    def trend(self, item: np.ndarray, day: np.ndarray) -> np.ndarray:
        """Log of the demand over its usual level: a category's season, a passing craze and novelty."""
        season = 0.4 * np.sin(2 * np.pi * day / 60 + self.category_phase[item])
        craze = self.peak_height[item] * np.exp(-(((day - self.peak_day[item]) / 3) ** 2))
        novelty = 0.6 * np.exp(-np.abs(day - self.published[item]) / 5)
        return season + craze + novelty


def make_catalogue(rng: np.random.Generator, count: int, days: int) -> Catalogue:
    shares = [zipf(len(each.categories), 0.5) for each in DEPARTMENTS]
    weights = [each.size * share / share.sum() for each, share in zip(DEPARTMENTS, shares, strict=True)]
    category = draw(rng, np.concatenate(weights), count)
    department = np.array(DEPARTMENT_OF_CATEGORY)[category]
    brand = _draw_by_department(rng, department, [each.brands for each in DEPARTMENTS], BRANDS)
    brand[rng.random(count) < 0.12] = NO_BRAND

    shops_per_department = max(2, count // 200)
    shop = department * shops_per_department + draw(rng, zipf(shops_per_department), count)
    brand_level = rng.normal(0, 0.3, len(BRANDS))
    brand_level[NO_BRAND] = -0.5
    shop_quality = rng.normal(0, 0.4, shops_per_department * len(DEPARTMENTS))
    quality = brand_level[brand] + shop_quality[shop] + rng.normal(0, 0.85, count)

    is_new = rng.random(count) < 0.15
    published = np.where(is_new, rng.uniform(0, days, count), -1 - rng.exponential(150, count))
    letters = [text.pick(list("ABCEGKMRSTVXZ"), rng.integers(13, size=count)) for _ in range(2)]
    return Catalogue(
        category=category,
        department=department,
        brand=brand,
        colour=draw(rng, zipf(len(COLOURS), 0.7), count),
        material=_draw_by_department(rng, department, [each.materials for each in DEPARTMENTS], MATERIALS),
        style=rng.integers(len(TAGS), size=count),
        shop=shop,
        model=letters[0] + letters[1] + pl.Series(rng.integers(10, 1000, count)).cast(pl.String),
        chinese=rng.random(count) < 0.5,
        price_level=brand_level[brand] + 0.1 * quality + rng.normal(0, 0.35, count),
        quality=quality,
        popularity=np.exp(0.4 * quality + rng.normal(0, 1.2, count)),
        published=published,
        withdrawn=np.where(rng.random(count) < 0.03, rng.uniform(np.maximum(published, 0), days), np.inf),
        peak_day=rng.uniform(0, days, count),
        peak_height=(rng.random(count) < 0.1) * rng.uniform(0.5, 2, count),
        category_phase=rng.uniform(0, 2 * np.pi, len(CATEGORIES))[category],
    )


def items_table(rng: np.random.Generator, catalogue: Catalogue) -> pl.DataFrame:
    count = len(catalogue)
    usual_price = np.array([each.price for each in CATEGORIES])[catalogue.category]
    price = np.round(np.ceil(usual_price * np.exp(catalogue.price_level)) - 0.01, 2)
    brand = text.say(BRANDS, catalogue.brand, catalogue.chinese & (catalogue.brand == NO_BRAND))
    # The true style is usually tagged, among tags that mean nothing.
    tags = [text.only(text.pick(TAGS, catalogue.style), rng.random(count) < 0.8)]
    tags += [text.only(text.pick(TAGS, rng.integers(len(TAGS), size=count)), rng.random(count) < p) for p in (0.5, 0.2)]
    listed_tags = pl.select(pl.concat_list(tags).list.drop_nulls().list.unique().list.sort()).to_series()
    return pl.DataFrame(
        {
            "item_id": text.identifiers("i", np.arange(count)),
            "title": _titles(rng, catalogue),
            "category": text.say([each.name for each in CATEGORIES], catalogue.category),
            "department": text.say([each.name for each in DEPARTMENTS], catalogue.department),
            "brand": text.only(brand, rng.random(count) > 0.03),
            "shop": text.identifiers("s", catalogue.shop),
            "price": text.only(pl.Series(price), rng.random(count) > 0.02),
            "published": timestamps(catalogue.published),
            "available": np.isinf(catalogue.withdrawn),
            "colour": text.only(text.say(COLOURS, catalogue.colour), rng.random(count) > 0.1),
            "tags": text.only(listed_tags, listed_tags.list.len().to_numpy() > 0),
        }
    )


def _draw_by_department(
    rng: np.random.Generator, department: np.ndarray, offered: list[str], vocabulary: list[str]
) -> np.ndarray:
    drawn = np.zeros(len(department), dtype=np.int64)
    for index, listed in enumerate(offered):
        options = np.array([vocabulary.index(name) for name in names(listed)])
        rows = np.flatnonzero(department == index)
        drawn[rows] = options[draw(rng, zipf(len(options), 0.7), len(rows))]
    return drawn


def _titles(rng: np.random.Generator, catalogue: Catalogue) -> pl.Series:
    count, chinese = len(catalogue), catalogue.chinese

    def sometimes(share: float) -> np.ndarray:
        return rng.random(count) < share

    opening = rng.integers(len(FILLER), size=count)
    closing = (opening + rng.integers(1, len(FILLER), count)) % len(FILLER)
    colour = text.only(text.say(COLOURS, catalogue.colour, chinese), sometimes(0.8))
    colour_first = sometimes(0.5)
    parts = [
        text.only(text.say(FILLER, opening, chinese).str.to_titlecase(), sometimes(0.4)),
        text.only(text.say(BRANDS, catalogue.brand, chinese & sometimes(0.6)), catalogue.brand != NO_BRAND),
        text.only(colour, colour_first),
        text.only(text.say(MATERIALS, catalogue.material, chinese), sometimes(0.7)),
        text.say([each.name for each in CATEGORIES], catalogue.category, chinese),
        text.only(catalogue.model, sometimes(0.75)),
        text.only(colour, ~colour_first),
        text.only(text.say(FILLER, closing, chinese), sometimes(0.5)),
    ]
    titles = text.join(parts, spaced=~chinese | sometimes(0.3))
    titles = text.either(~chinese & sometimes(0.04), titles.str.to_uppercase(), titles)
    titles = text.respell(titles, text.TRADITIONAL, chinese & sometimes(0.1))
    return text.respell(titles, text.FULL_WIDTH, chinese & sometimes(0.06))
