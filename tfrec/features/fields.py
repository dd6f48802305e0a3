"""The static features that the config's roles and columns give."""

from typing import Literal

import polars as pl
from pydantic import BaseModel

from tfrec.config import Config
from tfrec.config.tables import FeatureType

Group = Literal["user", "item", "scene", "candidate"]

MISSING, UNKNOWN, FIRST_CODE = 0, 1, 2
MAX_MIN_COUNT = 100
TEXT_BUCKETS = 2**14
GEOHASH_PRECISIONS = (3, 4, 5, 6)
QUERY_TEXT = "text/query"
CATEGORY_ROLES = ("category", "top_category", "brand", "shop", "form")


class Field(BaseModel):
    """One model input, read from `column` of a checked table.

    Discrete values get codes in order of falling frequency, so each model can cut the vocabulary at its own minimum
    count: `at_least[n - 1]` values were seen in n training rows or more.
    """

    name: str
    column: str
    type: FeatureType
    prefix: int | None = None
    first_tag: bool = False
    slots: int = 1
    at_least: list[int] = []
    coverage: float = 0.0
    commonest: str | int | float | None = None

    @property
    def discrete(self) -> bool:
        return self.type not in ("number", "time")

    @property
    def input_name(self) -> str:
        """The user's own name for the column."""
        return self.column.split("/", 1)[-1]

    def size(self, min_count: int, most_values: int | None = None) -> int:
        """The number of embedding rows needed."""
        if self.type == "text":
            return FIRST_CODE + TEXT_BUCKETS
        return FIRST_CODE + min(self.at_least[min_count - 1], most_values or self.at_least[0])

    def values(self) -> pl.Expr:
        column = pl.col(self.column)
        if self.first_tag:
            return column.str.split(",").list.first()
        return column.str.slice(0, self.prefix) if self.prefix else column


def _declared(features: dict[str, FeatureType], folder: str) -> list[Field]:
    fields = []
    for name, kind in features.items():
        column = f"{folder}/{name}"
        if kind == "geohash":
            fields += [Field(name=f"{column}:{n}", column=column, type=kind, prefix=n) for n in GEOHASH_PRECISIONS]
        else:
            fields.append(Field(name=column, column=column, type=kind))
    return fields


def _item_fields(config: Config) -> list[Field]:
    items = config.items
    roles: dict[str, FeatureType] = {
        **dict.fromkeys(CATEGORY_ROLES, "category"),
        "price": "number",
        "published": "time",
    }
    fields = [Field(name="id", column="id", type="category")]
    fields += [Field(name=role, column=role, type=kind) for role, kind in roles.items() if getattr(items, role)]
    declared = _declared(items.features, "feature")
    tags = [field for field in declared if field.type == "tags"]
    if items.category is None and tags:
        # Feeds often have tags and no categories. The first tag then plays that role.
        fields.append(Field(name="category", column=tags[0].column, type="category", first_tag=True))
    return fields + declared


def declare_fields(config: Config) -> dict[Group, list[Field]]:
    user_id = [Field(name="id", column="id", type="category")] if config.events.user else []
    # With no item to match it against, a query is just text.
    only_text = config.events.query and not config.events.item
    query = [Field(name="query", column=QUERY_TEXT, type="text")] if only_text else []
    return {
        "user": user_id + _declared(config.users.features, "feature"),
        "item": _item_fields(config) if config.events.item else [],
        "scene": _declared(config.events.features, "scene") + query,
        "candidate": _declared(config.events.candidate_features, "candidate"),
    }


def scene_key_field(fields: list[Field]) -> Field | None:
    """The scene feature by which statistics are also kept: the first category listed."""
    return next((field for field in fields if field.type == "category"), None)
