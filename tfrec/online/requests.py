"""One request's inputs for the `recommend` signature, from Python values."""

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
            values[name] = [listed] if listed and isinstance(listed, str) else list(listed) or None
    return {name: [_plain(value)] for name, value in values.items() if value is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return round(value.replace(tzinfo=value.tzinfo or UTC).timestamp() * 1000)
    return value
