"""Where the tables are, and which column plays which role."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from tfrec.config.base import Settings

FeatureType = Literal["category", "number", "tags", "text", "time", "geohash"]


class Table(Settings):
    path: Path | None = None
    features: dict[str, FeatureType] = {}


class Events(Table):
    """The log. `features` describe the scene; `candidate_features` differ between the rows of one request."""

    item: str | None = None
    user: str | None = None
    time: str | None = None
    query: str | None = None
    request: str | None = None
    position: str | None = None
    split: str | None = None
    candidate_features: dict[str, FeatureType] = {}


class Items(Table):
    """The catalogue. Without a `path`, its columns are read from the event rows."""

    id: str | None = None
    title: str | list[str] | None = None
    category: str | None = None
    top_category: str | None = None
    brand: str | None = None
    shop: str | None = None
    form: str | None = None
    price: str | None = None
    published: str | None = None
    available: str | None = None


class Users(Table):
    """Profiles. `audience` names the category features whose combination groups users for item statistics."""

    id: str | None = None
    audience: list[str] | None = None


class Task(Settings):
    """A binary label. `known_at` is a column with the time at which a late positive became known."""

    column: str
    equals: str | list[str] | None = None
    at_least: float | None = None
    given: str | None = None
    weight: float = Field(1.0, ge=0)
    known_at: str | None = None
