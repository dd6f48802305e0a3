"""A caller's dicts or frame as a `RawTable`, so that live values are read exactly as the files' are."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from tfrec.config.files import nearest
from tfrec.config.tables import Table
from tfrec.data.tables.delimited import ROW
from tfrec.data.tables.frames import to_polars
from tfrec.data.tables.raw import FILE, RawTable
from tfrec.errors import UserError
from tfrec.features.schema import MOST_BYTES

Rows = Mapping[str, Any] | Sequence[Mapping[str, Any]] | pl.DataFrame


class Batch:
    """`table` has the `wanted` columns, blank where they were not given. `allowed` names those that are ignored."""

    def __init__(
        self,
        rows: Rows,
        settings: Table,
        section: str,
        zone: str,
        wanted: Collection[str],
        allowed: Collection[str] = (),
    ) -> None:
        if hasattr(rows, "columns"):
            rows = to_polars(rows, section)
        self._dicts = None if isinstance(rows, pl.DataFrame) else _dicts(rows, section)
        given = rows.columns if isinstance(rows, pl.DataFrame) else {key: 0 for row in self._dicts or () for key in row}
        self._spelled = {settings.rename.get(name, name): name for name in given}
        self.size = len(rows if self._dicts is None else self._dicts)
        for name in self._spelled:
            if name not in wanted and name not in allowed:
                advice = nearest(str(name), wanted) or f" The columns are {', '.join(wanted)}."
                raise UserError(f"{section}: there is no column {name!r}.{advice}")
        columns = {FILE: pl.zeros(self.size, pl.Int32, eager=True), ROW: pl.int_range(1, self.size + 1, eager=True)}
        for name in wanted:
            if (spelled := self._spelled.get(name)) is None:
                columns[name] = pl.Series([None] * self.size, dtype=pl.String)
            elif isinstance(rows, pl.DataFrame):
                columns[name] = rows[spelled]
            else:
                columns[name] = _column([row.get(spelled) for row in self._dicts or ()], f"{section}, column {name!r}")
        self.table = RawTable(pl.DataFrame(columns), [Path(section)], settings, section, zone, [])

    def names(self, column: str) -> list[bool]:
        """Whether each row has this column, even if blank."""
        if column not in self._spelled or self._dicts is None:
            return [column in self._spelled] * self.size
        return [self._spelled[column] in row for row in self._dicts]


def read_column(table: RawTable, column: str | None, kind: str, *, required: bool = False) -> list[Any]:
    blank = column is None or table.frame[column].null_count() == table.frame.height
    values = pl.Series([None] * table.frame.height) if blank else table.read(str(column), kind)
    if required and values.has_nulls():
        raise UserError(f"{table.place(values.is_null().arg_true()[0])}: column {column!r} needs a value.")
    # The graph refuses longer text, so one such value would fail all of a user's later requests.
    if values.dtype == pl.String and (long := values.str.len_bytes() > MOST_BYTES).any():
        raise UserError(f"{table.place(long.arg_true()[0])}, column {column!r}: over {MOST_BYTES} bytes long.")
    return values.to_list()


def _dicts(rows: Any, section: str) -> Sequence[Mapping[str, Any]]:
    rows = [rows] if isinstance(rows, Mapping) else rows
    if not isinstance(rows, list | tuple) or not all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
        raise UserError(f"{section}: give a dict of columns and values, a list of such dicts, or a data frame.")
    return rows


def _column(values: list[Any], place: str) -> pl.Series:
    """Values of several types meet as text, as those of several files do."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) > 1 and not any(issubclass(kind, list | tuple) for kind in kinds):
        values = [None if str(value) in ("nan", "NaT") and not isinstance(value, str) else value for value in values]
        kinds = set(map(type, values)) - {type(None)}
    if len(kinds) > 1 or (kinds == {datetime} and len({each.tzinfo for each in values if each}) > 1):
        values = [value if value is None or isinstance(value, list | tuple) else str(value) for value in values]
    try:
        return pl.Series(values, dtype=None if kinds else pl.String)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise UserError(f"{place}: cannot use these values ({str(error).splitlines()[0]}).") from None
