"""A table as the user wrote it, which knows where each row came from and converts its columns on demand."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from tfrec.config.files import nearest
from tfrec.config.tables import LIST_POSITION, LIST_ROW, Condition, Table, as_list
from tfrec.data.tables import values
from tfrec.data.tables.formats import plain_name, read_file
from tfrec.data.tables.locate import keyed_files
from tfrec.data.tables.numbers import to_number
from tfrec.data.tables.times import to_time
from tfrec.errors import UserError

FILE, ROW = "\0file", "\0row"


def count_of(count: float, noun: str = "row") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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
        if self.settings.missing and not cells.dtype.is_nested():
            cells = values.blank_out(cells, values.to_category(cells, []).is_in(self.settings.missing))
        try:
            return convert(cells)
        except values.BadValueError as error:
            example = repr(cells.slice(error.row, 1).to_list()[0])
            example = example if len(example) <= 80 else example[:77] + "..."
            problem = error.problem.replace("{section}", self.section)
            raise UserError(f"{self.place(error.row)}, column {column!r}: {example} {problem}") from None

    def read(self, column: str, kind: str) -> pl.Series:
        """A column as a feature type, or as `id`, `flag` or `position`."""
        settings = self.settings
        time_format = (
            settings.time_format.get(column) if isinstance(settings.time_format, dict) else settings.time_format
        )
        converters: dict[str, Callable[[pl.Series], pl.Series]] = {
            "id": values.to_id,
            "category": values.to_category,
            "text": values.to_text,
            "flag": values.to_flag,
            "geohash": values.to_geohash,
            "tags": lambda cells: values.to_tags(cells, settings.tag_separator),
            "number": lambda cells: to_number(cells, settings.decimal, self.commas_likely),
            "position": lambda cells: _to_position(converters["number"](cells)),
            "time": lambda cells: to_time(cells, self.zone, time_format),
        }
        return self.convert(column, converters[kind])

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
            words = values.to_category(cells).str.to_lowercase().fill_null("")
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


def open_table(settings: Table, section: str, wanted: dict[str, str], zone: str, notes: list[str]) -> RawTable:
    """Reads all of a table's files. `wanted` maps each needed column to the setting that names it."""
    wanted = {column: f"{section}.where" for column in settings.where} | wanted
    key_column = getattr(settings, "path_column", None)
    files = keyed_files(settings)
    frames, commas_likely = [], False
    for index, (key, file) in enumerate(files):
        content = read_file(file, settings, section, [*wanted, *settings.rename], notes)
        commas_likely |= content.separator == ";"
        frame = content.frame.rename(_matches(content.frame.columns, {each: each for each in wanted} | settings.rename))
        frame = _without_padding(frame.with_row_index(ROW, content.first_row), file, notes)
        # Partitioned data sets keep a column in their folders' names, as in `day=2026-01-31/part-0.parquet`.
        in_path = dict(part.split("=", 1) for part in file.parent.parts if "=" in part)
        added = {name: value for name, value in in_path.items() if name in wanted and name not in frame.columns}
        added |= {key_column: key} if key_column and key else {}
        frame = frame.with_columns(
            pl.lit(index, pl.UInt32).alias(FILE), *(pl.lit(v).alias(k) for k, v in added.items())
        )
        # The table of one kind of action need not repeat the impressions' columns.
        if key_column is None or key_column != getattr(settings, "type", None):
            _require(wanted, frame, str(file), section)
        frames.append(frame)
    table = RawTable(_stack(frames), [file for _, file in files], settings, section, zone, notes, commas_likely)
    _require(wanted, table.frame, table.name, section)
    if table.frame.is_empty():
        raise UserError(f"{table.name} has no rows.")
    return table


def _matches(columns: list[str], targets: dict[str, str]) -> dict[str, str]:
    """Renames to the config's spelling, where exactly one column differs from it in case or spacing alone."""
    renames = {}
    for name, target in targets.items():
        alike = (
            [name]
            if name in columns
            else [each for each in columns if plain_name(each) == plain_name(name) and each not in targets]
        )
        if len(alike) == 1 and target not in columns and target not in renames.values():
            renames[alike[0]] = target
    return renames


def _without_padding(frame: pl.DataFrame, file: Path, notes: list[str]) -> pl.DataFrame:
    """Drops empty rows, and the headers left inside by joining files end to end."""
    cells = frame.drop(ROW)
    if cells.width == 0:
        return frame.clear()
    filled = frame.filter(pl.any_horizontal(pl.exclude(ROW).is_not_null()))
    if (empty := frame.height - filled.height) > 0:
        notes.append(f"Skipped {count_of(empty, 'empty row')} in {file.name}.")
    return filled


def _require(wanted: dict[str, str], frame: pl.DataFrame, name: str, section: str) -> None:
    columns = [each for each in frame.columns if each not in (FILE, ROW)]
    for column, setting in wanted.items():
        if column not in columns and column not in (LIST_ROW, LIST_POSITION):
            listing = ", ".join(map(repr, columns[:40])) + (", ..." if columns[40:] else "")
            advice = nearest(column, columns)
            if not advice and not wanted.keys() & set(columns):
                advice = f" If it has no header, name them in {section}.columns; if they ran together, set {section}.separator."
            raise UserError(
                f"{name} has no column {column!r}, which {setting} names. Its columns are {listing}.{advice}"
            )


def _stack(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Files that disagree on a column's type meet as text: a common number type could round IDs."""
    dtypes = {(name, dtype) for frame in frames for name, dtype in frame.schema.items() if dtype != pl.Null}
    mixed = [name for name, count in Counter(name for name, _ in dtypes).items() if count > 1]
    mixed = [name for name in mixed if not all(t.is_integer() or t.is_nested() for each, t in dtypes if each == name)]
    try:
        frames = [
            frame.with_columns(pl.col(name).cast(pl.String) for name in mixed if name in frame.columns)
            for frame in frames
        ]
        return pl.concat(frames, how="diagonal_relaxed", rechunk=True)
    except pl.exceptions.PolarsError as error:
        raise UserError(f"The files of one table disagree on a column's type: {str(error).splitlines()[0]}") from None
