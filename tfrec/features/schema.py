"""Everything that the models need to know about a log, fitted on its training split."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from tfrec.features.fields import Field, Group
from tfrec.features.statistics import FEW_KEYS, Statistic

# A user's latest actions that are kept. Models read fewer; the rest serve to leave out what was already taken.
HISTORY_KEPT = 200
PAST_QUERIES = 4
# The longest text that a request may hold.
MOST_BYTES = 4096
# The items that one live request may let through the stock and price filters.
MOST_ADMITTED = 100_000
# The name of the single head of a log without tasks.
IMPLICIT_TASK = "score"


class TaskSchema(BaseModel):
    """`rate` is the share of all rows that are positive, `prior` the share of those on which the task trains."""

    name: str
    parent: int | None = None
    weight: float = 1.0
    rate: float = 1.0
    prior: float = 0.5
    in_history: bool = True
    repeated: bool = True


class Schema(BaseModel):
    fields: dict[Group, list[Field]]
    tasks: list[TaskSchema]
    labelled: bool
    statistics: list[Statistic] = []
    has_time: bool = False
    has_query: bool = False
    has_position: bool = False
    # The item columns that together are its searchable text.
    text_columns: list[str] = []

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / "schema.json").read_bytes())

    @classmethod
    def of_version(cls, version_dir: Path) -> Self:
        """That of an exported model."""
        return cls.read(version_dir / "assets.extra")

    @property
    def has_items(self) -> bool:
        return bool(self.fields["item"])

    @property
    def has_history(self) -> bool:
        return self.has_time and self.has_items and bool(self.fields["user"])

    @property
    def has_text(self) -> bool:
        return self.has_query or "title" in self.text_columns

    @property
    def actions(self) -> list[str]:
        """What statistics count. Without labels every row is a positive, so there is one thing to count."""
        return ["shown", *(task.name for task in self.tasks)] if self.labelled else ["taken"]

    @property
    def parents(self) -> list[int | None]:
        return [task.parent for task in self.tasks]

    def task_bits(self, *, only_unrepeated: bool = False) -> int:
        """The history's tasks as a mask over a fact's bits."""
        chosen = (task.in_history and not (only_unrepeated and task.repeated) for task in self.tasks)
        return sum(1 << index for index, keep in enumerate(chosen) if keep)

    def statistics_of(self, *, per_candidate: bool, few: bool = False) -> list[Statistic]:
        """`few` keeps those that the pre-ranker reads, for every retrieved item."""
        chosen = [statistic for statistic in self.statistics if statistic.per_candidate == per_candidate]
        return [statistic for statistic in chosen if statistic.parts in FEW_KEYS] if few else chosen

    def statistics_width(self, *, per_candidate: bool) -> int:
        return sum(each.width(len(self.actions)) for each in self.statistics_of(per_candidate=per_candidate))

    def discrete(self, group: Group) -> list[Field]:
        return [field for field in self.fields[group] if field.discrete]

    def numeric(self, group: Group) -> list[Field]:
        return [field for field in self.fields[group] if not field.discrete]

    def item_slots(self, *names: str) -> dict[str, int]:
        """Where those of the named fields that items have stand in an item's codes."""
        slots, start = {}, 0
        for field in self.discrete("item"):
            slots[field.name] = start
            start += field.slots
        return {name: slots[name] for name in names if name in slots}
