"""One request's inputs for the `recommend` signature, from Python values."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from tfrec.errors import UserError

_ID_LISTS = ("exclude", "category", "brand")


def recommend_inputs(
    user: str = "",
    query: str = "",
    k: int = 10,
    *,
    scene: Mapping[str, Any] | None = None,
    exclude_seen: bool | None = None,
    **options: Any,
) -> dict[str, list[Any]]:
    """A batch of one. `options` are further inputs by name; None or an empty list leaves one unset.

    A `datetime` without a time zone is read as UTC.
    """
    if k < 1:
        raise UserError(f"k must be at least 1, not {k}.")
    values = {"user_id": user, "query": query, "k": k, **options}
    values |= {f"scene_{column}": value for column, value in (scene or {}).items()}
    if exclude_seen is not None:
        values["exclude_seen"] = 1 if exclude_seen else -1
    for name in _ID_LISTS:
        if (listed := values.get(name)) is not None:
            values[name] = [listed] if listed and isinstance(listed, str) else [*map(as_text, listed)] or None
    return {name: [_plain(value)] for name, value in values.items() if value is not None}


def as_text(value: Any) -> str:
    """An ID or a category as the log's readers spell it: 7 and 7.0 are "7", and a list of tags is joined."""
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value))
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def scene_values(scene: Mapping[str, Any], types: Mapping[str, str]) -> dict[str, Any]:
    numeric = {column for column, kind in types.items() if kind in ("number", "time")}
    return {column: value if column in numeric else as_text(value) for column, value in scene.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return round(value.replace(tzinfo=value.tzinfo or UTC).timestamp() * 1000)
    return value
