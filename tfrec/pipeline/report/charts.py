"""Axes and points for the report's line charts, which the templates draw as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tfrec.pipeline.report.wording import number

Point = tuple[float, float]

_MOST_STEPS = 5


@dataclass(frozen=True)
class Axis:
    """Runs from `first` to `last` multiples of a round `step`."""

    first: int
    last: int
    step: float

    def place(self, value: float) -> float:
        """0 at the axis's start and 1 at its end."""
        return (value / self.step - self.first) / (self.last - self.first)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Each tick's place and label."""
        decimals = max(0, -math.floor(math.log10(self.step)))
        values = [multiple * self.step for multiple in range(self.first, self.last + 1)]
        return [(self.place(value), number(value, f",.{decimals}f")) for value in values]


def axis(values: Sequence[float]) -> Axis:
    low, high = min(values), max(values)
    if math.isclose(low, high, rel_tol=1e-4, abs_tol=1e-9):
        padding = abs(low) / 10 or 1
        low, high = low - padding if low else 0, high + padding
    least_step = (high - low) / _MOST_STEPS
    power = 10.0 ** math.floor(math.log10(least_step))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least_step)
    return Axis(math.floor(low / step), math.ceil(high / step), step)


def points(records: Sequence[dict[str, Any]], x: str, y: str) -> list[Point]:
    """From the records that have both values."""
    return [(record[x], record[y]) for record in records if x in record and y in record]


def axes(lines: Sequence[Sequence[Point]], *, same: bool = False) -> tuple[Axis, Axis]:
    """The x axis, from 0, and the y axis that hold all the lines. If they are the `same`, the diagonal is y = x."""
    xs, ys = zip(*(point for line in lines for point in line), strict=True)
    return (axis([0, *xs, *ys]),) * 2 if same else (axis([0, *xs]), axis(ys))
