"""Where the tables are, and which column plays which role."""

import codecs
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, field_validator, model_validator

from tfrec.config.base import Settings

FeatureType = Literal["category", "number", "tags", "text", "time", "geohash"]
Paths = Path | list[Path]

SPLITS = ("train", "valid", "test")
# Columns that a log of lists gains when it is unfolded to one row per shown item.
LIST_ROW, LIST_POSITION = "list_row", "list_position"

# A value to look for in a column. YAML's `true` and `null` are meant as the words here.
Cell = Annotated[
    str,
    BeforeValidator(lambda value: {True: "true", False: "false", None: "null"}[value] if _is_word(value) else value),
]


def _is_word(value: Any) -> bool:
    return value is None or isinstance(value, bool)


def as_list(value: Any) -> list[Any]:
    """For settings that take nothing, one value or several."""
    return [] if value is None else value if isinstance(value, list) else [value]


def _as_cells(value: Any) -> Any:
    return value if isinstance(value, dict) else as_list(value)


Cells = Annotated[list[Cell], BeforeValidator(_as_cells)]


class Condition(Settings):
    """A test of one column. A row passes if all that is given holds."""

    equals: Cell | list[Cell] | None = None
    not_equals: Cell | list[Cell] | None = None
    at_least: float | None = None
    at_most: float | None = None
    since: str | None = None
    before: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_value_means_equals(cls, given: Any) -> Any:
        return given if isinstance(given, dict | Condition) else {"equals": given}


class Table(Settings):
    """One or more files, and how they are written. What is left unset is read from the files."""

    path: Paths | None = None
    features: dict[str, FeatureType] = Field(default={})
    where: dict[str, Condition] = Field(default={})

    format: Literal["csv", "parquet", "jsonl"] | None = None
    encoding: str | None = None
    separator: str | None = Field(None, min_length=1, max_length=1)
    quoted: bool = True
    columns: list[str] | None = Field(None, min_length=1)
    rename: dict[str, str] = Field(default={})
    missing: Cells | dict[str, Cells] = Field(default=[])
    decimal: Literal[".", ","] | None = None
    time_format: str | dict[str, str] | None = None
    tag_separator: str | None = Field(None, min_length=1)

    def missing_in(self, column: str) -> list[str]:
        return self.missing.get(column, []) if isinstance(self.missing, dict) else self.missing

    @field_validator("separator", mode="before")
    @classmethod
    def _spell_tab(cls, separator: Any) -> Any:
        return "\t" if separator in ("tab", "\\t") else separator

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding; examples are utf-8, gbk and cp1252") from None


class Events(Table):
    """The log. `features` describe the scene; `candidate_features` differ between the rows of one request."""

    path: Paths | dict[str, Paths] | None = None  # type: ignore[assignment]
    item: str | None = None
    user: str | None = None
    time: str | None = None
    time_of_day: str | None = None
    query: str | None = None
    request: str | None = None
    position: str | None = None
    split: str | None = None
    candidate_features: dict[str, FeatureType] = Field(default={})

    lists: bool = False
    type: str | None = None
    impression: Cell | list[Cell] | None = None
    window_hours: PositiveFloat = 24

    @property
    def path_column(self) -> str | None:
        """The column that receives the keys of `path`, when that is a mapping."""
        if not isinstance(self.path, dict):
            return None
        return self.split if set(self.path) <= set(SPLITS) else self.type

    @model_validator(mode="after")
    def _complete_log_shape(self) -> "Events":
        if isinstance(self.path, dict) and set(self.path) <= set(SPLITS):
            self.split = self.split or "split"
        elif isinstance(self.path, dict) and self.type is None:
            raise ValueError(f"the keys of `path` must be among {', '.join(SPLITS)}; for event types, also set `type`")
        if self.time_of_day and not self.time:
            raise ValueError("`time_of_day` needs `time`, the column of days")
        if self.lists:
            if self.item is None or self.type is not None:
                raise ValueError("`lists` needs `item`, the column of shown IDs, and cannot be used with `type`")
            self.request = self.request or LIST_ROW
            self.position = self.position or LIST_POSITION
        if (self.type is None) != (self.impression is None):
            raise ValueError("`type` (a column) and `impression` (its value for a shown item) go together")
        if self.type and not (self.item and self.time and (self.user or self.request)):
            raise ValueError("joining actions to impressions needs `item`, `time`, and `user` or `request`")
        return self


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
    """Profiles. `audience` names the category features whose combination groups users for item statistics.

    `deleted` is a file of user IDs, one on each line, that several runs share. Each run also keeps its own list.
    """

    id: str | None = None
    audience: list[str] | None = None
    deleted: Path | None = None

    @model_validator(mode="after")
    def _check_audience(self) -> "Users":
        for name in self.audience or []:
            if self.features.get(name) != "category":
                raise ValueError(f"`audience` names {name!r}, which is not a category in users.features")
        return self


class Task(Settings):
    """A binary label. `known_at` is a column with the time at which a late positive became known."""

    column: str
    equals: Cell | list[Cell] | None = None
    at_least: float | None = None
    given: str | None = None
    weight: float = Field(1.0, ge=0)
    known_at: str | None = None
    window_hours: PositiveFloat | None = None
