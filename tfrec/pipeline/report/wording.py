"""How the report writes names and numbers."""

from collections.abc import Sequence

STAGES = ("retrieval", "preranker", "ranker")
_LABELS = {
    "popularity": "Popularity",
    "bm25": "BM25",
    "vectors": "Vectors alone",
    "retrieval": "Retrieval",
    "preranker": "Pre-ranker",
    "ranker": "Ranker",
    "relevance": "Relevance head",
    "train": "training",
    "valid": "validation",
}
_UNKNOWN = "–"


def label(name: str) -> str:
    return _LABELS.get(name, name)


def number(value: object, spec: str = ".3f") -> str:
    return format(value, spec).replace("-", "−") if isinstance(value, int | float) else _UNKNOWN


def percent(value: object) -> str:
    return number(value, ".1%")


def listed(words: Sequence[str], conjunction: str = "and") -> str:
    """As in "a, b and c"."""
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else "".join(words)
