"""A table as the user wrote it, which knows where each row came from and converts its columns on demand."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from tfrec.config.tables import Condition, Events, Table, as_list
from tfrec.data.tables import values
from tfrec.data.tables.delimited import ROW
from tfrec.data.tables.numbers import to_number
from tfrec.data.tables.times import to_time, with_time_of_day
from tfrec.data.tables.wording import count_of, quoted
from tfrec.errors import UserError

FILE = "\0file"


@dataclass(frozen=True)
class RawTable:
    """`frame` has the user's columns, plus FILE (an index into `files`) and ROW. `notes` is shared between tables."""

    frame: pl.DataFrame
    files: list[Path]
    settings: Table
    section: str
    zone: str
    notes: list[str]
    commas_likely: bool = False

    @property
    def source(self) -> pl.DataFrame:
        return self.frame.drop(FILE, ROW)

    @property
    def name(self) -> str:
        return str(self.files[0]) + (f" and {count_of(len(self.files) - 1, 'more file')}" if self.files[1:] else "")

    def place(self, row: int) -> str:
        return f"{self.files[self.frame[FILE][row]]}, row {self.frame[ROW][row]}"

    def with_settings(self, changes: dict[str, Any]) -> "RawTable":
        return replace(self, settings=self.settings.model_copy(update=changes))

    def take(self, rows: pl.Series) -> "RawTable":
        """The rows with these numbers, or where this mask is true."""
        return replace(self, frame=self.frame.filter(rows) if rows.dtype == pl.Boolean else self.frame[rows])

    def drop(self, unwanted: pl.Series, reason: str) -> "RawTable":
        """The one way to lose rows, so that each is counted."""
        if not unwanted.any():
            return self
        first = unwanted.arg_true()[0]
        if unwanted.all():
            raise UserError(f"{self.name}: no rows are left after dropping those {reason}.")
        example = f"{self.files[self.frame[FILE][first]].name}, row {self.frame[ROW][first]}"
        self.notes.append(f"Dropped {count_of(unwanted.sum())} of {self.section} {reason} (the first: {example}).")
        return self.take(~unwanted)

    def convert(self, column: str, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
        """Runs a converter, and says where a value that it rejects is."""
        cells = self.frame[column]
        if (missing := self.settings.missing_in(column)) and not cells.dtype.is_nested():
            cells = values.blank_out(cells, values.to_category(cells, []).is_in(missing))
        try:
            return convert(cells)
        except values.BadValueError as error:
            example = quoted(cells.slice(error.row, 1).to_list()[0])
            problem = error.problem.replace("{section}", self.section)
            raise UserError(f"{self.place(error.row)}, column {column!r}: {example} {problem}") from None
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            raise UserError(
                f"{self.name}, column {column!r}: cannot use values of type {cells.dtype} ({cause})."
            ) from None

    def read(self, column: str, kind: str) -> pl.Series:
        """A column as a feature type, or as `id`, `flag` or `position`."""
        settings = self.settings
        time_format = (
            settings.time_format.get(column) if isinstance(settings.time_format, dict) else settings.time_format
        )
        converters: dict[str, Callable[[pl.Series], pl.Series]] = {
            "id": values.to_id,
            "category": values.to_name,
            "text": values.to_repeated_text if self.section == "events" else values.to_text,
            "flag": values.to_flag,
            "geohash": values.to_geohash,
            "tags": lambda cells: values.to_tags(cells, settings.tag_separator),
            "number": lambda cells: to_number(cells, settings.decimal, self.commas_likely),
            "position": lambda cells: _to_position(converters["number"](cells)),
            "time": lambda cells: to_time(cells, self.zone, time_format),
        }
        read = self.convert(column, converters[kind])
        if kind == "time" and isinstance(settings, Events) and column == settings.time and settings.time_of_day:
            return self.convert(settings.time_of_day, lambda clocks: with_time_of_day(read, clocks, self.zone))
        return read

    def read_features(self, features: dict[str, Any], prefix: str) -> dict[str, pl.Series]:
        return {f"{prefix}/{column}": self.read(column, kind) for column, kind in features.items()}

    def passes(self, column: str, condition: Condition) -> pl.Series:
        """Whether each row meets the condition. A missing value equals "" and is within no range."""
        tests = []
        if condition.equals is not None:
            tests.append(self._is_among(column, as_list(condition.equals)))
        if condition.not_equals is not None:
            tests.append(~self._is_among(column, as_list(condition.not_equals)))
        if condition.at_least is not None:
            tests.append(self.read(column, "number") >= condition.at_least)
        if condition.at_most is not None:
            tests.append(self.read(column, "number") <= condition.at_most)
        if condition.since is not None:
            tests.append(self.read(column, "time") >= self._moment(condition.since))
        if condition.before is not None:
            tests.append(self.read(column, "time") < self._moment(condition.before))
        return pl.select(pl.all_horizontal(pl.repeat(True, self.frame.height), *tests).fill_null(False)).to_series()

    def filtered(self) -> "RawTable":
        table = self
        for column, condition in self.settings.where.items():
            table = table.drop(~table.passes(column, condition), f"that fail {self.section}.where.{column}")
        return table

    def _is_among(self, column: str, wanted: list[str]) -> pl.Series:
        def comparable(cells: pl.Series) -> pl.Series:
            words = values.to_name(cells).str.to_lowercase().fill_null("")
            return words.replace({"true": "1", "yes": "1", "false": "0", "no": "0"})

        return self.convert(column, comparable).is_in(comparable(pl.Series(wanted, dtype=pl.String)).to_list())

    def _moment(self, text: str) -> int:
        try:
            return to_time(pl.Series([text]), self.zone).fill_null(0)[0]
        except values.BadValueError:
            raise UserError(
                f"{self.section}.where: {text!r} is not a time like 2026-01-31 or 2026-01-31 10:00."
            ) from None


def _to_position(numbers: pl.Series) -> pl.Series:
    values.reject(
        (numbers != numbers.floor()) | ~numbers.is_between(0, 2**31 - 1), "is not a position: 0, 1, 2 and so on."
    )
    return numbers.cast(pl.Int32)
