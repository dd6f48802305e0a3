"""A table's files, one under the other, with their columns named as the config names them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from tfrec.config.files import nearest
from tfrec.config.tables import LIST_POSITION, LIST_ROW, Events, Table, as_list
from tfrec.data.tables.delimited import ROW, plain_name
from tfrec.data.tables.formats import flat_and_numbered, read_file
from tfrec.data.tables.frames import to_polars
from tfrec.data.tables.locate import keyed_files
from tfrec.data.tables.raw import FILE, RawTable
from tfrec.data.tables.wording import count_of, examples_of
from tfrec.errors import UserError


def open_table(
    settings: Table, section: str, wanted: dict[str, str], zone: str, notes: list[str], given: Any = None
) -> RawTable:
    """`wanted` maps each column that must exist to the setting that names it. A `given` frame replaces the files."""
    wanted = dict.fromkeys(settings.where, f"{section}.where") | wanted
    if isinstance(settings, Events) and settings.lists:
        wanted = {column: setting for column, setting in wanted.items() if column not in (LIST_ROW, LIST_POSITION)}
    spellings = {column: column for column in wanted} | settings.rename
    files = keyed_files(settings) if given is None else [(None, Path(f"the {section} frame"))]
    frames, separators = [], set()
    for index, (key, file) in enumerate(files):
        if given is None:
            frame, separator = read_file(file, settings, section, spellings, notes)
        else:
            frame, separator = flat_and_numbered(to_polars(given, section)), None
        separators.add(separator)
        frame = _without_empty_rows(frame.rename(_renames(frame.columns, spellings)), file, notes)
        # Partitioned data sets keep a column in their folders' names, as in `day=2026-01-31/part-0.parquet`.
        in_path = dict(part.split("=", 1) for part in file.parent.parts if "=" in part)
        added = {name: value for name, value in in_path.items() if name in wanted and name not in frame.columns}
        needed = wanted
        if isinstance(settings, Events) and key and settings.path_column:
            added[settings.path_column] = key
            if settings.path_column == settings.type and key not in as_list(settings.impression):
                # A table of actions only has to say which impression each belongs to.
                keys = (settings.item, settings.time, settings.time_of_day, settings.user or settings.request)
                needed = {column: setting for column, setting in wanted.items() if column in keys}
        frame = frame.with_columns(pl.lit(value).alias(name) for name, value in (added | {FILE: index}).items())
        _require(needed, frame, file, section)
        frames.append(frame)
    table = RawTable(_merged(frames), [file for _, file in files], settings, section, zone, notes, ";" in separators)
    for key in ("missing", "time_format"):
        if isinstance(by_column := getattr(settings, key), dict):
            wanted = dict.fromkeys(by_column, f"{section}.{key}") | wanted
    _require(wanted, table.frame, table.files[0], section)
    if table.frame.is_empty():
        raise UserError(f"{table.name} has no rows.")
    return table


def _renames(columns: list[str], spellings: dict[str, str]) -> dict[str, str]:
    """Renames to the config's spelling, where exactly one column differs from it in no more than case or spacing."""
    renames: dict[str, str] = {}
    others = [each for each in columns if each not in spellings]
    for name, target in spellings.items():
        alike = [name] if name in columns else [each for each in others if plain_name(each) == plain_name(name)]
        if len(alike) == 1 and target not in columns and target not in renames.values():
            renames[alike[0]] = target
    return renames


def _without_empty_rows(frame: pl.DataFrame, file: Path, notes: list[str]) -> pl.DataFrame:
    filled = frame.filter(pl.any_horizontal(False, pl.exclude(ROW).is_not_null()))
    if empty := frame.height - filled.height:
        notes.append(f"Skipped {count_of(empty, 'empty row')} in {file.name}.")
    return filled


def _require(wanted: dict[str, str], frame: pl.DataFrame, file: Path, section: str) -> None:
    columns = [each for each in frame.columns if each not in (FILE, ROW)]
    for column, setting in wanted.items():
        if column in columns:
            continue
        advice = nearest(column, columns)
        if not advice and not wanted.keys() & set(columns):
            advice = f" If it has no header, set {section}.columns; if its columns ran together, {section}.separator."
        raise UserError(
            f"{file} has no column {column!r}, which {setting} names. "
            f"Its columns are {examples_of(pl.Series(columns), limit=40)}.{advice}"
        )


def one_under_the_other(frames: Sequence[pl.DataFrame | pl.LazyFrame]) -> pl.LazyFrame:
    """Columns whose type differs between files meet as text: a common type could round IDs or misread times."""
    dtypes = defaultdict(set)
    for frame in frames:
        for name, dtype in frame.collect_schema().items():
            if dtype != pl.Null and not dtype.is_nested():
                dtypes[name].add(pl.Int64 if dtype.is_integer() else dtype)
    mixed = pl.selectors.by_name([name for name, kinds in dtypes.items() if len(kinds) > 1], require_all=False)
    try:
        stacked = pl.concat([frame.lazy().cast({mixed: pl.String}) for frame in frames], how="diagonal_relaxed")
        stacked.collect_schema()
    except pl.exceptions.PolarsError as error:
        raise _disagreement(error) from None
    return stacked


def _merged(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Empties the list, and copies one column at a time, so that the table is never in memory twice."""
    try:
        columns = one_under_the_other(frames).collect(engine="in-memory").get_columns()
    except pl.exceptions.PolarsError as error:
        raise _disagreement(error) from None
    frames.clear()
    return pl.DataFrame([columns.pop(0).rechunk() for _ in range(len(columns))])


def _disagreement(error: Exception) -> UserError:
    return UserError(f"The files of one table disagree on a column's type: {str(error).splitlines()[0]}")
