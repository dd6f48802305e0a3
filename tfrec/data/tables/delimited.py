"""CSV and its relatives, as text columns under a header that need not be the first line."""

import csv
import io
import itertools
import re
import statistics
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from tfrec.config.tables import Table
from tfrec.data.tables.wording import count_of
from tfrec.errors import UserError

ROW = "\0row"
SEPARATORS = "\t;,|"
_HEADER_SEARCH_LINES = 50
_BATCH_ROWS = 250_000
_CELL_END = "\x1f"
_TOTAL = "(?:grand )?totals?|sum|summe|gesamt(?:summe|ergebnis)?|合计|总计"
_FOOTER = rf"(?i)^(?:{_TOTAL}|\(\d+ rows?\)|```):?\s*(?:{_CELL_END}|$)"


def plain_name(name: str) -> str:
    """What is left of a column's name without case, spacing and quotes: `User ID` and `userId` match `user_id`."""
    return re.sub(r"[\s_\-\"\u200b\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


def read_delimited(
    content: bytes, file: Path, table: Table, section: str, wanted: Collection[str], notes: list[str]
) -> tuple[pl.DataFrame, str]:
    """The rows of UTF-8 `content`, numbered in ROW as a spreadsheet would, and the separator between their cells."""
    lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")
    head = list(itertools.islice(lines, _HEADER_SEARCH_LINES))
    start = 0 if table.columns else _find_header(head, table.separator or SEPARATORS, wanted)
    separator = table.separator or max(SEPARATORS, key=re.sub(r'"[^"]*"', "", head[start]).count)
    if above := sum(bool(line.strip(SEPARATORS + " \n")) for line in head[:start]):
        notes.append(f"Skipped {count_of(above, 'line')} above the header of {file.name}.")

    records = _records(itertools.chain(head[start:], lines), separator, table.quoted and b'"' in content)
    frames, row = [], start + 1
    try:
        names = table.columns or next(records).split(_CELL_END)
        row += not table.columns
        while batch := list(itertools.islice(records, _BATCH_ROWS)):
            frames.append(pl.DataFrame({"cells": batch}).with_row_index(ROW, row))
            row += len(batch)
    except csv.Error as error:
        raise UserError(
            f"{file} has a quote that is out of place: {error}. Inside a quoted cell a quote is written twice. "
            f"If quotes are plain text in this file, set `quoted: false` under {section}."
        ) from None
    if not frames:
        raise UserError(f"{file} has no rows under its header.")
    return _to_columns(pl.concat(frames), _distinct(names, wanted, file), file, section, notes), separator


def _find_header(lines: list[str], separators: str, wanted: Collection[str]) -> int:
    """The first line with the most of the config's column names, or else the first about as wide as the rest."""
    rows = [
        [name for cell in re.split(f"[{re.escape(separators)}]", line) if (name := plain_name(cell))] for line in lines
    ]
    names = {plain_name(name) for name in wanted}
    found = [len(names.intersection(row)) for row in rows]
    if max(found):
        return found.index(max(found))
    # Cells with commas inside make rows look wider than they are, so each separator is counted alone.
    widths = [
        min(len(row), 1 + max(map(re.sub(r'"[^"]*"', "", line).count, separators)))
        for line, row in zip(lines, rows, strict=True)
    ]
    usual = statistics.median_low(width for width in widths if width) if any(widths) else 0
    return next((index for index, width in enumerate(widths) if width > usual / 2), 0)


def _records(lines: Iterator[str], separator: str, quoted: bool) -> Iterator[str]:
    """Each row's cells, joined by _CELL_END. Polars's own reader is not used: it refuses the inch mark in `55" TV`."""
    if not quoted:
        yield from (line.removesuffix("\n").replace(separator, _CELL_END) for line in lines)
        return
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=True)
    last_line = 0
    try:
        for cells in reader:
            last_line = reader.line_num
            yield _CELL_END.join(cells)
    except csv.Error:
        raise csv.Error(f"see line {last_line + 1}, counting from the header") from None


def _distinct(header: list[str], wanted: Collection[str], file: Path) -> list[str]:
    """A name for every column. Joined tables repeat names, which only matters if the config uses one."""
    names: list[str] = []
    for number, name in enumerate(map(str.strip, header), start=1):
        if name in names and plain_name(name) in map(plain_name, wanted):
            raise UserError(f"{file} has more than one column named {name!r}. Rename or remove one.")
        while not name or name in names:
            name = f"{name or 'column'}_{number}"
        names.append(name)
    return names


def _to_columns(rows: pl.DataFrame, names: list[str], file: Path, section: str, notes: list[str]) -> pl.DataFrame:
    text = pl.col("cells")
    fewest = text.str.strip_chars_end(_CELL_END + " ").str.count_matches(_CELL_END, literal=True) + 1
    if (wide := rows.filter(fewest > len(names))).height:
        raise UserError(
            f"{file}, row {wide[ROW][0]}: more cells than the {len(names)} columns, in "
            f"{wide['cells'][0].split(_CELL_END)}. Put quotes around cells that contain the separator, "
            f"or set {section}.separator."
        )
    last = rows.filter(text.str.strip_chars(_CELL_END + " ") != "").tail(1)
    if last["cells"].str.contains(_FOOTER).any():
        notes.append(f"Skipped row {last[ROW][0]} of {file.name}, which is a total or a footer.")
        rows = rows.filter(pl.col(ROW) != last[ROW][0])
    short = rows.filter(text.str.count_matches(_CELL_END, literal=True) + 1 < len(names), text.str.strip_chars() != "")
    if short.height:
        notes.append(
            f"{file.name} has {count_of(short.height)} with fewer cells than columns (the first: row {short[ROW][0]}); "
            "the rest were read as blank."
        )
    cells = rows["cells"].str.split_exact(_CELL_END, len(names) - 1).struct.unnest()
    columns = {name: column.replace("", None) for name, column in zip(names, cells, strict=True)}
    frame = pl.DataFrame(columns | {ROW: rows[ROW]})

    # Joining files end to end leaves their headers inside.
    is_header = pl.all_horizontal(pl.col(name).str.strip_chars(" \ufeff").eq_missing(name) for name in names[:2])
    body = frame.filter(~is_header)
    if body.height < frame.height:
        notes.append(f"Skipped {count_of(frame.height - body.height, 'repeated header')} in {file.name}.")
    return body
