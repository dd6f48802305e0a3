"""One request's ranked list, from the outputs of `serving_default`, `recommend` or `retrieve`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tfrec.errors import UserError


@dataclass(frozen=True)
class Recommendations:
    """Best first, without padding.

    Attributes:
        probabilities: Task -> one probability for each item. Empty for retrieval, or a model without tasks.
        relaxed: Too few items had the query's key terms, so others follow them.
        version: The model version that answered.
    """

    item_ids: list[str]
    scores: list[float]
    probabilities: dict[str, list[float]] = field(default_factory=dict)
    relaxed: bool = False
    version: int | None = None

    @classmethod
    def from_outputs(
        cls, outputs: Mapping[str, np.ndarray], row: int = 0, version: int | None = None, limit: int | None = None
    ) -> Self:
        """Reads one row of a signature's outputs, up to its `count` and to `limit`."""
        if missing := {"item_id", "score", "count"} - outputs.keys():
            raise UserError(f"This signature returns no ranked list: it has no output {', '.join(sorted(missing))}.")
        count = int(outputs["count"][row])
        real = slice(count if limit is None else min(count, limit))
        return cls(
            item_ids=[item.decode(errors="replace") for item in outputs["item_id"][row, real].tolist()],
            scores=outputs["score"][row, real].tolist(),
            probabilities={
                name.removeprefix("p_"): outputs[name][row, real].tolist()
                for name in sorted(outputs)
                if name.startswith("p_")
            },
            relaxed="relaxed" in outputs and bool(outputs["relaxed"][row]),
            version=version,
        )
