"""One file as a frame. Delimited text stays text here: a column's role decides its type later."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import re
import statistics
import unicodedata
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import charset_normalizer
import polars as pl
import zstandard

from tfrec.config.tables import Table
from tfrec.errors import UserError

FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "csv"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
}
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": zstandard.open}
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "cp1252"]
SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 50


@dataclass
class FileContent:
    """`first_row` is the number that a spreadsheet would show beside the frame's first row."""

    frame: pl.DataFrame
    first_row: int = 1
    separator: str | None = None


def format_of(file: Path) -> str | None:
    name = file.with_suffix("") if file.suffix.lower() in OPENERS else file
    return FORMATS.get(name.suffix.lower())


def plain_name(name: str) -> str:
    """What is left of a column's name without case, spacing and quotes: `User ID` and `userId` match `user_id`."""
    return re.sub(r"[\s_\-\"\u200b\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


def read_file(file: Path, table: Table, section: str, wanted: Collection[str], notes: list[str]) -> FileContent:
    """`wanted` are the columns that the config names: they tell the header from a title above it."""
    kind = table.format or format_of(file)
    if kind is None:
        raise UserError(
            f"{file} is not named like a CSV, TSV, Parquet or JSON Lines file. If it is one, set {section}.format."
        )
    try:
        with OPENERS.get(file.suffix.lower(), open)(file, "rb") as stream:
            content = stream.read()
        if kind == "parquet":
            return FileContent(_flatten(pl.read_parquet(content)))
        text = _decode(content, file, table, section, notes)
        if not text.strip():
            raise UserError(f"{file} is empty.")
        if kind == "jsonl":
            read_json = pl.read_json if text.lstrip().startswith("[") else pl.read_ndjson
            return FileContent(_flatten(read_json(text.encode(), infer_schema_length=None)))
        return _read_delimited(text, file, table, section, wanted, notes)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError, pl.exceptions.PolarsError) as error:
        raise UserError(f"Cannot read {file} as {kind}: {str(error).splitlines()[0]}") from None


def _decode(content: bytes, file: Path, table: Table, section: str, notes: list[str]) -> str:
    encodings = [table.encoding] if table.encoding else ENCODINGS
    match = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=100).best()
    if match is None:
        raise UserError(f"{file} is not text in {', '.join(encodings)}. Set {section}.encoding to its encoding.")
    if not table.encoding and not match.encoding.startswith("utf"):
        notes.append(
            f"{file.name} is not UTF-8 and was read as {match.encoding}; if that is wrong, set {section}.encoding."
        )
    return str(match)


def _flatten(frame: pl.DataFrame) -> pl.DataFrame:
    """Nested fields become columns named `outer.inner`."""
    while nested := [name for name, dtype in frame.schema.items() if isinstance(dtype, pl.Struct)]:
        frame = frame.unnest(nested, separator=".")
    return frame


def _read_delimited(
    text: str, file: Path, table: Table, section: str, wanted: Collection[str], notes: list[str]
) -> FileContent:
    frame = pl.read_csv(text.encode(), infer_schema=False, separator=table.separator or ",")
    return FileContent(frame, 2, ",")
